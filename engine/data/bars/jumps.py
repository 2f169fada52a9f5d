"""Moves too large to be ordinary: bad prints, and splits that the prices are not adjusted for."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from .panel import Bars, Note
from .splice import rebased
from .splits import Move, large_moves

_TIMES_USUAL = 10
_BAD_PRINT = np.log(2.9)
_LIKE_A_SPLIT, _LIKE_A_MISSED_SPLIT = np.log(1.45), np.log(1.8)  # in plain and adjusted prices
_BARS_AFTER, _TIMES_LATER = 5, 15


class Jump(NamedTuple):
    """ratio: of a split, new shares for one old; otherwise the close before over this one."""

    kind: Literal["split", "possible split", "bad print", "spike"]
    row: int
    column: int
    ratio: float

    @property
    def is_fault(self) -> bool:
        return self.kind in ("split", "bad print")


def find_jumps(bars: Bars) -> list[Jump]:
    """The large moves that a user should hear of. The bars after a move help to name it."""
    jumps, way_back = [], None
    for move in large_moves(bars):
        if (move.column, move.at) == way_back:
            continue
        size, fall = abs(move.change), float(np.exp(-move.change))
        stands_out = size > _TIMES_USUAL * move.usual
        least = _LIKE_A_MISSED_SPLIT if bars.adjusted[move.column] else _LIKE_A_SPLIT
        if (stands_out or move.split) and _is_undone(move):
            way_back = move.column, move.at + 1
            kind = "bad print" if size > _BAD_PRINT else "spike"
            jumps.append(Jump(kind, move.row, move.column, fall))
        elif move.split and not _is_followed_by_turmoil(move):
            jumps.append(Jump("split", move.row, move.column, move.split))
        elif move.split or (move.is_overnight and stands_out and size > least):
            jumps.append(Jump("possible split", move.row, move.column, fall))
    return jumps


def _is_undone(move: Move) -> bool:
    return len(move.later) > 0 and abs(move.change + move.later[0]) < abs(move.change) / 4


def _is_followed_by_turmoil(move: Move) -> bool:
    """Where only closes speak for a split, wild bars after it speak for a crash."""
    later = np.abs(move.later[:_BARS_AFTER])
    if move.has_volume or move.has_limit or not len(later):
        return False
    return bool(_TIMES_LATER * later.mean() > abs(move.change))


def with_splits_adjusted(bars: Bars) -> Bars:
    """Take each probable split for one. No later bar has a say, so no price uses the future."""
    if not (splits := [move for move in large_moves(bars) if move.split]):
        return bars
    factor, notes = np.ones(bars.present.shape), []
    for move in splits:
        factor[move.row :, move.column] *= move.split
        symbol, name = bars.symbols[move.column], split_name(move.split)
        text = f"{symbol} is adjusted for {name} on {bars.stamp(move.row)}."
        notes.append(Note("split", text, "warning"))
    return replace(rebased(bars, factor), notes=(*bars.notes, *notes))


def split_name(ratio: float) -> str:
    return f"a {ratio:.4g}-for-1 split" if ratio > 1 else f"a 1-for-{1 / ratio:.4g} split"
