"""A Backtrader broker whose fills are those of the training environment."""

from collections import defaultdict, deque
from typing import Any

import backtrader as bt
import numpy as np

from ..engine import decision
from ..engine.calendars import DAY
from ..engine.day_numbers import to_seconds
from ..engine.decision import Outcome, Quotes
from ..engine.errors import SettingsError
from ..engine.settings import Account, Costs
from ..engine.setup import account_rules
from ..engine.tape import order_rules
from .feeds import ArrayFeed
from .orders import Buy, Sell, market_order

_BEFORE, _NOW = 0, 1  # the two rows of the broker's quotes


class SimulatedBroker(bt.BrokerBase):
    """Fills market orders in the next bar of their feed, sells first, at the given costs.

    What the volume limit or a gap holds back stays open until it fills or is cancelled. A buy cut
    to the cash there is ends as `Margin`. `order.info["outcome"]` holds the latest `Outcome`.
    """

    cerebro: bt.Cerebro

    def __init__(self, costs: Costs | None = None, account: Account | None = None) -> None:
        super().__init__()
        self.costs, self.account = costs or Costs(), account or Account()
        self._open_account([])

    def start(self) -> None:
        super().start()
        self._open_account(self.cerebro.datas)

    def _open_account(self, feeds: list[Any]) -> None:
        self._feeds = sorted(feeds, key=lambda feed: feed._name)
        self._columns = {feed: column for column, feed in enumerate(self._feeds)}
        self._lines = [(feed.lines.datetime, feed.lines.close) for feed in self._feeds]
        self._rules = account_rules(self.account, self.costs)
        self._ledger = decision.new_accounts(1, len(feeds), self.account.cash, _NOW)
        self._stamps = np.full(len(feeds), np.nan)
        shape = (2, len(feeds))
        self._quotes = Quotes(
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(shape),
            np.ones(shape),
            np.zeros(shape),
            np.zeros(2),
            *order_rules(self.account, [feed._name for feed in self._feeds]),
            np.array([getattr(feed, "reinvests", False) for feed in self._feeds], dtype=bool),
        )
        self._open: list[Any] = []
        self._notifications: deque[Any] = deque()
        self.positions: dict[Any, bt.Position] = defaultdict(bt.Position)
        self.startingcash = self.account.cash

    def setcash(self, cash: float) -> None:
        self.account = self.account.changed(cash=float(cash))
        self._open_account([])

    set_cash = setcash

    def setcommission(self, *args: Any, **kwargs: Any) -> None:
        raise SettingsError("SimulatedBroker takes its commission from Costs(commission=...).")

    def getcash(self) -> float:
        return self._ledger.cash.item()

    get_cash = getcash

    def getvalue(self, datas: Any = None) -> float:
        if datas is None:
            return self._ledger.equity.item()
        return sum(self.positions[feed].size * feed.close[0] for feed in datas if len(feed))

    get_value = getvalue

    def getposition(self, data: Any) -> bt.Position:
        return self.positions[data]

    def get_notification(self) -> Any:
        return self._notifications.popleft() if self._notifications else None

    def buy(self, owner: Any, data: Any, size: float, *args: Any, **kwargs: Any) -> Any:
        return self.submit(market_order(Buy, owner, data, size, *args, **kwargs))

    def sell(self, owner: Any, data: Any, size: float, *args: Any, **kwargs: Any) -> Any:
        return self.submit(market_order(Sell, owner, data, size, *args, **kwargs))

    def submit(self, order: Any) -> Any:
        column, quotes = self._columns[order.data], self._quotes
        order.addcomminfo(self.getcommissioninfo(order.data))
        order.submit(self)
        quantity, outcome = decision.admit(
            float(order.size),
            self._ledger.holdings[0, column],
            quotes.close[_NOW, column],
            quotes.lot_size[column] / _shares_per_unit(order.data),
            quotes.min_notional[column],
            quotes.reinvests[column],
        )
        order.size = order.created.size = order.executed.remsize = quantity
        if outcome == Outcome.OPEN:
            order.accept(self)
            self._open.append(order)
        else:
            order.reject(self)
        self._notify(order, Outcome(outcome))
        return order

    def cancel(self, order: Any) -> None:
        if order is not None and order in self._open:
            order = self._open.pop(self._open.index(order))
            order.cancel()
            self._notify(order, order.info["outcome"])

    def next(self) -> None:
        """Book one bar, in the order that `decision.next_bar` does."""
        arrived = self._read_feeds()
        if arrived is None:
            return
        ledger, quotes, rules = self._ledger, self._quotes, self._rules
        decision.charge_borrow(ledger, quotes, rules)
        # The kernel takes one order a symbol, so further ones go in further rounds.
        queue = sorted(self._open, key=lambda order: order.isbuy())
        self._open = []
        while queue:
            batch: dict[int, Any] = {}
            later = []
            for order in queue:
                column = self._columns[order.data]
                if batch.setdefault(column, order) is not order:
                    later.append(order)
            if any(order.issell() for order in later):
                later += [batch.pop(c) for c, order in list(batch.items()) if order.isbuy()]
            self._fill(batch, arrived)
            queue = later
        decision.settle(ledger, quotes, rules)
        for column in np.flatnonzero(quotes.idle_days[_NOW] > rules.settle_after_days):
            self.positions[self._feeds[column]].fix(0.0, 0.0)
        decision.mark(ledger, quotes)

    def _read_feeds(self) -> np.ndarray | None:
        """Bring the quotes up to date, and say which feeds have a new bar; None if none has."""
        stamps, closes = np.array(
            [(stamp[0], close[0]) if len(stamp) else (np.nan, 0.0) for stamp, close in self._lines]
        ).T
        arrived = (stamps != self._stamps) & ~np.isnan(stamps + closes)
        if not arrived.any():
            return None
        quotes, self._stamps = self._quotes, np.where(arrived, stamps, self._stamps)
        quotes.close[_BEFORE], quotes.days[_BEFORE] = quotes.close[_NOW], quotes.days[_NOW]
        np.copyto(quotes.close[_NOW], closes, where=arrived)
        # Whole seconds, so that idle times and borrow fees match the other drivers' exactly.
        days = to_seconds(self._stamps) / DAY
        quotes.days[_NOW] = np.fmax.reduce(days)
        quotes.idle_days[_NOW] = quotes.days[_NOW] - days
        quotes.fill_price[_NOW] = np.nan
        return arrived

    def _fill(self, batch: dict[int, Any], arrived: np.ndarray) -> None:
        ledger, quotes = self._ledger, self._quotes
        ledger.outcome[:] = Outcome.NONE
        for column, order in batch.items():
            ledger.orders[0, column], ledger.outcome[0, column] = (
                order.executed.remsize,
                Outcome.OPEN,
            )
            if arrived[column] and np.isnan(quotes.fill_price[_NOW, column]):
                lines = order.data.lines
                price, volume = lines.open[0], lines.volume[0]
                quotes.fill_price[_NOW, column] = price if price > 0 else lines.close[0]
                quotes.volume[_NOW, column] = volume if volume > 0 else 0.0
                quotes.shares_per_unit[_NOW, column] = _shares_per_unit(order.data)
        decision.fill(ledger, quotes, self._rules)
        for column, order in batch.items():
            outcome = Outcome(ledger.outcome[0, column])
            if quantity := ledger.filled.item(column):
                self._execute(order, quantity, ledger.price.item(column), ledger.fee.item(column))
                if limit := self.costs.volume_limit:  # Later rounds share the same bar.
                    left = quotes.volume[_NOW, column] - abs(quantity) / limit
                    quotes.volume[_NOW, column] = max(left, 0.0)
            if outcome in (Outcome.NO_BAR, Outcome.VOLUME_LIMIT):
                self._open.append(order)
            elif outcome != Outcome.FILLED:
                order.margin()
            if quantity or outcome != order.info["outcome"]:
                self._notify(order, outcome)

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

    def _notify(self, order: Any, outcome: Outcome) -> None:
        order.info["outcome"] = outcome
        self._notifications.append(order.clone())


def _shares_per_unit(feed: Any) -> float:
    return feed.lines.shares_per_unit[0] if isinstance(feed, ArrayFeed) else 1.0
