"""Walk-forward folds, and the statistics that judge what was earned in them."""
