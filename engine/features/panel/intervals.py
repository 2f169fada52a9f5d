"""Features on a longer interval than the bars, which see only finished periods."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from ...calendars.calendar import DAY, MONTH, interval_seconds
from ...calendars.day_rule import DayRule
from ...data.bars import Bars
from ...data.bars.resample import combined
from ...errors import DataError
from ..feature import Feature
from .cells import Cells

_LONGEST_MONTH = {"weekdays": 23, "every day": 31}  # trading days


def check_interval(feature: Feature, bars: Bars) -> None:
    seconds = interval_seconds(str(feature.interval))
    if bars.seconds > DAY or seconds <= bars.seconds or (seconds <= DAY and seconds % bars.seconds):
        raise DataError(
            f"Feature {feature.label} cannot be made from {bars.calendar.interval} bars. Its "
            "interval must be longer: a multiple of them up to 1d, or 1w or 1mo. "
            "Change it, or remove it."
        )


class LongerBars:
    """Bars joined into periods.

    A period is finished once a bar closes at its end, or in a later period. No other bar has a
    say in that, so a short window of bars gives the same answer as the whole history.

    latest: for each of the short bars, the row of the latest finished period; -1 if there is none.
    """

    def __init__(self, bars: Bars, interval: str, days: DayRule) -> None:
        self._short, self._seconds, self.days = bars, interval_seconds(interval), days
        self._starts = days.period_starts(bars.periods.starts, self._seconds)
        self._distinct, self._lengths = np.unique(self._starts, return_counts=True)
        current = days.period_starts(bars.periods.known, self._seconds)
        self.latest = self._distinct.searchsorted(current) - 1

    @classmethod
    def for_training(cls, bars: Bars, interval: str) -> Self:
        longer = cls(bars, interval, DayRule.of(bars.periods, bars.calendar))
        if longer.latest[-1] < 0:
            raise DataError(
                f"A feature has the interval {interval}, but the bars, {bars.dates}, do not fill "
                "one. Give more, or shorten the interval."
            )
        return longer

    @cached_property
    def bars(self) -> Bars:
        is_finished = self.latest[-1] == len(self._distinct) - 1
        return combined(self._short, self._starts, bool(is_finished), self._seconds)

    def warm_up(self, periods: int) -> int:
        """The short bars that always hold a whole finished period, and `periods` before it."""
        longest, calendar = int(self._lengths.max()), self._short.calendar
        if self._seconds == MONTH:  # The training dates may lack the longest kind.
            longest = max(longest, math.ceil(_LONGEST_MONTH[calendar.days] * calendar.bars_per_day))
        # The period under way may have all its bars, and not be known to be over.
        return (periods + 2) * longest - 1

    def cells(self, first: int) -> Cells:
        """What the short bars from row `first` on need. A symbol may join within a period."""
        rows = range(max(int(self.latest[first]), 0), len(self.bars))
        return Cells.of(replace(self.bars, members=None), rows)

    def brought_back(
        self,
        features: Sequence[Feature],
        results: Iterable[np.ndarray],
        long_cells: Cells,
        cells: Cells,
    ) -> Iterator[np.ndarray]:
        """Values on the longer bars, as values on the short ones."""
        rows, symbols = np.divmod(cells.places, cells.symbol_count)
        places = self.latest[rows] * cells.symbol_count + symbols
        for feature, values in zip(features, results, strict=True):
            if feature.scope == "market":
                values = values[self.latest]
                is_known = (self.latest >= 0) & (np.arange(len(values)) >= feature.warm_up)
            else:
                values = long_cells.spread(values, range(len(self.bars))).take(places)
                is_known = (places >= 0) & self._short.warm(feature.warm_up).take(cells.places)
            values[~is_known] = np.nan
            yield values
