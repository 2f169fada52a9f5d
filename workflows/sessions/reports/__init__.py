"""A session's status, dashboard and report."""
