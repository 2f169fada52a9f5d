"""The report on an experiment's features."""
