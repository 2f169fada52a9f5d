"""The kernels of pairs trading."""
