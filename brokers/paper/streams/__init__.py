"""A session's bars, live or replayed."""
