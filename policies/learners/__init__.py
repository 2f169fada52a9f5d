"""Training data in, an actor out."""
