"""Backtrader strategies that trade through the decision path."""

from .baseline import BaselineStrategy
from .policy import PolicyStrategy

__all__ = ["BaselineStrategy", "PolicyStrategy"]
