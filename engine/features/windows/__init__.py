"""Features over fixed windows of a symbol's own bars, which share their intermediate results."""
