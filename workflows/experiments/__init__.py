"""The experiment file and its recipes."""
