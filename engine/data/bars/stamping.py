"""What a vendor's stamps mean, settled once when its bars are read."""

import time
from dataclasses import replace

import numpy as np

from ...calendars.calendar import DAY, MONDAY, MONTH, QUARTER_HOUR, SATURDAY, SUNDAY, weekdays_of
from ...calendars.hours import Sessions, sessions_around
from ...calendars.periods import Marks, TimeBasis, dated_marks
from .panel import Bars, Note

_OPENING_RISE = 3  # times the trading just before it
_LEAST_WEEKS = 3

_END_NOTE = Note(
    "stamps", "Each bar is taken to be stamped with its end. If it is not, set read.stamps."
)
_UNKNOWN_NOTE = Note(
    "stamps",
    "The dates may be the start or the end of their periods, so a bar sees no column or series "
    "after its own date. Set read.stamps to say which.",
)


def with_time_basis(bars: Bars, basis: TimeBasis) -> Bars:
    """`basis` is what the user or the file says. Where it is silent, the stamps decide."""
    bars = _on_their_own_days(bars)
    marks = basis.marks or _marks_of(bars, basis.exchange)
    notes = () if basis.marks else {"end": (_END_NOTE,), "unknown": (_UNKNOWN_NOTE,)}.get(marks, ())
    bars = replace(bars, time_basis=replace(basis, marks=marks), notes=(*bars.notes, *notes))
    return _without_unfinished(bars) if bars.seconds > DAY else bars


def marks_by_bells(bars: Bars, sessions: Sessions) -> Marks:
    """Bars that are stamped with their ends stop on a closing bell, and skip the opening one."""
    opens, closes = sessions.spells()
    within = (bars.stamps[0] < closes) & (opens < bars.stamps[-1])
    opens, closes = opens[within], closes[within]
    if not len(opens):
        return "start"
    before = bars.stamps.searchsorted(opens, side="right") - 1
    spans_open = (before >= 0) & (bars.stamps[before] + bars.seconds > opens)
    return "end" if np.isin(closes, bars.stamps).mean() - spans_open.mean() > 0.4 else "start"


def _marks_of(bars: Bars, exchange: str | None) -> Marks:
    if bars.seconds >= DAY:
        return dated_marks(bars.stamps, bars.seconds)
    if _opens_a_bar_late(bars):
        return "end"
    return marks_by_bells(bars, sessions_around(exchange, bars.stamps)) if exchange else "start"


def _opens_a_bar_late(bars: Bars) -> bool:
    """Whether the day's trading leaps up one bar after a quarter of an hour, as at 09:31."""
    seconds, stamps = bars.seconds, bars.stamps
    if seconds >= QUARTER_HOUR or DAY % seconds or stamps[-1] - stamps[0] < DAY:
        return False
    volume = np.nansum(bars.columns["volume"], axis=1) if "volume" in bars.columns else None
    weights = volume if volume is not None and volume.any() else None
    traded = np.bincount(stamps % DAY // seconds, weights, DAY // seconds)
    width = 2 * QUARTER_HOUR // seconds
    totals = np.cumsum(np.r_[0, traded, traded[:width]])
    after = (totals[width:] - totals[:-width])[: len(traded)]
    before = np.roll(after, width)
    opening = int((after - before).argmax())
    return bool(
        opening * seconds % QUARTER_HOUR == seconds
        and after[opening] > _OPENING_RISE * before[opening]
        and traded[opening] > _OPENING_RISE * traded[opening - 1]
    )


def _on_their_own_days(bars: Bars) -> Bars:
    """Daily bars from Tuesday to Saturday are dated with the midnight after their close."""
    if bars.seconds != DAY:
        return bars
    counts = np.bincount(weekdays_of(bars.times), minlength=7)
    if counts[SATURDAY] < _LEAST_WEEKS or counts[SUNDAY] or counts[MONDAY]:
        return bars
    note = Note("stamps", "The dates run from Tuesday to Saturday, and are moved a day back.")
    return replace(bars, times=bars.times - np.timedelta64(1, "D"), notes=(*bars.notes, note))


def _without_unfinished(bars: Bars) -> Bars:
    """Vendors add a row for the week or the month so far."""
    periods, count = bars.periods, len(bars)
    if count < 2:
        return bars
    if periods.marks == "end":
        count -= _stops_short(bars)
    elif periods.stamps[-1] < periods.known[-2]:  # a second row for the same period
        count -= 2 if periods.marks == "start" else 1
    else:
        count -= bool(periods.starts[-1] <= time.time() < periods.soonest[-1])
    if count in (len(bars), 0):
        return bars
    note = Note("unfinished", f"The period of {bars.stamp(count)} is unfinished, and left out.")
    return replace(bars.cut(range(count)), notes=(*bars.notes, note))


def _stops_short(bars: Bars) -> bool:
    """Whether the last row is dated before the last weekday of its period, unlike the others."""
    days = bars.times.astype("datetime64[D]")
    if bars.seconds % MONTH:
        usual = np.bincount(weekdays_of(days)).argmax()
        return bool(
            weekdays_of(days[-1:])[0] != usual and days[-1] - days[-2] < bars.seconds // DAY
        )
    month_ends = (days.astype("datetime64[M]") + 1).astype("datetime64[D]") - 1
    is_short = days < np.busday_offset(month_ends, 0, roll="backward")
    return bool(is_short[-1] and is_short[:-1].mean() < 0.5)
