"""Bars from a vendor, as they close."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....engine.calendars.calendar import moment
from ....engine.calendars.periods import TimeBasis
from ....engine.data.bars import Bars
from ....engine.data.bars.align import align
from ....engine.data.bars.splice import spliced
from ....engine.data.side_inputs import SideInputs
from ....engine.errors import DataError, VenueError, listed
from ...network.clock import Clock
from ...network.errors import Unavailable
from ...vendors.contract import Vendor, symbol_bars
from ..records.ledger import Ledger
from .stream import Stream

_OVERLAP = 3  # bars that are read again, to take in revisions and new adjustments
_STRAGGLERS = 60.0  # the most seconds of trading time to wait for the last symbols of a row
_LONGEST_PAUSE = 300.0


class LiveStream(Stream):
    """Keeps `length` bars, so that time and memory stay level."""

    def __init__(
        self,
        vendor: Vendor,
        side_inputs: SideInputs,
        symbols: Sequence[str],
        ledger: Ledger,
        length: int,
        lateness: float,
        clock: Clock,
    ) -> None:
        self._vendor, self._lateness, self._clock = vendor, lateness, clock
        self._side_inputs = side_inputs
        self.hours, self.symbols = vendor.hours, tuple(sorted(symbols))
        self._synced_for = self._next_poll = 0.0
        vendor.sync_clock()
        latest, stamp = self._latest_final(), ledger.stamp
        if stamp is None:
            in_time = self.now() < self._deadline(latest)
            stamp = self.hours.latest(self.hours.closes_at(latest), 1 + in_time)
        bars = self._fetch(self.hours.latest(self.hours.closes_at(stamp), length), stamp)
        super().__init__(side_inputs.attach(self._with_idle_symbols(bars, ledger)), stamp, length)
        self._ready_until = stamp

    @property
    def upcoming(self) -> int:
        return self.hours.after(self.stamp)

    def now(self) -> float:
        return self._clock.now()

    def until_close(self) -> float:
        return self.hours.closes_at(self.upcoming) - self.now()

    def send_by(self) -> float:
        return self._deadline(self.stamp)

    @property
    def stalled(self) -> bool:
        return not self.has_next and self.now() > self._deadline(self.upcoming)

    def poll(self) -> float:
        upcoming = self.upcoming
        if self._synced_for != upcoming:
            self._vendor.sync_clock()
            self._synced_for = upcoming
        if (wait := max(self._final_at(upcoming), self._next_poll) - self.now()) > 0:
            return wait
        latest, recent = self._latest_final(), self.recent_rows()
        kept = self.bars.keep(recent)
        # Each symbol needs a bar in both panels, to carry its price basis across.
        first = max(min(len(kept) - _OVERLAP, *kept.latest_row[-1]), len(kept) - self.length, 0)
        bars = spliced(kept, self._fetch(int(kept.stamps[first]), latest))
        try:
            self.bars, awaits_columns = (
                self._side_inputs.attach(bars),
                self._side_inputs.are_late(bars),
            )
        except (DataError, OSError) as error:  # Perhaps a file is being written just now.
            raise Unavailable(str(error)) from None

        waited = self.now() - self._final_at(latest)
        time_left = self._opens_after(latest) + min(self._lateness / 4, _STRAGGLERS) - self.now()
        lagging = self.bars.present[-2:-1] & ~self.bars.present[-1:]
        whole = self.bars.stamps[-1] == latest and not (lagging.any() or awaits_columns)
        self._ready_until = latest if whole or time_left <= 0 else latest - 1
        pause = min(max(waited / 2, 1.0), _LONGEST_PAUSE, self._lateness / 4)
        pause = min(pause, time_left) if time_left > 0 else pause
        self._next_poll = 0.0 if self.has_next else self.now() + pause
        return pause

    def _latest_final(self) -> int:
        return self.hours.latest(self.now() - self._vendor.delay)

    def _final_at(self, stamp: int) -> float:
        return float(self.hours.closes_at(stamp)) + self._vendor.delay

    def _opens_after(self, stamp: int) -> float:
        return self.hours.next_open(self._final_at(stamp))

    def _deadline(self, stamp: int) -> float:
        return self._opens_after(stamp) + self._lateness

    def _fetch(self, first: int, last: int) -> Bars:
        """Only bars of regular hours, and none that is still forming."""
        bars = align(self._vendor.bars(self.symbols, first, last), self.hours.seconds)
        regular = np.isin(bars.stamps, self.hours.stamps(first, last))
        if len(bars) > 2 * _OVERLAP and not regular.any():
            raise VenueError(
                f"The bars open at odd times, such as {moment(bars.stamps[0])}, where "
                f"{moment(first)} was expected. Train on a shorter interval."
            )
        return replace(bars.keep(regular), time_basis=TimeBasis("start", zone_is_assumed=False))

    def _with_idle_symbols(self, bars: Bars, ledger: Ledger) -> Bars:
        """A symbol that has stopped trading keeps its last close, and so its holding a value."""
        idle = [s for column, s in enumerate(bars.symbols) if not bars.present[:, column].any()]
        if unknown := [symbol for symbol in idle if symbol not in ledger.seen]:
            raise VenueError(
                f"There are no recent bars for {listed(unknown)}. "
                "Check the names, or choose others with --symbols."
            )
        if not idle:
            return bars
        parts = []
        for symbol in bars.symbols:
            stamps = np.array([ledger.seen[symbol]] if symbol in idle else [], dtype=np.int64)
            close = np.full(len(stamps), ledger.marks.get(symbol, 0.0))
            columns = dict.fromkeys(bars.columns, close) | {"volume": 0 * close}
            parts.append(symbol_bars(symbol, stamps, columns))
        return replace(spliced(align(parts, bars.seconds), bars), adjusted=bars.adjusted)
