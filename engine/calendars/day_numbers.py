"""Stamps as Backtrader counts them: days since the year 1, with the time as a fraction."""

from typing import Any

import numpy as np

from .calendar import DAY

_EPOCH = 719_163  # 1970-01-01


def to_day_numbers(times: np.ndarray) -> np.ndarray:
    return (times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D") + _EPOCH


def to_seconds(day_numbers: Any) -> Any:
    """Whole seconds since 1970, as floats: a day number is only good to some microseconds."""
    return np.rint((day_numbers - _EPOCH) * DAY)
