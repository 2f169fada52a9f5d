"""A file of one symbol's closes, such as an index, beside the bars."""

from collections.abc import Callable

import numpy as np

from ...calendars.calendar import LONG_WEEKEND
from ...calendars.periods import Periods
from ...errors import DataError
from .panel import Bars

Join = Callable[[Periods, Periods, str], np.ndarray]


def closes_beside(series: Bars, periods: Periods, bars: Bars, join: Join, title: str) -> np.ndarray:
    """The close that `join` gives each of the bars; NaN before the first."""
    if len(series.symbols) != 1:
        raise DataError(f"The {title} holds {len(series.symbols)} symbols. Give a file with one.")
    if bars.periods.soonest[-1] - periods.known[-1] > series.seconds + LONG_WEEKEND:
        raise DataError(
            f"The {title} ends at {series.stamp(-1)}, but is needed until {bars.stamp(-1)}. "
            "Update it, or end sooner."
        )
    rows = join(periods, bars.periods, f"the {title}")
    return np.where(rows >= 0, series.columns["close"][rows, 0], np.nan)
