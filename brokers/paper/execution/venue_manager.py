"""Orders at a real venue: what to send next, and when the book can be trusted."""

import math
from collections.abc import Mapping

from ....engine.decision import Outcome, admit
from ....engine.errors import SessionError
from ...orders import Order
from ...simulated.matching import fit_buys
from ...venues.contract import Instrument, Venue
from ..records.journal import Journal
from ..records.ledger import Ledger
from ..settings import SessionSettings
from ..streams.stream import Close, Stream
from .child_orders import sends_made
from .order_manager import OrderManager
from .reconcile import CASH, Reconciler
from .router import OrderRouter

_RECONCILE_EVERY = 300.0
_PATIENCE, _PATIENCE_IN_FLIGHT = 10.0, 600.0  # with a difference, before halting
_WAIT_FOR_A_SALE = 120.0
_SOON = 1.0


class Halted(SessionError):
    """The venue's account differs from the book, and nothing explains it."""


class VenueOrderManager(OrderManager):
    def __init__(
        self,
        settings: SessionSettings,
        journal: Journal,
        book: Ledger,
        stream: Stream,
        venue: Venue,
        listings: Mapping[str, Instrument],
    ) -> None:
        super().__init__(settings, journal, book, stream, [False] * len(stream.symbols))
        self._venue, self.listings = venue, listings
        self.reconciler = Reconciler(self, venue, listings)
        self.courier = OrderRouter(self, venue, listings, self.reconciler)
        self._agreed_at = self._next_check = -math.inf
        self._differs_since: float | None = None
        self._prices: dict[Order, float] = {}  # that buys were sized at

    def withdraw(self, ticket: Order) -> None:
        if ticket in self.courier.in_flight:
            self.update(ticket)  # It stays open until the venue has said how much was filled.
        else:
            super().withdraw(ticket)

    @property
    def is_settled(self) -> bool:
        closed_at = self.stream.now() + self.stream.until_close()
        busy = self.courier.in_doubt or any(ticket.kind == "market" for ticket in self.tickets)
        return not busy and self._agreed_at >= closed_at

    def book_bar(self, close: Close) -> None:
        self.reconciler.apply_splits(close.stamp)
        super().book_bar(close)

    def work(self, bar_is_over: bool) -> float:
        courier, now = self.courier, self.stream.now()
        upcoming = self.stream.upcoming
        for ticket in list(self.tickets):
            ends = ticket.outlived_by(upcoming) or (bar_is_over and ticket.kind == "market")
            if ticket in courier.in_flight:
                courier.follow(ticket, ends)
            if ticket.is_open and ticket not in courier.in_flight:
                self._drop_if_past(ticket, ends)
        if not courier.in_flight and self.reconciler.apply_splits(upcoming):
            self._agreed_at = -math.inf
        fresh_from = now - _RECONCILE_EVERY
        if bar_is_over:
            fresh_from = max(fresh_from, now + self.stream.until_close())
        if self._agreed_at < fresh_from and not self._reconcile():
            return min(self._next_check, courier.next_look) - now
        if self.reconciler.apply_splits(upcoming):
            self._agreed_at = -math.inf
            return 0.0
        wait = self._send()
        now = self.stream.now()
        routine = self.stream.hours.next_open(self._agreed_at + _RECONCILE_EVERY + _SOON)
        return min(wait, courier.next_look - now, routine - now)

    def accept(self) -> None:
        """Book what the venue still knows of our orders, end the rest, and take its balances."""
        self.courier.close_out()
        self.reconciler.accept()

    def _drop_if_past(self, ticket: Order, ends: bool) -> None:
        if ticket.withdrawn:
            super().withdraw(ticket)
        elif ends or self._is_late(ticket):
            begun, rests = sends_made(self.journal, ticket), ticket.kind != "market"
            if rests and begun and not ends:
                return  # The second half of a flip, whose price has only now been reached.
            ticket.close(Outcome.EXPIRED if begun or (rests and ends) else Outcome.LATE)
            self.journal.tell("late", f"The order for {ticket.symbol} is skipped: it is too late.")
            self.update(ticket)

    def _reconcile(self) -> bool:
        if (now := self.stream.now()) < self._next_check:
            return False
        if not (differences := self.reconciler.differences()):
            self._agreed_at, self._differs_since = now, None
            return True
        if self._differs_since is None:
            self._differs_since = now
            self.courier.hurry()
        self._next_check = now + min(max((now - self._differs_since) / 2, _SOON / 4), _PATIENCE)
        moving = {ticket.symbol for ticket in self.courier.in_flight}
        explained = moving and differences.keys() <= moving | {CASH}
        if now - self._differs_since > (_PATIENCE_IN_FLIGHT if explained else _PATIENCE):
            raise Halted(
                f"Trading is halted: {self._venue.title} holds {'; '.join(differences.values())}. "
                "Was the account reset, or traded by hand? Undo that and start the session again, "
                "or start it with --accept to go on from what the venue holds."
            )
        return False

    def _send(self) -> float:
        """Sales first; buys once the market sales have ended, sized to the cash they freed."""
        in_flight, now = self.courier.in_flight, self.stream.now()
        if not (unsent := [ticket for ticket in self.tickets if ticket not in in_flight]):
            return math.inf
        if (until_open := self.stream.hours.next_open(now) - now) > 0:
            return until_open
        for ticket in unsent:
            if ticket.remaining < 0:
                self._send_part(ticket)
        patience = min(_WAIT_FOR_A_SALE, self.settings.allowed_lateness / 3)
        for ticket in self.tickets:
            if ticket.remaining < 0 and ticket.kind == "market":
                if ticket not in in_flight:
                    return 0.0
                if now - in_flight[ticket].time < patience:
                    return _SOON
        if buys := [ticket for ticket in unsent if ticket.is_open and ticket.remaining > 0]:
            self._fit(buys)
            for ticket in buys:
                self._send_part(ticket)
        return 0.0 if len(in_flight) < len(self.tickets) else math.inf

    def _fit(self, buys: list[Order]) -> None:
        at_market = {t.symbol: self.listings[t.symbol] for t in buys if t.kind == "market"}
        latest = self._venue.prices(at_market) if at_market else {}
        self._prices = {t: price for t, price in self._prices.items() if t.is_open}
        for ticket in buys:
            self._prices[ticket] = ticket.price or latest.get(ticket.symbol) or self._price(ticket)
        costs, cash = self.settings.costs, self.book.cash
        for ticket, send in self.courier.in_flight.items():
            if send.quantity > 0:
                cash -= ticket.remaining * self._price(ticket) * (1 + costs.proportional)
        if self.courier.was_short_of_funds:
            # The price has run ahead of us, or others have spent from the same account.
            cash = 0.99 * min(cash, self._venue.balances(self.listings)[0])
            self.courier.was_short_of_funds = False
        prices = [self._prices[ticket] for ticket in buys]
        fit_buys(buys, prices, self.book.holdings, cash, costs, self.settings.account)

    def _price(self, ticket: Order) -> float:
        return self._prices.get(ticket) or ticket.price or self.book.marks[ticket.symbol]

    def _send_part(self, ticket: Order) -> None:
        """Send as much as one request may hold, or close the order if nothing can be sent."""
        listing = self.listings[ticket.symbol]
        held, outside = self.book.held(ticket.symbol), self.book.outside[ticket.symbol]
        may_short = self.settings.account.shorting and listing.shortable and outside <= 0
        if ticket.remaining < 0 and not may_short:
            sends = self.courier.in_flight.values()
            promised = (
                s.unfilled for s in sends if s.ticket.symbol == ticket.symbol and s.quantity < 0
            )
            free = max(held - sum(promised), 0.0)
            if -ticket.remaining > free * (1 + 1e-9):
                ticket.remaining, ticket.outcome = -free, Outcome.NOT_HELD
        size = min(
            abs(ticket.remaining), listing.max_quantity if ticket.kind == "market" else math.inf
        )
        if (held + outside) * ticket.remaining < 0 and abs(held + outside) >= listing.lot:
            size = min(size, abs(held + outside))  # No request may cross from long to short.
        least = max(listing.min_notional, listing.min_quantity * self._price(ticket))
        quantity, verdict = admit(
            math.copysign(size, ticket.remaining),
            0.0 if self.settings.costs.fee_in_asset else held,  # Such fees leave an odd part.
            self._price(ticket),
            listing.lot,
            least,
            False,
        )
        if verdict == Outcome.OPEN:
            self.courier.send(ticket, quantity)
            return
        if ticket.outcome == Outcome.OPEN:
            ticket.outcome = (
                Outcome.EXPIRED if sends_made(self.journal, ticket) else Outcome(verdict)
            )
        ticket.close(ticket.outcome)
        self.update(ticket)
