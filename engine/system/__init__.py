"""Atomic writes, memory limits and progress."""
