"""Measuring features against later returns, with no learner."""

HORIZONS = (1, 5, 20)  # in bars
