"""Which of a stream's symbols are in the universe, on its bars and on the one still to come."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....engine.data.bars import Bars
from ....engine.data.bars.splice import spliced
from ....engine.data.universe import Universe, check_members, with_universe
from .stream import Stream


class Membership:
    """symbols: those that the universe chooses among. The stream's others are never members.

    named: `universe` as the user gave it, for messages. `universe` may read copies of its files.
    """

    def __init__(
        self, stream: Stream, symbols: Sequence[str], universe: Universe, named: Universe
    ) -> None:
        self._stream, self._symbols, self._universe, self._named = stream, symbols, universe, named
        self._panel: Bars | None = None
        self._upcoming: tuple[int, set[str]] | None = None

    @property
    def bars(self) -> Bars:
        """The stream's panel with its `members`."""
        if self._panel is not self._stream.bars:
            self._panel, self._bars = self._stream.bars, self._applied(self._stream.bars)
        return self._bars

    def at(self, row: int) -> set[str]:
        return _members(self.bars, row)

    def upcoming(self) -> set[str]:
        """The members during the bar in which orders would now fill. They are known by its open."""
        if not self._upcoming or self._upcoming[0] != self._stream.upcoming:
            self._upcoming = self._stream.upcoming, _members(self._with_upcoming(), -1)
        return self._upcoming[1]

    def check_ahead(self) -> None:
        """Refuse a universe that is empty on any bar that is known to come."""
        if self._stream.is_live:
            bars = self._with_upcoming()
            check_members(bars, len(bars) - 1)
        else:
            check_members(self.bars, self._stream.row + 1)

    def check_latest(self) -> None:
        """A file whose spells have all run out must not sell everything."""
        if not self.bars.in_universe[row := self._stream.row].any():
            check_members(self.bars, row)

    def _with_upcoming(self) -> Bars:
        past = self._stream.bars.cut(range(self._stream.row + 1))
        blank = np.full((1, len(past.symbols)), np.nan)
        times = np.array([self._stream.upcoming], "datetime64[s]").astype(past.times.dtype)
        upcoming = replace(past, times=times, columns={"close": blank}, shares_per_unit=blank)
        return self._applied(spliced(past, upcoming))

    def _applied(self, bars: Bars) -> Bars:
        is_offered = np.isin(bars.symbols, list(self._symbols))
        offered = bars if is_offered.all() else bars.only(self._symbols)
        members = np.zeros(bars.present.shape, dtype=bool)
        members[:, is_offered] = with_universe(offered, self._universe).in_universe
        members &= bars.present.any(axis=0)  # As in a backtest, a name with no prices is no member.
        return replace(bars, members=members, universe=self._named)


def _members(bars: Bars, row: int) -> set[str]:
    return {bars.symbols[column] for column in np.flatnonzero(bars.in_universe[row]).tolist()}
