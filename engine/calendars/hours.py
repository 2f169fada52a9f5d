"""When a market is open, and when its bars open and close. Times are seconds since 1970."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError, SettingsError
from .calendar import DAY, moment

DEFAULT_EXCHANGE, ALWAYS_OPEN = "XNYS", "24/7"
_MARGIN = 9  # days: enough to reach past a long holiday


class Sessions(NamedTuple):
    """An exchange's trading days and their bells. With no lunch, both its bells are the close."""

    days: np.ndarray
    opens: np.ndarray
    closes: np.ndarray
    lunch_starts: np.ndarray
    lunch_ends: np.ndarray
    zone: str

    def spells(self) -> tuple[np.ndarray, np.ndarray]:
        """The start and the end of each unbroken spell of trading, in order."""
        starts = np.column_stack([self.opens, self.lunch_ends]).ravel()
        ends = np.column_stack([self.lunch_starts, self.closes]).ravel()
        return starts[starts < ends], ends[starts < ends]


class Hours:
    """A market that never closes, with bars `seconds` long."""

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds
        self._longest_step = seconds

    def stamps(self, first: float, last: float) -> np.ndarray:
        """The stamps of all bars from `first` to `last`, both included."""
        return np.arange(-(-int(first) // self.seconds) * self.seconds, int(last) + 1, self.seconds)

    def closes_at(self, stamps: Any) -> Any:
        return stamps + self.seconds

    def next_open(self, time: float) -> float:
        """The first moment from `time` at which an order can fill."""
        return time

    def after(self, stamp: int) -> int:
        """The stamp of the next bar."""
        return int(self.stamps(stamp + 1, stamp + self._longest_step)[0])

    def latest(self, time: float, count: int = 1) -> int:
        """The stamp of the first of the last `count` bars that have closed by `time`."""
        reach = (count + 1) * self.seconds + self._longest_step
        while True:
            stamps = self.stamps(time - reach, time)
            closed = stamps[self.closes_at(stamps) <= time]
            if len(closed) >= count or reach > time:
                return int(closed[-count:][0])
            reach *= 2


class NewYorkHours(Hours):
    """The regular hours of US stock exchanges, with their holidays and half days.

    Intraday bars are counted from the opening bell or, `by_the_clock`, from midnight.
    """

    def __init__(self, seconds: int, by_the_clock: bool) -> None:
        super().__init__(seconds)
        self._longest_step = 10 * DAY
        self._days, self._opens, self._closes = _trading_days()
        self._firsts = self._opens - self._opens % seconds if by_the_clock else self._opens

    def stamps(self, first: float, last: float) -> np.ndarray:
        if last > self._days[-1]:
            raise DataError(f"The exchange calendar ends before {moment(last)}. Check the clock.")
        days = slice(*self._days.searchsorted([first - DAY, last + 1]))
        stamps = self._days[days]
        if self.seconds < DAY:
            spans = zip(self._firsts[days], self._closes[days], strict=True)
            stamps = np.concatenate([stamps[:0], *(np.arange(*s, self.seconds) for s in spans)])
        return stamps[(first <= stamps) & (stamps <= last)]

    def closes_at(self, stamps: Any) -> Any:
        closes = self._closes[self._days.searchsorted(stamps, side="right") - 1]
        return stamps + self.seconds if self.seconds < DAY else closes

    def next_open(self, time: float) -> float:
        return max(time, float(self._opens[self._closes.searchsorted(time, side="right")]))


@cache
def _trading_days() -> tuple[np.ndarray, ...]:
    end = np.datetime64("today") + np.timedelta64(5 * 365, "D")
    return sessions(DEFAULT_EXCHANGE, np.datetime64("2000-01-01"), end)[:3]


def sessions_around(exchange: str, stamps: np.ndarray) -> Sessions:
    """From a little before the first of these sorted stamps, to a little after the last."""
    first, last = stamps[[0, -1]].astype("datetime64[s]").astype("datetime64[D]")
    return sessions(exchange, first - _MARGIN, last + _MARGIN)


@lru_cache(maxsize=8)
def sessions(exchange: str, first: np.datetime64, last: np.datetime64) -> Sessions:
    import exchange_calendars

    known = exchange_calendars.get_calendar_names()
    if (name := next((n for n in known if n.upper() == exchange.upper()), None)) is None:
        raise SettingsError(f"Unknown exchange '{exchange}'. Give its code, such as XNYS or XLON.")
    try:
        calendar = exchange_calendars.get_calendar(name, start=str(first), end=str(last))
    except ValueError as error:
        raise DataError(f"The calendar of {name} does not cover the bars. {error}") from None
    lunch = (
        bells.fillna(calendar.closes) for bells in (calendar.break_starts, calendar.break_ends)
    )
    days, opens, closes, lunch_starts, lunch_ends = (
        pd.DatetimeIndex(times).as_unit("s").astype(np.int64).to_numpy()
        for times in (calendar.sessions, calendar.opens, calendar.closes, *lunch)
    )
    # On a half day, the close may come before the usual lunch.
    lunch_starts, lunch_ends = np.minimum([lunch_starts, lunch_ends], closes)
    return Sessions(days, opens, closes, lunch_starts, lunch_ends, str(calendar.tz))
