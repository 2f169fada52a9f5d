"""Company statements, and the ratios that were known from them on each day."""
