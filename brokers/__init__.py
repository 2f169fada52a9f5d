"""Backtrader feeds and brokers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .feeds import ArrayFeed, add_feeds
    from .simulated.broker import SimulatedBroker

__all__ = ["ArrayFeed", "SimulatedBroker", "add_feeds"]


def __getattr__(name: str) -> Any:
    """Downloads and `status` live below here too, and need not wait for Backtrader."""
    if name not in __all__:
        raise AttributeError(name)
    module = ".simulated.broker" if name == "SimulatedBroker" else ".feeds"
    return getattr(import_module(module, __name__), name)
