"""The experiment file, its recipes, and changes to it."""
