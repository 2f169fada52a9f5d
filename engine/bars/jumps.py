"""Moves too large to be ordinary: bad prints, and splits that the prices are not adjusted for."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from .panel import Bars, Note
from .splice import rebased

_SPLITS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100.0])
_LEAST_MOVE = 1.25
_LEAST_BARS, _RECENT_BARS = 10, 20
_TIMES_USUAL = 12  # the median move, which is about eight standard deviations
_NEWS = 4  # times the usual value traded. A split leaves that much as it was.
_MOST_LOOKED_AT = 1000  # of each symbol


class Jump(NamedTuple):
    """ratio: of a split, new shares for one old; otherwise the close over the one before."""

    kind: Literal["split", "possible split", "bad print", "spike"]
    row: int
    column: int
    ratio: float


def find_jumps(bars: Bars) -> list[Jump]:
    jumps, growth = [], bars.last_close[1:] / bars.last_close[:-1]
    has_large_move = ((growth > _LEAST_MOVE) | (growth < 1 / _LEAST_MOVE)).any(axis=0)
    for column in np.flatnonzero(has_large_move).tolist():
        rows = np.flatnonzero(bars.present[:, column])
        close = bars.columns["close"][rows, column]
        moves = np.abs(np.diff(np.log(close), prepend=np.log(close[:1])))
        back_at = -1
        for at in np.flatnonzero(moves > np.log(_LEAST_MOVE))[:_MOST_LOOKED_AT].tolist():
            recent = slice(max(at - _RECENT_BARS, 0), at)
            if at < _LEAST_BARS or at == back_at:
                continue
            if moves[at] < _TIMES_USUAL * np.median(moves[recent]):
                continue
            if at + 1 < len(rows) and abs(np.log(close[at + 1] / close[at - 1])) < moves[at] / 4:
                kind, back_at = "bad print" if moves[at] > np.log(2.9) else "spike", at + 1
                jumps.append(Jump(kind, int(rows[at]), column, close[at] / close[at - 1]))
            elif split := _as_split(bars, rows[recent], int(rows[at]), column):
                jumps.append(split)
    return jumps


def _as_split(bars: Bars, earlier: np.ndarray, row: int, column: int) -> Jump | None:
    close = bars.columns["close"][:, column]
    opening = bars.columns["open"][row, column] if "open" in bars.columns else np.nan
    fall = close[earlier[-1]] / (opening if (has_open := opening > 0) else close[row])
    size = max(fall, 1 / fall)
    nearest = _SPLITS[np.abs(np.log(_SPLITS / size)).argmin()]
    fits = abs(size / nearest - 1) < (0.03 if nearest == 2 else 0.07)
    traded = close * bars.columns["volume"][:, column] if "volume" in bars.columns else 0 * close
    # A day's first intraday bar is always far busier than the others.
    is_news = not bars.calendar.intraday and traded[row] > _NEWS * np.median(traded[earlier]) > 0
    overnight = bars.stamps[row] - bars.stamps[earlier[-1]] > 3 * 3600
    if not overnight or not (size > 1.8 or (abs(size / 1.5 - 1) < 0.03 and not is_news)):
        return None
    may_be_a_coin = bars.calendar.days == "every day" and not has_open
    if fits and not (is_news or may_be_a_coin or bars.adjusted[column]):
        return Jump("split", row, column, float(nearest if fall > 1 else 1 / nearest))
    return Jump("possible split", row, column, float(fall))


def with_splits_adjusted(bars: Bars) -> Bars:
    """Take each probable split for one."""
    if not (splits := [jump for jump in find_jumps(bars) if jump.kind == "split"]):
        return bars
    factor, notes = np.ones(bars.present.shape), []
    for _, row, column, ratio in splits:
        factor[row:, column] *= ratio
        text = f"{bars.symbols[column]} is adjusted for {split_name(ratio)} on {bars.stamp(row)}."
        notes.append(Note("split", text, "warning"))
    return replace(rebased(bars, factor), notes=(*bars.notes, *notes))


def split_name(ratio: float) -> str:
    return f"a {ratio:.3g}-for-1 split" if ratio > 1 else f"a 1-for-{1 / ratio:.3g} split"
