"""`barstep data`, and the bars that the other commands read."""
