"""Backtrader's side of a broker: orders in, positions and notifications out."""

from collections import defaultdict, deque
from typing import Any

import backtrader as bt

from ..engine.decision import Outcome
from ..engine.decision.sizing import ROUND_OFF
from ..engine.errors import SettingsError
from .backtrader_orders import Buy, Sell, new_order, ticket_of
from .orders import Fill, Order

_ENDINGS = {
    Outcome.FILLED: bt.Order.Completed,
    Outcome.SHORT_OF_CASH: bt.Order.Margin,
    Outcome.NOT_HELD: bt.Order.Margin,
    Outcome.EXPIRED: bt.Order.Expired,
    Outcome.LATE: bt.Order.Expired,
    Outcome.REJECTED: bt.Order.Rejected,
    Outcome.BELOW_LOT_SIZE: bt.Order.Rejected,
    Outcome.BELOW_MIN_NOTIONAL: bt.Order.Rejected,
}


class Broker(bt.BrokerBase):
    """Takes market, limit and stop orders. `order.info["outcome"]` holds the latest `Outcome`.

    A subclass places and withdraws tickets, and calls `_report` with what becomes of them.
    """

    cerebro: bt.Cerebro

    def __init__(self) -> None:
        super().__init__()
        self._forget()

    def _forget(self) -> None:
        self.positions: dict[Any, bt.Position] = defaultdict(bt.Position)
        self._open: dict[Order, Any] = {}
        self._notifications: deque[Any] = deque()

    def _symbol(self, feed: Any) -> str:
        return feed._name

    def _place(self, ticket: Order, feed: Any) -> None:
        raise NotImplementedError

    def _withdraw(self, ticket: Order) -> None:
        raise NotImplementedError

    def _equity(self) -> float:
        raise NotImplementedError

    def setcommission(self, *args: Any, **kwargs: Any) -> None:
        raise SettingsError(f"{type(self).__name__} takes its commission from its costs.")

    def getvalue(self, datas: Any = None) -> float:
        if datas is None:
            return self._equity()
        return sum(self.positions[feed].size * feed.close[0] for feed in datas if len(feed))

    get_value = getvalue

    def get_cash(self) -> float:
        return self.getcash()

    def getposition(self, data: Any) -> bt.Position:
        return self.positions[data]

    def get_orders_open(self, safe: bool = False) -> list[Any]:
        return [order.clone() if safe else order for order in self._open.values()]

    def get_notification(self) -> Any:
        return self._notifications.popleft() if self._notifications else None

    def buy(self, owner: Any, data: Any, size: float, *args: Any, **kwargs: Any) -> Any:
        return self.submit(new_order(Buy, owner, data, size, *args, **kwargs))

    def sell(self, owner: Any, data: Any, size: float, *args: Any, **kwargs: Any) -> Any:
        return self.submit(new_order(Sell, owner, data, size, *args, **kwargs))

    def submit(self, order: Any) -> Any:
        ticket = ticket_of(order, self._symbol(order.data))
        self._place(ticket, order.data)
        self._track(ticket, order)
        self._report(ticket, None)
        return order

    def cancel(self, order: Any) -> None:
        if order is not None and order.ticket in self._open:
            order.ticket.withdrawn = True
            self._withdraw(order.ticket)

    def _close_account(self, adds_orders: bool = True) -> None:
        """For a ruined account, whatever its strategy wants: leave only orders that close holdings.

        With `adds_orders`, also order the closing of whatever those leave open.
        """
        left = {feed: position.size for feed, position in self.positions.items()}
        for ticket, order in list(self._open.items()):
            size = left.get(order.data, 0.0)
            closes = ticket.remaining * size < 0 and ticket.kind == "market"
            if closes and abs(ticket.remaining) <= abs(size) * (1 + ROUND_OFF):
                left[order.data] += ticket.remaining
            else:
                self.cancel(order)
        for feed, size in left.items() if adds_orders else ():
            if abs(size) > ROUND_OFF * abs(self.positions[feed].size):
                (self.sell if size > 0 else self.buy)(None, feed, abs(size))

    def _track(self, ticket: Order, order: Any) -> None:
        order.ticket, self._open[ticket] = ticket, order
        order.size = order.created.size = order.executed.remsize = ticket.remaining
        order.addcomminfo(self.getcommissioninfo(order.data))
        order.accept(self)

    def _report(self, ticket: Order, fill: Fill | None) -> None:
        order = self._open[ticket]
        if fill:
            self._execute(order, *fill)
            order.status = bt.Order.Partial
        if not ticket.is_open:
            order.status = _ENDINGS.get(ticket.outcome, bt.Order.Canceled)
            if ticket.outcome == Outcome.FILLED:
                order.executed.remsize = 0.0  # A fee in the asset is not still to come.
            del self._open[ticket]
        order.info["outcome"] = ticket.outcome
        self._notifications.append(order.clone())

    def _execute(self, order: Any, quantity: float, price: float, fee: float) -> None:
        position = self.positions[order.data]
        entry = position.price
        size, average, opened, closed = position.update(quantity, price)
        closing_fee = fee * closed / quantity
        order.execute(
            order.data.lines.datetime[0],
            quantity,
            price,
            closed,
            -closed * entry,
            closing_fee,
            opened,
            opened * price,
            fee - closing_fee,
            None,
            -closed * (price - entry),
            size,
            average,
        )
