"""Sending each request exactly once, and following it until the venue says that it has ended."""

import math
from collections import Counter
from collections.abc import Mapping

from ....engine.decision import Outcome
from ...network.errors import Refused, Unavailable
from ...orders import Fill, Order
from ...venues.contract import Instrument, Report, Request, Venue
from .child_orders import ChildOrder, State, client_id, sends_in_flight, sends_made
from .order_manager import OrderManager
from .reconcile import Reconciler

# A request counts as lost only after all of this, and with the holding unchanged.
# By then Binance would refuse it for its age, and Alpaca refuses a second use of its id.
_MISSES, _LOST_AFTER = 3, 30.0
_SOONEST_LOOK, _LATEST_LOOK, _LOOK_WHILE_CLOSED = 0.2, 30.0, 3600.0
_MOST_SETBACKS = 5


class OrderRouter:
    def __init__(
        self,
        desk: OrderManager,
        venue: Venue,
        listings: Mapping[str, Instrument],
        reconciler: Reconciler,
    ) -> None:
        self._desk, self._journal, self._now = desk, desk.journal, desk.stream.now
        self._venue, self._listings, self._reconciler = venue, listings, reconciler
        self._setbacks: Counter[Order] = Counter()
        self.in_flight = sends_in_flight(self._journal, desk.tickets)
        self.was_short_of_funds = False

    @property
    def in_doubt(self) -> bool:
        return any(send.state == "unknown" for send in self.in_flight.values())

    @property
    def next_look(self) -> float:
        return min((send.next_look for send in self.in_flight.values()), default=math.inf)

    def hurry(self) -> None:
        for send in self.in_flight.values():
            send.next_look = min(send.next_look, self._now() + _SOONEST_LOOK)

    def send(self, ticket: Order, quantity: float) -> None:
        name = client_id(self._journal.fact("id"), ticket, sends_made(self._journal, ticket))
        send = self.in_flight[ticket] = ChildOrder(ticket, name, quantity, self._now())
        self._journal.update_order(ticket)
        self._save(send, "unknown")
        self._desk.commit()
        try:
            request = Request(name, quantity, ticket.kind, ticket.price)
            report = self._venue.submit(self._listings[ticket.symbol], request)
        except Refused as refusal:
            self._save(send, "refused")
            if not (refusal.lacks_funds and self._may_try_again(ticket)):
                self._reject(ticket, str(refusal))
            elif quantity > 0:
                self.was_short_of_funds = True
            else:  # The venue may have rounded a fee the other way.
                ticket.remaining += self._listings[ticket.symbol].lot
        except Unavailable as failure:
            if failure.unsent:
                self._save(send, "void")
                raise
            self._put_off(send)
        else:
            self._take(send, report)

    def follow(self, ticket: Order, ends: bool) -> None:
        """Look the request up if it is time to. Cancel it if it was withdrawn, or `ends`."""
        send, listing = self.in_flight[ticket], self._listings[ticket.symbol]
        if (ends or ticket.withdrawn) and send.state == "live" and not send.cancel_asked:
            self._venue.cancel(listing, send.report.venue_id)
            send.cancel_asked, send.next_look = True, 0.0
        if self._now() < send.next_look:
            return
        if report := self._venue.find(listing, send.client_id):
            self._take(send, report)
            return
        send.misses += 1
        self._put_off(send)
        overdue = send.misses >= _MISSES and self._now() - send.time >= _LOST_AFTER
        if overdue and ticket.symbol not in self._reconciler.differences():
            self._give_up(send)

    def close_out(self) -> None:
        for ticket, send in list(self.in_flight.items()):
            if report := self._venue.find(self._listings[ticket.symbol], send.client_id):
                self._take(send, report)
            else:
                send.state = "live"  # Whether or not it arrived, it must not go again.
                self._give_up(send)

    def _give_up(self, send: ChildOrder) -> None:
        """One that never arrived may be sent again; one that the venue has forgotten may not."""
        if send.state == "unknown":
            self._save(send, "void")
        else:
            self._save(send, "done")
            self._reject(send.ticket, f"{self._venue.title} no longer knows it.")

    def _take(self, send: ChildOrder, report: Report) -> None:
        ticket, fill = send.ticket, None
        if report.filled < send.report.filled:  # a reply from a server that lags
            self._put_off(send)
            return
        if report.filled > send.report.filled:
            fill = self._new_fill(send, report)
        send.report, send.misses = report, 0
        self._save(send, "done" if report.final else "live")
        self._put_off(send)
        if report.status == "rejected":
            self._journal.tell(
                "rejected", f"{self._venue.title} rejected an order for {ticket.symbol}."
            )
        if report.final and (outcome := self._ending(send)):
            self._setbacks.pop(ticket, None)
            ticket.close(outcome)
        if fill or not ticket.is_open:
            self._desk.update(ticket, fill, send.client_id)

    def _new_fill(self, send: ChildOrder, report: Report) -> Fill:
        before, symbol, book = send.report, send.ticket.symbol, self._desk.book
        filled, asset_fee = report.filled - before.filled, report.asset_fee - before.asset_fee
        price, traded = (report.cost - before.cost) / filled, math.copysign(filled, send.quantity)
        send.ticket.remaining -= traded
        if asset_fee and self._venue.estimates_asset_fees:
            book.slack[symbol] = book.slack.get(symbol, 0.0) + asset_fee
        if report.paid_in:
            asset, amount = report.paid_in
            self._pay_in(asset, amount - (before.paid_in[1] if before.paid_in else 0.0))
        return Fill(traded - asset_fee, price, report.fee - before.fee + asset_fee * price)

    def _pay_in(self, asset: str, amount: float) -> None:
        """The fill charges the fee to our cash, so coins of ours that paid it count as sold."""
        book = self._desk.book
        for symbol in (s for s, listing in self._listings.items() if listing.base == asset):
            ours = max(amount - book.outside[symbol], 0.0)
            book.outside[symbol] -= amount - ours
            if ours:
                self._desk.adjust("fee", symbol, -ours, ours * book.marks[symbol])

    def _ending(self, send: ChildOrder) -> Outcome | None:
        """How the order ends now that this request has; None if more is to be sent."""
        ticket, status = send.ticket, send.report.status
        if abs(ticket.remaining) < self._listings[ticket.symbol].lot * (1 - 1e-6) + 1e-12 * abs(
            send.quantity
        ):
            return Outcome.FILLED if ticket.outcome == Outcome.OPEN else ticket.outcome
        if status == "rejected":
            return Outcome.REJECTED
        if status == "cancelled":
            ran_out = send.cancel_asked and not ticket.withdrawn
            return Outcome.EXPIRED if ran_out else Outcome.CANCELLED
        if status == "expired" and not (ticket.kind == "market" and self._may_try_again(ticket)):
            return Outcome.EXPIRED
        return None

    def _may_try_again(self, ticket: Order) -> bool:
        self._setbacks[ticket] += 1
        return self._setbacks[ticket] < _MOST_SETBACKS

    def _reject(self, ticket: Order, reason: str) -> None:
        self._setbacks.pop(ticket, None)
        self._journal.tell("rejected", f"An order for {ticket.symbol} failed. {reason}")
        ticket.close(Outcome.REJECTED)
        self._desk.update(ticket)

    def _put_off(self, send: ChildOrder) -> None:
        now = self._now()
        send.next_look = now + min(max((now - send.time) / 2, _SOONEST_LOOK), _LATEST_LOOK)
        if send.cancel_asked:
            send.next_look = min(send.next_look, now + 1.0)
        elif send.state == "live" and not send.misses and send.ticket.kind != "market":
            opens = self._desk.stream.hours.next_open(now)
            send.next_look = max(send.next_look, min(opens, now + _LOOK_WHILE_CLOSED))

    def _save(self, send: ChildOrder, state: State) -> None:
        send.state = state
        send.save(self._journal)
        if state not in ("unknown", "live"):
            del self.in_flight[send.ticket]
