"""The symbols with the most value traded."""

from itertools import pairwise

import numpy as np

from ...calendars.calendar import WEEK, interval_seconds
from ...calendars.schedule import first_of_each
from ...errors import DataError
from ..bars.options import Universe
from ..bars.panel import Bars


def most_traded(bars: Bars, universe: Universe, eligible: np.ndarray | None) -> np.ndarray:
    """A mask of each bar's `top` eligible symbols. It is empty until the first ranking.

    Rankings fall on fixed dates and read a fixed window, so a bar's mask is the same wherever
    the data starts. Ranking on every bar would trade those at the boundary in and out.
    """
    if "volume" not in bars.columns:
        raise DataError(
            "universe.top ranks by value traded, but the data has no volume column. "
            "Add one, or list the members in universe.members."
        )
    is_ranked = np.ones(len(bars), dtype=bool)
    if interval_seconds(universe.every) > bars.seconds:
        is_ranked = first_of_each(bars.periods, universe.every)
    is_ranked[: universe.window] = False
    members = np.zeros(bars.present.shape, dtype=bool)
    for start, stop in pairwise([*np.flatnonzero(is_ranked).tolist(), len(bars)]):
        ranked = _ranked(bars, start, universe.window)
        if eligible is None:
            members[start:stop, ranked[: universe.top]] = True
        else:
            candidates = eligible[start:stop, ranked]
            members[start:stop, ranked] = candidates & (candidates.cumsum(axis=1) <= universe.top)
    return members


def _ranked(bars: Bars, row: int, window: int) -> np.ndarray:
    """Columns by the value traded before `row`, the most first, without those idle for a week."""
    rows = slice(row - window, row)
    # An adjustment divides the volume by what it multiplies the price by: this is as traded.
    values = np.fmax(bars.columns["close"][rows] * bars.columns["volume"][rows], 0.0)
    is_active = values[bars.stamps[rows] > bars.stamps[row - 1] - WEEK].sum(axis=0) > 0
    order = np.argsort(-values.sum(axis=0), kind="stable")
    return order[is_active[order]]
