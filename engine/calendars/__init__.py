"""Trading days, hours, date ranges, and when each row is known."""
