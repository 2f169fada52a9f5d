"""Bars from files and frames, aligned into one panel."""

from .options import ReadOptions
from .panel import Bars
from .read import BarSource, read_bars

__all__ = ["BarSource", "Bars", "ReadOptions", "read_bars"]
