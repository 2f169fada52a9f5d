"""Bars from files and frames, aligned into one panel."""

from .panel import Bars
from .read import BarSource, read_bars
from .stamps import ReadOptions

__all__ = ["BarSource", "Bars", "ReadOptions", "read_bars"]
