"""A bandit that learns which arm to set a pairs trade up with."""
