"""From a strategy's orders to their fills."""
