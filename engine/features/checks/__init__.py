"""Whether a feature can be trusted: no look-ahead, a finite warm-up, and values to read."""
