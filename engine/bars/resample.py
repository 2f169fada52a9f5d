"""Trimming to regular hours, and longer bars from shorter ones, by the exchange's calendar."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..calendars import DAY, MONTH, WEEK, interval_seconds
from ..errors import DataError
from ..hours import sessions
from .options import ReadOptions
from .panel import Bars

_COMBINED = {"open": "first", "high": "max", "low": "min"}
_ROUND_THE_CLOCK = 20 * 3600  # seconds of bars in a day


class _Sessions(NamedTuple):
    """Of each row. On a day with no session, both bells are at 0."""

    day: np.ndarray
    opens: np.ndarray
    closes: np.ndarray


def reshaped(bars: Bars, options: ReadOptions) -> Bars:
    seconds = interval_seconds(options.interval) if options.interval else bars.seconds
    if seconds == bars.seconds and not options.regular_hours:
        return bars
    _check_interval(bars, seconds)
    calendar, own = bars.calendar, None
    has_bells = (
        calendar.days == "weekdays" and calendar.bars_per_day * bars.seconds < _ROUND_THE_CLOCK
    )
    resamples = seconds != bars.seconds
    if calendar.intraday and (
        options.regular_hours or (resamples and (has_bells or options.exchange))
    ):
        own = _sessions_of(bars, options.exchange)
        if options.regular_hours or seconds >= DAY:
            regular = _is_regular(bars, own)
            bars, own = bars.keep(regular), _Sessions(*(values[regular] for values in own))
    return _combined(bars, *_periods(bars, seconds, own), seconds) if resamples else bars


def _check_interval(bars: Bars, seconds: int) -> None:
    within_a_day = seconds <= DAY and seconds % bars.seconds == 0
    if not (
        seconds == bars.seconds
        or within_a_day
        or (seconds in (WEEK, MONTH) and bars.seconds <= DAY)
    ):
        raise DataError(
            f"read.interval cannot be made from {bars.calendar.interval} bars. "
            "Give a multiple of them up to 1d, or 1w or 1mo."
        )


def _is_regular(bars: Bars, own: _Sessions) -> np.ndarray:
    return (bars.stamps + bars.seconds > own.opens) & (bars.stamps < own.closes)


def _sessions_of(bars: Bars, exchange: str | None) -> _Sessions:
    first, last = bars.times[[0, -1]].astype("datetime64[D]") + np.array([-9, 9])
    days, opens, closes, zone = sessions(exchange or "XNYS", first, last)
    local: Any = pd.DatetimeIndex(bars.times, tz="UTC").tz_convert(zone).tz_localize(None)
    clock = local.as_unit("s").asi8
    # A session that opens the evening before, as for futures, is found by its bells.
    coming = np.minimum(closes.searchsorted(bars.stamps, side="right"), len(days) - 1)
    day = np.where(bars.stamps >= opens[coming], days[coming], clock - clock % DAY)
    at = np.minimum(days.searchsorted(day), len(days) - 1)
    own = _Sessions(day, *(bells[at] * (days[at] == day) for bells in (opens, closes)))

    regular = _is_regular(bars, own)
    near_the_close = regular & (bars.stamps + bars.seconds > own.closes - 3600)
    whole_days = len(np.unique(day)) - 1
    misfits = len(np.unique(day[near_the_close])) < whole_days / 2 or not regular.any()
    zone_is_assumed = any(note.kind == "zone" for note in bars.notes)
    if misfits or (zone_is_assumed and (clock % DAY < 4 * 3600).mean() > 0.05):
        raise DataError(
            f"The bars do not keep the hours of {exchange or 'XNYS, in New York'}. "
            f"Set read.exchange, such as XLON or 24/7{', and read.timezone' * zone_is_assumed}."
        )
    return own


def _periods(bars: Bars, seconds: int, own: _Sessions | None) -> tuple[np.ndarray, bool]:
    """The stamp of each row's longer bar, and whether the last of those is finished."""
    stamps, end = bars.stamps, bars.stamps[-1] + bars.seconds
    if seconds < DAY:
        # Counted from the opening bell, and afresh from the closing one.
        origin = np.where(stamps < own.closes, own.opens, own.closes) if own else 0
        starts = stamps - (stamps - origin) % seconds
        return starts, end >= starts[-1] + seconds or bool(own and end == own.closes[-1])
    days = (own.day if own else stamps).astype("datetime64[s]").astype("datetime64[D]")
    day_is_over = end >= own.closes[-1] if own else end % DAY == 0
    following = days[-1] + 1
    if bars.calendar.days == "weekdays":
        following = np.busday_offset(following, 0, roll="forward")
    days = np.r_[days, following]
    if seconds == WEEK:
        days = np.busday_offset(days, 0, roll="backward", weekmask="Mon")
    starts = days.astype("datetime64[M]" if seconds == MONTH else "datetime64[D]")
    starts = starts.astype("datetime64[s]").astype(np.int64)
    return starts[:-1], bool(day_is_over and starts[-1] != starts[-2])


def _combined(bars: Bars, starts: np.ndarray, is_finished: bool, seconds: int) -> Bars:
    stamps = np.unique(starts)[: None if is_finished else -1]
    if not len(stamps):
        raise DataError(f"The bars, {bars.dates}, do not fill one read.interval. Give more.")

    def combine(name: str, values: np.ndarray) -> np.ndarray:
        groups = pd.DataFrame(values, copy=False).groupby(starts)
        how = _COMBINED.get(name, "last")
        table = groups.sum(min_count=1) if name == "volume" else groups.agg(how)
        return np.array(table.to_numpy()[: len(stamps)], order="C")

    return replace(
        bars,
        times=stamps.astype("datetime64[s]").astype("datetime64[us]"),
        columns={name: combine(name, values) for name, values in bars.columns.items()},
        shares_per_unit=combine("", bars.shares_per_unit),
        seconds=seconds,
    )
