"""One table to each symbol's checked rows."""
