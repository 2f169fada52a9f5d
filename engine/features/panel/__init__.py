"""Features over a whole panel: which cells are computed, cross-sections, and scaling."""
