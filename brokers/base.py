"""Backtrader's side of a broker: orders in, positions and notifications out.

Here and in the subclasses, `order` is barstep's `Order`, and `bt_order` is Backtrader's.
"""

from collections import defaultdict, deque
from typing import Any

import backtrader as bt

from ..engine.decision import Outcome
from ..engine.decision.sizing import ROUND_OFF
from ..engine.errors import SettingsError
from .backtrader_orders import Buy, Sell, from_backtrader, new_order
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
    """Takes market, limit and stop orders.

    An order's `info["outcome"]` is its latest `Outcome`. A subclass places and withdraws orders,
    and calls `_report` with what becomes of them.
    """

    cerebro: bt.Cerebro

    def __init__(self) -> None:
        super().__init__()
        self._reset()

    def _reset(self) -> None:
        self.positions: dict[Any, bt.Position] = defaultdict(bt.Position)
        self._open: dict[Order, Any] = {}
        self._notifications: deque[Any] = deque()

    def _symbol(self, feed: Any) -> str:
        return feed._name

    def _place(self, order: Order, feed: Any) -> None:
        raise NotImplementedError

    def _withdraw(self, order: Order) -> None:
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
        return [bt_order.clone() if safe else bt_order for bt_order in self._open.values()]

    def get_notification(self) -> Any:
        return self._notifications.popleft() if self._notifications else None

    def buy(self, owner: Any, data: Any, size: float, *args: Any, **kwargs: Any) -> Any:
        return self.submit(new_order(Buy, owner, data, size, *args, **kwargs))

    def sell(self, owner: Any, data: Any, size: float, *args: Any, **kwargs: Any) -> Any:
        return self.submit(new_order(Sell, owner, data, size, *args, **kwargs))

    def submit(self, order: Any) -> Any:
        """Here and in `cancel`, `order` is Backtrader's, because its API names the parameter."""
        barstep_order = from_backtrader(order, self._symbol(order.data))
        self._place(barstep_order, order.data)
        self._accept(barstep_order, order)
        return order

    def cancel(self, order: Any) -> None:
        if order is not None and order.barstep_order in self._open:
            order.barstep_order.withdrawn = True
            self._withdraw(order.barstep_order)

    def _close_account(self, adds_orders: bool = True) -> None:
        """For a liquidation, whatever the strategy wants: leave only orders that close holdings.

        With `adds_orders`, also order the closing of whatever those leave open.
        """
        left = {feed: position.size for feed, position in self.positions.items()}
        for order, bt_order in list(self._open.items()):
            size = left.get(bt_order.data, 0.0)
            closes = order.remaining * size < 0 and order.kind == "market"
            if closes and abs(order.remaining) <= abs(size) * (1 + ROUND_OFF):
                left[bt_order.data] += order.remaining
            else:
                self.cancel(bt_order)
        if not adds_orders:
            return
        for feed, size in left.items():
            if abs(size) > ROUND_OFF * abs(self.positions[feed].size):
                (self.sell if size > 0 else self.buy)(None, feed, abs(size))

    def _accept(self, order: Order, bt_order: Any) -> None:
        bt_order.barstep_order, self._open[order] = order, bt_order
        bt_order.size = bt_order.created.size = bt_order.executed.remsize = order.remaining
        bt_order.addcomminfo(self.getcommissioninfo(bt_order.data))
        bt_order.accept(self)
        self._report(order, None, order.outcome, order.is_open)

    def _report(self, order: Order, fill: Fill | None, outcome: Outcome, is_open: bool) -> None:
        """Notify the strategy. `outcome` and `is_open` are the order's at the time of `fill`."""
        bt_order = self._open[order]
        if fill:
            self._execute(bt_order, *fill)
            bt_order.status = bt.Order.Partial
        if not is_open:
            bt_order.status = _ENDINGS.get(outcome, bt.Order.Canceled)
            if outcome == Outcome.FILLED:
                bt_order.executed.remsize = 0.0  # A fee in the asset is not still to come.
            del self._open[order]
        bt_order.info["outcome"] = outcome
        self._notifications.append(bt_order.clone())

    def _execute(self, bt_order: Any, quantity: float, price: float, fee: float) -> None:
        position = self.positions[bt_order.data]
        entry = position.price
        size, average, opened, closed = position.update(quantity, price)
        closing_fee = fee * closed / quantity
        bt_order.execute(
            bt_order.data.lines.datetime[0],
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
