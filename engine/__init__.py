"""Bars, features, the decision path, replay, metrics and reports."""
