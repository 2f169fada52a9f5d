"""`barstep train` and `barstep inspect`."""
