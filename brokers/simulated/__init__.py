"""Fills from bars alone."""
