"""Orders at a real venue: what to send next, and when the ledger can be trusted."""

import math
from collections.abc import Mapping

from ....engine.decision import Outcome, admit
from ....engine.decision.sizing import ROUND_OFF, closing_part
from ....engine.errors import SessionError
from ...orders import Order
from ...simulated.matching import fit_buys
from ...venues.contract import Instrument, Venue
from ..records.journal import Journal
from ..records.ledger import Ledger
from ..settings import SessionSettings
from ..streams.stream import Close, Stream
from .order_manager import OrderManager
from .reconcile import CASH, Reconciler, split_key
from .router import Execution, Missing, OrderRouter

# All in seconds.
_RECONCILE_EVERY = 300.0
_HALT_AFTER, _HALT_AFTER_IN_FLIGHT = 10.0, 600.0  # of a difference from the venue's account
_WAIT_FOR_A_SALE = 120.0
_SOON = 1.0


class Halted(SessionError):
    """The venue's account differs from the ledger, and nothing explains it."""


class VenueOrderManager(OrderManager):
    """The router and the reconciler talk to the venue, and this applies what they return."""

    def __init__(
        self,
        settings: SessionSettings,
        journal: Journal,
        ledger: Ledger,
        stream: Stream,
        venue: Venue,
        instruments: Mapping[str, Instrument],
    ) -> None:
        super().__init__(settings, journal, ledger, stream, [False] * len(stream.symbols))
        self._venue, self.instruments = venue, instruments
        self._reconciler = Reconciler(ledger, stream, venue, instruments, settings.account.cash)
        self._router = OrderRouter(journal, stream, venue, instruments, self.orders)
        self._agreed_at = self._next_check = -math.inf
        self._differs_since: float | None = None
        self._prices: dict[Order, float] = {}  # that buys were sized at

    def record_earlier_holdings(self, adopt: bool) -> None:
        """What the account already holds of a new symbol is adopted, or else is never sold."""
        for symbol, size in self._reconciler.earlier_holdings().items():
            self.ledger.met[symbol] = self.stream.stamp
            self.ledger.outside[symbol] = 0.0 if adopt else size
            if adopt and size:
                self._adjust("adopted", symbol, size, 0.0)

    def accept(self) -> None:
        """Record what the venue still knows of our orders, end the rest, and take its balances.

        What is missing counts as sold. What is extra is not the session's.
        """
        for child in list(self._router.in_flight.values()):
            self._apply(self._router.find_or_end(child))
        ledger = self.ledger
        cash, gaps = self._reconciler.cash_and_gaps()
        for symbol, gap in gaps.items():
            held = ledger.held(symbol)
            lost = math.copysign(min(abs(gap), abs(held)), gap) if gap * held < 0 else 0.0
            ledger.outside[symbol] += gap - lost
            self._adjust("accepted", symbol, lost, -lost * ledger.marks.get(symbol, 0.0))
        if cash < ledger.cash:
            self._adjust("accepted", "", 0.0, cash - ledger.cash)

    def withdraw(self, order: Order) -> None:
        if order in self._router.in_flight:
            self._update(order)  # It stays open until the venue has said how much was filled.
        else:
            super().withdraw(order)

    @property
    def is_settled(self) -> bool:
        closed_at = self.stream.now() + self.stream.until_close()
        busy = self._router.in_doubt or any(order.kind == "market" for order in self.orders)
        return not busy and self._agreed_at >= closed_at

    def apply_bar(self, close: Close) -> None:
        self._apply_splits(close.stamp)
        super().apply_bar(close)

    def work(self, bar_is_over: bool) -> float:
        """Follow the orders that are out, reconcile if that is due, and then send the others."""
        router, now, upcoming = self._router, self.stream.now(), self.stream.upcoming
        for order in list(self.orders):
            ends = order.outlived_by(upcoming) or (bar_is_over and order.kind == "market")
            if order in router.in_flight:
                self._follow(order, ends or self._rests_outside_universe(order))
            if order.is_open and order not in router.in_flight:
                self._drop_if_past(order, ends)
        if not router.in_flight and self._apply_splits(upcoming):
            self._agreed_at = -math.inf
        fresh_from = now - _RECONCILE_EVERY
        if bar_is_over:
            fresh_from = max(fresh_from, now + self.stream.until_close())
        if self._agreed_at < fresh_from and not self._reconcile():
            return min(self._next_check, router.next_poll) - now
        if self._apply_splits(upcoming):
            self._agreed_at = -math.inf
            return 0.0
        wait = self._send_orders()
        now = self.stream.now()
        routine = self.stream.hours.next_open(self._agreed_at + _RECONCILE_EVERY + _SOON)
        return min(wait, router.next_poll - now, routine - now)

    def _follow(self, order: Order, ends: bool) -> None:
        result = self._router.follow(self._router.in_flight[order], ends)
        if not isinstance(result, Missing):
            self._apply(result)
        elif order.symbol not in self._differences():  # Otherwise it may have filled unseen.
            self._apply(self._router.give_up(result.child))

    def _apply(self, execution: Execution | None) -> None:
        if execution is None:
            return
        order, slack = execution.child.parent, self.ledger.slack
        if execution.estimated_fee:
            slack[order.symbol] = slack.get(order.symbol, 0.0) + execution.estimated_fee
        if execution.paid_in:
            self._pay_fee_in(*execution.paid_in)
        self._update(order, execution.fill, execution.child.client_id)

    def _pay_fee_in(self, asset: str, amount: float) -> None:
        """The fill charges the fee to our cash, so coins of ours that paid it count as sold."""
        ledger = self.ledger
        for symbol, instrument in self.instruments.items():
            if instrument.base == asset:
                ours = max(amount - ledger.outside[symbol], 0.0)
                ledger.outside[symbol] -= amount - ours
                if ours:
                    self._adjust("fee", symbol, -ours, ours * ledger.marks[symbol])

    def _apply_splits(self, stamp: int) -> bool:
        """Apply those that are due for the bar at `stamp`. True if there was one."""
        splits = self._reconciler.due_splits(stamp)
        for split in splits:
            new_shares = self.ledger.held(split.symbol) * (split.ratio - 1)
            self._grow(split.symbol, split.ratio)
            self._record_adjustment("split", split.symbol, new_shares, 0.0)
            self.ledger.splits[split_key(split)] = split.ratio
            self.journal.log_event("split", f"{split.symbol} has split {split.ratio:g} for 1.")
        return bool(splits)

    def _drop_if_past(self, order: Order, ends: bool) -> None:
        if order.withdrawn:
            super().withdraw(order)
        elif ends or self._is_late(order):
            begun, rests = self.journal.orders.children_sent(order), order.kind != "market"
            if rests and begun and not ends:
                return  # The second half of a flip, whose price has only now been reached.
            order.close(Outcome.EXPIRED if begun or (rests and ends) else Outcome.LATE)
            self.journal.log_event(
                "late", f"The order for {order.symbol} is skipped: it is too late."
            )
            self._update(order)

    def _differences(self) -> dict[str, str]:
        differences, slack = self._reconciler.compare()
        self.ledger.slack |= slack
        return differences

    def _reconcile(self) -> bool:
        """Whether the accounts agree. Raises if they have differed for too long."""
        if (now := self.stream.now()) < self._next_check:
            return False
        if not (differences := self._differences()):
            self._agreed_at, self._differs_since = now, None
            return True
        if self._differs_since is None:
            self._differs_since = now
            self._router.poll_soon()
        self._next_check = now + min(max((now - self._differs_since) / 2, _SOON / 4), _HALT_AFTER)
        moving = {order.symbol for order in self._router.in_flight}
        explained = moving and differences.keys() <= moving | {CASH}
        if now - self._differs_since > (_HALT_AFTER_IN_FLIGHT if explained else _HALT_AFTER):
            raise Halted(
                f"Trading is halted: {self._venue.title} holds {'; '.join(differences.values())}. "
                "Was the account reset, or traded by hand? Undo that and start the session again, "
                "or start it with --accept to go on from what the venue holds."
            )
        return False

    def _send_orders(self) -> float:
        """Sales go first. Buys wait for the market sales, and are sized to the cash they freed."""
        in_flight, now = self._router.in_flight, self.stream.now()
        if not (unsent := [order for order in self.orders if order not in in_flight]):
            return math.inf
        if (until_open := self.stream.hours.next_open(now) - now) > 0:
            return until_open
        for order in unsent:
            self._limit_to_universe(order)
            if order.is_open and order.remaining < 0:
                self._send_child(order)
        longest_wait = min(_WAIT_FOR_A_SALE, self.settings.allowed_lateness / 3)
        for order in self.orders:
            if order.remaining < 0 and order.kind == "market":
                if order not in in_flight:
                    return 0.0
                if now - in_flight[order].time < longest_wait:
                    return _SOON
        if buys := [order for order in unsent if order.is_open and order.remaining > 0]:
            self._fit_to_cash(buys)
            for order in buys:
                self._send_child(order)
        return 0.0 if len(in_flight) < len(self.orders) else math.inf

    def _fit_to_cash(self, buys: list[Order]) -> None:
        at_market = {o.symbol: self.instruments[o.symbol] for o in buys if o.kind == "market"}
        latest = self._venue.prices(at_market) if at_market else {}
        self._prices = {order: price for order, price in self._prices.items() if order.is_open}
        for order in buys:
            self._prices[order] = order.price or latest.get(order.symbol) or self._price(order)
        costs, cash = self.settings.costs, self.ledger.cash
        for order, child in self._router.in_flight.items():
            if child.quantity > 0:
                cash -= (
                    order.remaining
                    * self._price(order)
                    * (1 + costs.proportional([order.symbol]).item())
                )
        if self._router.was_short_of_funds:
            # The price has run ahead of us, or others have spent from the same account.
            cash = 0.99 * min(cash, self._venue.balances(self.instruments)[0])
            self._router.was_short_of_funds = False
        prices = [self._prices[order] for order in buys]
        fit_buys(buys, prices, self.ledger.holdings, cash, costs, self.settings.account)

    def _price(self, order: Order) -> float:
        return self._prices.get(order) or order.price or self.ledger.marks[order.symbol]

    def _send_child(self, order: Order) -> None:
        """Send as much as one request may hold, or close the order if nothing can be sent."""
        self._limit_to_holding(order)
        quantity, outcome = self._child_quantity(order)
        if outcome == Outcome.OPEN:
            child = self._router.new_child(order, quantity)
            self.commit()  # After a crash from here on, the child is looked up, not sent again.
            self._apply(self._router.send(child))
            return
        if order.outcome == Outcome.OPEN:
            was_sent = self.journal.orders.children_sent(order)
            order.outcome = Outcome.EXPIRED if was_sent else Outcome(outcome)
        order.close(order.outcome)
        self._update(order)

    def _within_universe(self, order: Order) -> float:
        """What may still be traded of an order. Outside the universe it may only close."""
        if not self.membership or order.symbol in self.membership.upcoming():
            return order.remaining
        return closing_part(float(order.remaining), self.ledger.held(order.symbol))

    def _rests_outside_universe(self, order: Order) -> bool:
        return order.kind != "market" and not self._within_universe(order)

    def _limit_to_universe(self, order: Order) -> None:
        if abs(allowed := self._within_universe(order)) < abs(order.remaining) * (1 - ROUND_OFF):
            order.remaining, order.outcome = allowed, Outcome.OUTSIDE_UNIVERSE
            if not allowed:
                order.close(order.outcome)
                self._update(order)

    def _limit_to_holding(self, order: Order) -> None:
        """Where shorting is not possible, sell only what no other order is already selling."""
        symbol = order.symbol
        shortable = self.settings.account.shorting and self.instruments[symbol].shortable
        if order.remaining >= 0 or (shortable and self.ledger.outside[symbol] <= 0):
            return
        being_sold = sum(
            child.unfilled
            for child in self._router.in_flight.values()
            if child.parent.symbol == symbol and child.quantity < 0
        )
        free = max(self.ledger.held(symbol) - being_sold, 0.0)
        if -order.remaining > free * (1 + 1e-9):
            order.remaining, order.outcome = -free, Outcome.NOT_HELD

    def _child_quantity(self, order: Order) -> tuple[float, int]:
        """The next child's quantity in whole lots, and `OPEN` or the reason why there is none."""
        instrument, held = self.instruments[order.symbol], self.ledger.held(order.symbol)
        at_venue, size = held + self.ledger.outside[order.symbol], abs(order.remaining)
        if order.kind == "market":
            size = min(size, instrument.max_quantity)
        if at_venue * order.remaining < 0 and abs(at_venue) >= instrument.lot:
            size = min(size, abs(at_venue))  # No request may cross from long to short.
        price = self._price(order)
        return admit(
            math.copysign(size, order.remaining),
            0.0 if self.settings.costs.fee_in_asset else held,  # Such fees leave an odd part.
            price,
            instrument.lot,
            max(instrument.min_notional, instrument.min_quantity * price),
            False,
        )
