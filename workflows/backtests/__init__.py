"""`barstep backtest`."""
