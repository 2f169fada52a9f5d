"""Bars and side inputs, from files and frames."""
