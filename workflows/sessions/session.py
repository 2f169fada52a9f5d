"""A session that this process holds: its settings, its book, and the way to its bars and venue."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from ...brokers.network.clock import Clock
from ...brokers.network.errors import Unavailable
from ...brokers.network.retry import ATTEMPTS, Result, retry
from ...brokers.paper.execution.local_manager import LocalOrderManager
from ...brokers.paper.execution.order_manager import OrderManager
from ...brokers.paper.execution.venue_manager import VenueOrderManager
from ...brokers.paper.records.folder import SessionFolder
from ...brokers.paper.records.journal import Journal
from ...brokers.paper.records.ledger import Ledger
from ...brokers.paper.session_loop import SessionLoop
from ...brokers.paper.settings import SessionSettings
from ...brokers.paper.streams.live_stream import LiveStream
from ...brokers.paper.streams.stream import ReplayStream, Stream
from ...brokers.venues import checked_instruments, open_live_vendor, open_venue
from ...brokers.venues.contract import Instrument, Venue
from ...engine.calendars.calendar import moment
from ...engine.calendars.dates import DateLike, span
from ...engine.data.bars import Bars, BarSource
from ...engine.errors import BarstepError, DataError, SessionError
from ...policies.runtime.policy_file import Policy
from ...policies.runtime.sources import without_files
from ..backtests.venue_terms import with_venue_rules
from ..data.reading import run_bars, side_inputs_of
from ..data.remembered import with_files_of, with_remembered
from .deployments import Deployments, PolicyVersion, stored_terms

_LEAST_HISTORY = 8


class Session:
    """`replay` and `end` say which stored bars a replayed session may use this time."""

    def __init__(
        self,
        folder: SessionFolder,
        journal: Journal,
        settings: SessionSettings,
        clock: Clock | None = None,
        replay: BarSource | None = None,
        end: DateLike | None = None,
    ) -> None:
        self.folder, self.journal, self.settings = folder, journal, settings
        self.clock, self._replay, self._end = clock or Clock(), replay, end
        self.roster = Deployments(**journal.fact("roster", {}))
        self.book = Ledger(**journal.fact("book", {"cash": settings.account.cash}))
        self.files_read: set[str] = set()  # of columns and statements
        journal.now = self.clock.now
        if settings.replay is not None:
            journal.now = lambda: float(self.book.stamp or self._first_stamp)
            journal.skip_disk_waits()

    @cached_property
    def venue(self) -> Venue | None:
        venue = open_venue(self.settings.venue, self.settings.access, self.clock)
        if venue:
            self.patiently(venue.sync_clock)
        return venue

    @cached_property
    def replayed(self) -> Bars:
        source = list(self.settings.replay or ()) if self._replay is None else self._replay
        if isinstance(source, list) and not source:
            raise SessionError("The session replays bars that no file holds. Pass them as replay.")
        bars = run_bars(source, self.settings.read)
        return bars.cut(bars.rows(end=self._end))

    @property
    def _first_stamp(self) -> int:
        return int(span(self.settings.start or "1970")[0].timestamp())

    def patiently(self, call: Callable[[], Result], *, forever: bool = False) -> Result:
        """Try again while the venue is unavailable: a few times, or until asked to stop."""

        def is_stopped(attempts: int, failure: Unavailable) -> bool:
            if attempts == ATTEMPTS:
                self.journal.tell("venue", f"{failure} Still trying.")
                self.journal.commit()
            return self.is_asked_to_stop()

        return retry(self.clock, call, is_stopped) if forever else retry(self.clock, call)

    def is_asked_to_stop(self) -> bool:
        return any(request["kind"] == "stop" for request in self.folder.requests().values())

    def wire(
        self, symbols: Sequence[str], length: int = 0, policies: Sequence[Policy] = ()
    ) -> OrderManager:
        """Warm up on `symbols` and all that is held, settled or on order. Nothing changes yet."""
        journal, book, settings = self.journal, self.book, self.settings
        length = max(length, _LEAST_HISTORY)
        on_order = (ticket.symbol for ticket in journal.open_tickets())
        symbols = sorted({*symbols, *book.holdings, *book.settled, *on_order})
        if not self.venue:
            return LocalOrderManager(
                settings, journal, book, self._stream(symbols, length, policies)
            )
        known = {
            symbol: Instrument(*values) for symbol, values in journal.fact("listings", {}).items()
        }
        listings = checked_instruments(self.venue, symbols, known)
        settings = settings.changed(account=with_venue_rules(settings.account, listings))
        stream = self._stream(symbols, length, policies)
        return VenueOrderManager(settings, journal, book, stream, self.venue, listings)

    def connect(self, desk: OrderManager, *, adopt: bool = False) -> SessionLoop:
        """Make a wired desk the session's own. The caller commits."""
        connection = SessionLoop(desk, self.clock, self.folder.has_requests)
        connection.begin()
        if isinstance(desk, VenueOrderManager):
            self.patiently(lambda: desk.reconciler.meet(adopt))
            self.journal.note(listings=self.journal.fact("listings", {}) | dict(desk.listings))
        return connection

    def terms(self) -> list[PolicyVersion]:
        return [term for _, term in stored_terms(self.journal)]

    def roll_back(self) -> None:
        """Return to the last commit, in memory too."""
        self.journal.rollback()
        vars(self.book).update(self.journal.fact("book"))

    def appoint(self, roster: Deployments) -> None:
        if (active := roster.active) and active != self.roster.active:
            self.journal.put("terms", after=self.book.stamp, term=active.model_dump_json())
            self.journal.note(recall={})
        self.roster = roster
        self.journal.note(roster=roster.model_dump())

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Whatever ends the block early is recorded, and told to those who listen."""
        try:
            yield
        except Exception as error:
            self.journal.rollback()
            known = isinstance(error, BarstepError)
            cause = str(error) if known else f"The session failed with {type(error).__name__}."
            self.journal.note(halted=cause)
            self.journal.tell("halt", cause)
            self.journal.commit()
            raise

    def _stream(self, symbols: list[str], length: int, policies: Sequence[Policy]) -> Stream:
        settings, book = self.settings, self.book
        if settings.replay is None:
            read = (
                with_files_of(policies, settings.read) if policies else without_files(settings.read)
            )
            self.files_read.update(read.columns, read.fundamentals)
            side_inputs = side_inputs_of(read, settings.access)
            dividends = not policies or policies[0].training.price_basis != "as given"
            vendor = open_live_vendor(
                settings.venue, symbols, settings.seconds, dividends, settings.access, self.clock
            )
            lateness = settings.allowed_lateness
            return LiveStream(vendor, side_inputs, symbols, book, length, lateness, self.clock)
        bars = self.replayed.select(symbols)
        for policy in policies:
            bars, places = with_remembered(bars, policy, settings.read, settings.access)
            self.files_read.update(places)
        self._check_same_bars(bars)
        stamp = self._first_stamp - 1 if book.stamp is None else book.stamp
        first = int(bars.stamps.searchsorted(stamp, side="right"))
        if faults := bars.cut(range(max(first - length, 0), len(bars))).faults:
            raise DataError(faults[0].text)
        return ReplayStream(bars, stamp, length, settings.pace, self.clock)

    def _check_same_bars(self, bars: Bars) -> None:
        for symbol in self.book.holdings:
            seen, mark = self.book.seen[symbol], self.book.marks[symbol]
            cell = bars.stamps == seen, bars.symbols.index(symbol)
            close = bars.columns["close"][cell] / bars.shares_per_unit[cell]
            if not np.isclose(close, mark, rtol=1e-6).any():
                raise DataError(
                    f"The session last saw {symbol} close at {mark:.8g} on {moment(seen)}, which "
                    "these bars do not show. Give the same bars, with no earlier --end."
                )
