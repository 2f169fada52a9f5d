"""Is a large move a split? It is judged on its own bar and earlier ones, never on a later one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...calendars.calendar import DAY
from .panel import Bars

_RATIOS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50.0])
_BONUS_RATIOS = np.array([1.3, 1.5, 1.8, 2.2, 2.5])  # beside those, the commonest in China
_UNITS = np.array([100, 1000.0])  # pence for pounds, or a contract on a thousand coins

_LEAST_MOVE = np.log(1.25)
_LEAST_BARS, _RECENT_BARS, _LAST_BARS = 10, 20, 3
_MOST_LOOKED_AT = 1000  # of each symbol
_NIGHT = 3 * 3600
_HOLIDAYS, _LONG_PAUSE = 5 * DAY, 30 * DAY

# A split stands out from the usual move by so many times. More evidence needs less of that.
_TIMES_USUAL_ON_CLOSES, _TIMES_USUAL_WITH_VOLUME, _TIMES_USUAL_WITH_ALL = 25, 18, 10
_CLOSE_FIT, _UNIT_FIT = 0.03, 0.2  # how far the log of a move may be from a ratio's
_NEWS = 4  # times the usual value traded. A split leaves that much as it was.

_LIMIT_BANDS = (1.098, 1.102), (1.106, 1.25)  # rises that stop at a limit of 10%, and pass it
_BEYOND_LIMIT = np.log(1.26)  # Some boards of such markets allow a fall of 20%.


@dataclass
class Move:
    """A large change in the log of a close.

    at: its place among its symbol's own bars. later: the changes that follow it.
    usual: the mean size of recent changes. busyness: the value traded over its recent median.
    split: new shares for one old; 0 if it is no split.
    """

    row: int
    column: int
    at: int
    change: float
    later: np.ndarray
    usual: float
    busyness: float
    is_overnight: bool
    has_limit: bool
    split: float = 0.0

    @property
    def has_volume(self) -> bool:
        return not np.isnan(self.busyness)


def large_moves(bars: Bars) -> Iterator[Move]:
    """Symbol by symbol, and in the order of time."""
    growth = bars.last_close[1:] / bars.last_close[:-1]
    least = np.exp(_LEAST_MOVE)
    if len(columns := np.flatnonzero(((growth > least) | (growth < 1 / least)).any(axis=0))):
        limit_rises = [_within(growth, band).sum(axis=1) for band in _LIMIT_BANDS]
        market_has_limit = _shows_limit(*np.cumsum(limit_rises, axis=1))
        for column in columns.tolist():
            yield from _History(bars, column, market_has_limit).large_moves()


def _within(values: np.ndarray, band: tuple[float, float]) -> np.ndarray:
    return (values > band[0]) & (values < band[1])


def _shows_limit(at_limit: Any, past_limit: Any) -> Any:
    """Given counts of rises. Falls are no use, as small splits and dividends are among them."""
    return at_limit >= 5 + 10 * past_limit


def _nearest(ratios: np.ndarray, fall: float, tolerance: float) -> float:
    """The ratio whose log is nearest to `fall`, turned over for a rise; 0 if none is near."""
    errors = np.abs(np.log(ratios) - abs(fall))
    if errors.min() > tolerance:
        return 0.0
    ratio = float(ratios[errors.argmin()])
    return ratio if fall > 0 else 1 / ratio


class _History:
    """One symbol's own bars, without its gaps."""

    def __init__(self, bars: Bars, column: int, market_has_limit: np.ndarray) -> None:
        self.bars, self.column, self.market_has_limit = bars, column, market_has_limit
        self.rows = np.flatnonzero(bars.present[:, column])
        self.stamps = bars.stamps[self.rows]
        self.close, self.open, self.volume = (
            bars.columns[name][self.rows, column]
            if name in bars.columns
            else np.full(len(self.rows), np.nan)
            for name in ("close", "open", "volume")
        )
        self.changes = np.diff(np.log(self.close), prepend=np.log(self.close[:1]))
        self.sizes = np.abs(self.changes)  # A split is taken out of these once it is found.
        self.moved = np.flatnonzero(self.changes)  # A suspension says nothing of the usual move.
        growth = np.exp(self.changes)
        self.limit_rises = [np.flatnonzero(_within(growth, band)) for band in _LIMIT_BANDS]
        self.mornings = np.flatnonzero(np.diff(self.stamps) > _NIGHT) + 1

    def large_moves(self) -> Iterator[Move]:
        last_split = None
        for at in np.flatnonzero(self.sizes > _LEAST_MOVE)[:_MOST_LOOKED_AT].tolist():
            if at < _LEAST_BARS:
                continue
            move = Move(
                row=int(self.rows[at]),
                column=self.column,
                at=at,
                change=float(self.changes[at]),
                later=self.changes[at + 1 :],
                usual=self._usual_move(at),
                busyness=self._busyness(at),
                has_limit=self._has_limit(at),
                is_overnight=bool(self.stamps[at] - self.stamps[at - 1] > _NIGHT),
            )
            if last_split and _undoes(move, last_split):
                move.split, last_split = 1 / last_split.split, None
            elif move.is_overnight:
                move.split = self._split(move)
                last_split = move if move.split else last_split
            if move.split:
                self.sizes[at] = abs(move.change + np.log(move.split))
            yield move

    def _usual_move(self, at: int) -> float:
        """The mean of recent moves; more if the mornings or the last few bars were far wilder."""
        recent, mornings = (self.sizes[_recent(bars, at)] for bars in (self.moved, self.mornings))
        groups = (recent, mornings, recent[-_LAST_BARS:] / 2)
        return max((float(group.mean()) for group in groups if len(group)), default=0)

    def _split(self, move: Move) -> float:
        """New shares for one old; 0 if the move looks real."""
        is_abrupt = abs(move.change) > _TIMES_USUAL_WITH_ALL * move.usual
        if is_abrupt and (units := _nearest(_UNITS, -move.change, _UNIT_FIT)):
            return units
        # A split in a week or a month need not fall on its open.
        at, has_open = move.at, bool(self.open[move.at] > 0 and self.bars.seconds <= DAY)
        if has_open:
            fall = float(np.log(self.close[at - 1] / self.open[at]))
            tolerance = float(np.clip(2 * move.usual, _CLOSE_FIT, 0.07))
        else:
            fall, tolerance = -move.change, float(np.clip(3 * move.usual, _CLOSE_FIT, 0.1))
        if self.bars.adjusted[self.column]:
            # Its vendor seldom misses a split, so nothing but the best of evidence will do.
            is_told = has_open and move.has_volume
            return self._usual_split(move, fall, _CLOSE_FIT, has_open) if is_told else 0.0
        if move.has_limit and (bonus := self._bonus_issue(at, fall, tolerance)):
            return bonus
        return self._usual_split(move, fall, tolerance, has_open)

    def _usual_split(self, move: Move, fall: float, tolerance: float, has_open: bool) -> float:
        """A gap of a usual ratio, then an ordinary bar. Where nothing limits a move, it is rare."""
        may_be_a_coin = self.bars.calendar.days == "every day" and not has_open
        if may_be_a_coin or move.busyness > _NEWS or abs(move.change + fall) > abs(fall) / 5:
            return 0.0
        if self._pause(move.at) > _LONG_PAUSE + self.bars.seconds:
            return 0.0  # Any price may follow a long halt, so one near a ratio is no evidence.
        # During a halt, a stock's worth drifts by the root of the time.
        pause = self._pause(move.at) / max(self.bars.seconds, _HOLIDAYS)
        usual = move.usual * np.sqrt(max(pause, 1))
        stands_far_out = abs(fall) > _TIMES_USUAL_ON_CLOSES * usual > 0
        if not move.has_volume:
            return _nearest(_RATIOS, fall, tolerance) if stands_far_out else 0.0
        if abs(fall) < (_TIMES_USUAL_WITH_ALL if has_open else _TIMES_USUAL_WITH_VOLUME) * usual:
            return 0.0
        # Falls of a third are common, so a 3-for-2 split must be plain to see.
        is_plain = has_open and stands_far_out and fall > 0 and move.busyness < _NEWS / 2
        may_be_small = is_plain and not self.bars.adjusted[self.column]
        return _nearest(np.r_[1.5, _RATIOS] if may_be_small else _RATIOS, fall, tolerance)

    def _pause(self, at: int) -> int:
        """The seconds since the close last moved."""
        return int(self.stamps[at] - self.stamps[_recent(self.moved, at).max(initial=0)])

    def _busyness(self, at: int) -> float:
        """NaN if unknown. Mornings are compared, as a day's first bar is always its busiest."""
        earlier = _recent(self.mornings, at)
        values = self.close[earlier] * self.volume[earlier]
        if not (values > 0).any():
            return np.nan
        return float(self.close[at] * self.volume[at] / np.median(values[values > 0]))

    def _has_limit(self, at: int) -> bool:
        """Whether this symbol, or its market, has so far stopped at a daily limit of 10%."""
        at_limit, past_limit = (rises.searchsorted(at) for rises in self.limit_rises)
        keeps_to_it = at_limit >= 10 * past_limit
        market_has_limit = self.market_has_limit[self.rows[at] - 1]
        return bool(_shows_limit(at_limit, past_limit) or (market_has_limit and keeps_to_it))

    def _bonus_issue(self, at: int, fall: float, tolerance: float) -> float:
        """No trading can make a fall beyond the limit. New shares come as so many for every ten."""
        if fall < _BEYOND_LIMIT:
            return 0.0
        tenths = np.array([round(float(np.exp(fall)), 1)])
        if self._pause(at) > _LONG_PAUSE and self.volume[at] != 0:
            # A stock that is listed anew has no limit on that day, so only an exact ratio counts.
            has_bars = self.stamps[at] - self.stamps[at - 1] < _LONG_PAUSE
            return _nearest(tenths, fall, 0.01) if has_bars else 0.0
        likely = _nearest(_RATIOS, fall, tolerance) or _nearest(_BONUS_RATIOS, fall, tolerance)
        return likely or float(tenths[0])


def _recent(places: np.ndarray, at: int) -> np.ndarray:
    """The last of these sorted places before `at`."""
    stop = int(places.searchsorted(at))
    return places[max(stop - _RECENT_BARS, 0) : stop]


def _undoes(move: Move, split: Move) -> bool:
    """A few bars in other units end as they began, however wild they made the recent moves."""
    is_soon = move.at - split.at <= _RECENT_BARS
    return is_soon and abs(move.change + split.change) < abs(split.change) / 4
