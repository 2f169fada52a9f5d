"""Backtrader feeds and brokers."""

from .feeds import ArrayFeed, add_feeds
from .simulated import SimulatedBroker

__all__ = ["ArrayFeed", "SimulatedBroker", "add_feeds"]
