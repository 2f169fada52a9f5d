"""Where a strategy's features come from: a panel prepared once, or the feeds as they run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from ..engine.bars import Bars
from ..engine.bars.align import align
from ..engine.bars.clean import SymbolBars
from ..engine.day_numbers import to_seconds
from ..engine.errors import DataError, listed
from ..engine.setup import Setup
from ..engine.tape import Tape

_BARS_TO_TELL_INTERVAL = 8  # Two bars around a weekend look three days long.

Feeds = Mapping[str, Any]


class TapeSource(Protocol):
    feeds: list[Any]  # in the order of the tape's symbols

    def at(self, day_number: float) -> tuple[Tape, int] | None:
        """The tape and its row for a Backtrader stamp; None if it has no such bar."""
        ...


class WholeTape:
    """Features computed once. They are audited to use no later bar, so this hides nothing."""

    def __init__(self, tape: Tape, feeds: Feeds) -> None:
        self.tape, self.feeds = tape, _feeds_of(tape.bars.symbols, feeds)
        self._seconds = tape.bars.times.astype("datetime64[s]").astype(np.float64)

    def at(self, day_number: float) -> tuple[Tape, int] | None:
        now = _stamp(np.float64(day_number), self.tape.setup)
        row = int(self._seconds.searchsorted(now))
        return (self.tape, row) if row < len(self._seconds) and self._seconds[row] == now else None


class RollingTape:
    """Features computed anew on each bar, from as much history as their warm-up needs."""

    def __init__(self, setup: Setup, feeds: Feeds) -> None:
        self.setup = setup
        self.symbols = setup.traded(sorted(feeds))
        self.feeds = _feeds_of(self.symbols, feeds)
        self.length = max(setup.warm_up, setup.risk.turbulence_window + 1) + 2

    def at(self, day_number: float) -> tuple[Tape, int] | None:
        if max(map(len, self.feeds)) <= self.setup.warm_up:
            return None
        bars = align(
            _read_feed(symbol, feed, self.setup, 0, min(len(feed), self.length))
            for symbol, feed in zip(self.symbols, self.feeds, strict=True)
        )
        if bars.times[-1] != _times(np.float64(day_number), self.setup):
            return None
        if len(bars) < _BARS_TO_TELL_INTERVAL:
            bars = replace(bars, seconds=self.setup.calendar.seconds)
        return Tape.prepare(self.setup, bars, first=len(bars) - 1), len(bars) - 1


def tape_source(setup: Setup, feeds: Feeds) -> TapeSource:
    """The quickest source that the feeds allow."""
    panel, *others = (getattr(feed, "bars", None) for feed in feeds.values())
    if isinstance(panel, Bars) and all(other is panel for other in others):
        bars = panel.select(feeds)
    elif all(feed.buflen() for feed in feeds.values()):  # preloaded
        bars = align(
            _read_feed(symbol, feed, setup, feed.buflen() - len(feed), feed.buflen())
            for symbol, feed in feeds.items()
        )
    else:
        return RollingTape(setup, feeds)
    return WholeTape(Tape.prepare(setup, bars), feeds)


def _feeds_of(symbols: tuple[str, ...], feeds: Feeds) -> list[Any]:
    if missing := [symbol for symbol in symbols if symbol not in feeds]:
        raise DataError(f"There is no feed named {listed(missing)}. Add one under that name.")
    return [feeds[symbol] for symbol in symbols]


def _stamp(day_numbers: Any, setup: Setup) -> Any:
    # Stock feeds stamp a daily bar with the end of its day.
    return to_seconds(day_numbers if setup.calendar.intraday else np.floor(day_numbers))


def _times(day_numbers: Any, setup: Setup) -> Any:
    return _stamp(day_numbers, setup).astype("datetime64[s]").astype("datetime64[us]")


def _read_feed(symbol: str, feed: Any, setup: Setup, ahead: int, size: int) -> SymbolBars:
    """The `size` bars of a feed that end `ahead` bars from its current one."""
    lines = {
        name.lower(): np.array(getattr(feed.lines, name).get(ago=ahead, size=size))
        for name in feed.getlinealiases()
    }
    has_bar = ~np.isnan(lines["close"])
    lines = {name: values[has_bar] for name, values in lines.items()}
    times = _times(lines.pop("datetime"), setup)
    return SymbolBars(symbol, f"the feed {symbol}", np.arange(len(times)) + 1, times, lines)
