"""Sending each child order exactly once, and following it until the venue says it has ended."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from ....engine.decision import Outcome
from ...network.errors import Refused, Unavailable
from ...orders import Fill, Order
from ...venues.contract import Instrument, Report, Request, Venue
from ..records.journal import Journal
from ..records.order_log import ChildOrder, State
from ..streams.stream import Stream

# A request counts as lost only after all of this, and with the holding unchanged.
# By then Binance would refuse it for its age, and Alpaca refuses a second use of its id.
_MISSES, _LOST_AFTER = 3, 30.0
_SOONEST_POLL, _LATEST_POLL, _POLL_WHILE_CLOSED = 0.2, 30.0, 3600.0
_MOST_FAILURES = 5  # of one order's children


class Execution(NamedTuple):
    """An order has filled further or has ended, and the ledger has yet to show it.

    estimated_fee: a fee in the asset that the venue may not have taken.
    paid_in: the third asset, if any, that the fill's fee was paid in, and how much of it.
    """

    child: ChildOrder
    fill: Fill | None = None
    estimated_fee: float = 0.0
    paid_in: tuple[str, float] | None = None


class Missing(NamedTuple):
    """The venue has not found a child order for so long that it may be given up."""

    child: ChildOrder


class OrderRouter:
    """It keeps the orders and their children up to date, and knows nothing of the ledger."""

    def __init__(
        self,
        journal: Journal,
        stream: Stream,
        venue: Venue,
        instruments: Mapping[str, Instrument],
        open_orders: list[Order],
    ) -> None:
        self._journal, self._stream, self._now = journal, stream, stream.now
        self._venue, self._instruments = venue, instruments
        self._failures: Counter[Order] = Counter()
        self.in_flight = journal.orders.children_in_flight(open_orders)
        self.was_short_of_funds = False

    @property
    def in_doubt(self) -> bool:
        return any(child.state == "unknown" for child in self.in_flight.values())

    @property
    def next_poll(self) -> float:
        return min((child.next_poll for child in self.in_flight.values()), default=math.inf)

    def poll_soon(self) -> None:
        for child in self.in_flight.values():
            child.next_poll = min(child.next_poll, self._now() + _SOONEST_POLL)

    def new_child(self, order: Order, quantity: float) -> ChildOrder:
        """Write a child order to the journal, which must be committed before `send`."""
        # The id is the same after a restart, and within Binance's 36 characters.
        journal = self._journal
        client_id = f"{journal.fact('id')}-{order.id}-{journal.orders.children_sent(order)}"
        child = self.in_flight[order] = ChildOrder(order, client_id, quantity, self._now())
        journal.orders.update(order)
        self._save(child, "unknown")
        return child

    def send(self, child: ChildOrder) -> Execution | None:
        order = child.parent
        request = Request(child.client_id, child.quantity, order.kind, order.price)
        try:
            report = self._venue.submit(self._instrument(child), request)
        except Refused as refusal:
            self._save(child, "refused")
            if not (refusal.lacks_funds and self._may_try_again(order)):
                return self._reject(child, str(refusal))
            if child.quantity > 0:
                self.was_short_of_funds = True
            else:  # The venue may have rounded a fee the other way.
                order.remaining += self._instrument(child).lot
            return None
        except Unavailable as failure:
            if failure.unsent:
                self._save(child, "void")
                raise
            self._schedule_poll(child)
            return None
        return self._read_report(child, report)

    def follow(self, child: ChildOrder, ends: bool) -> Execution | Missing | None:
        """Look it up if it is time to. Cancel it if its order was withdrawn, or `ends`."""
        if (ends or child.parent.withdrawn) and child.state == "live" and not child.cancel_asked:
            self._venue.cancel(self._instrument(child), child.report.venue_id)
            child.cancel_asked, child.next_poll = True, 0.0
        if self._now() < child.next_poll:
            return None
        if report := self._venue.find(self._instrument(child), child.client_id):
            return self._read_report(child, report)
        child.misses += 1
        self._schedule_poll(child)
        if child.misses >= _MISSES and self._now() - child.time >= _LOST_AFTER:
            return Missing(child)
        return None

    def find_or_end(self, child: ChildOrder) -> Execution | None:
        """Look it up once, and end its order if the venue does not know it."""
        if report := self._venue.find(self._instrument(child), child.client_id):
            return self._read_report(child, report)
        child.state = "live"  # Whether or not it arrived, it must not go again.
        return self.give_up(child)

    def give_up(self, child: ChildOrder) -> Execution | None:
        """One that never arrived may be sent again. One that the venue has forgotten may not."""
        if child.state == "unknown":
            self._save(child, "void")
            return None
        self._save(child, "done")
        return self._reject(child, f"{self._venue.title} no longer knows it.")

    def _read_report(self, child: ChildOrder, report: Report) -> Execution | None:
        order, execution = child.parent, Execution(child)
        if report.filled < child.report.filled:  # a reply from a server that lags
            self._schedule_poll(child)
            return None
        if report.filled > child.report.filled:
            execution = self._new_fill(child, report)
        child.report, child.misses = report, 0
        self._save(child, "done" if report.final else "live")
        self._schedule_poll(child)
        if report.status == "rejected":
            self._journal.log_event(
                "rejected", f"{self._venue.title} rejected an order for {order.symbol}."
            )
        if report.final and (outcome := self._final_outcome(child)):
            self._failures.pop(order, None)
            order.close(outcome)
        return execution if execution.fill or not order.is_open else None

    def _new_fill(self, child: ChildOrder, report: Report) -> Execution:
        """A report holds totals, so the fill is what it adds to the report before."""
        before = child.report
        filled, asset_fee = report.filled - before.filled, report.asset_fee - before.asset_fee
        price, traded = (report.cost - before.cost) / filled, math.copysign(filled, child.quantity)
        child.parent.remaining -= traded
        fill = Fill(traded - asset_fee, price, report.fee - before.fee + asset_fee * price)
        paid_in = report.paid_in
        if paid_in and before.paid_in:
            paid_in = paid_in[0], paid_in[1] - before.paid_in[1]
        estimated_fee = asset_fee if self._venue.estimates_asset_fees else 0.0
        return Execution(child, fill, estimated_fee, paid_in)

    def _final_outcome(self, child: ChildOrder) -> Outcome | None:
        """How the order ends now that this child has ended; None if more is to be sent."""
        order, status = child.parent, child.report.status
        under_a_lot = self._instrument(child).lot * (1 - 1e-6) + 1e-12 * abs(child.quantity)
        if abs(order.remaining) < under_a_lot:
            return Outcome.FILLED if order.outcome == Outcome.OPEN else order.outcome
        if status == "rejected":
            return Outcome.REJECTED
        if status == "cancelled":
            ran_out = child.cancel_asked and not order.withdrawn
            return Outcome.EXPIRED if ran_out else Outcome.CANCELLED
        if status == "expired" and not (order.kind == "market" and self._may_try_again(order)):
            return Outcome.EXPIRED
        return None

    def _may_try_again(self, order: Order) -> bool:
        self._failures[order] += 1
        return self._failures[order] < _MOST_FAILURES

    def _reject(self, child: ChildOrder, reason: str) -> Execution:
        order = child.parent
        self._failures.pop(order, None)
        self._journal.log_event("rejected", f"An order for {order.symbol} failed. {reason}")
        order.close(Outcome.REJECTED)
        return Execution(child)

    def _schedule_poll(self, child: ChildOrder) -> None:
        now = self._now()
        child.next_poll = now + min(max((now - child.time) / 2, _SOONEST_POLL), _LATEST_POLL)
        if child.cancel_asked:
            child.next_poll = min(child.next_poll, now + 1.0)
        elif child.state == "live" and not child.misses and child.parent.kind != "market":
            opens = self._stream.hours.next_open(now)
            child.next_poll = max(child.next_poll, min(opens, now + _POLL_WHILE_CLOSED))

    def _instrument(self, child: ChildOrder) -> Instrument:
        return self._instruments[child.parent.symbol]

    def _save(self, child: ChildOrder, state: State) -> None:
        child.state = state
        self._journal.orders.save_child(child)
        if state not in ("unknown", "live"):
            del self.in_flight[child.parent]
