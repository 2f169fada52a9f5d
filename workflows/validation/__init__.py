"""Walk-forward validation and tuning, as jobs on local cores or a cluster."""
