"""`barstep backtest` and `barstep report`."""
