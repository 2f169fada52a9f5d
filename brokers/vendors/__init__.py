"""Vendors of bars and company facts, and downloads from them."""
