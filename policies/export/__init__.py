"""A trained model to a checked policy file."""
