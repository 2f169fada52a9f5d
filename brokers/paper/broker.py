"""A Backtrader broker over a session's loop: orders go down to it, and events come back."""

from collections.abc import Mapping
from typing import Any

from ...engine.decision import Outcome
from ...engine.errors import SessionError, SettingsError
from ..backtrader_orders import KINDS, Buy, Sell
from ..base import Broker
from ..orders import Order
from .execution.events import AccountEvent, HoldingUpdate, OrderUpdate
from .feed import PaperFeed
from .session_loop import SessionLoop

_KEPT = 100  # notifications and trades; Backtrader would keep them all for ever


class PaperBroker(Broker):
    """The same on every venue. Holdings and open orders outlive a restart.

    A market order lasts for its symbol's next bar. An order on a warm-up bar is rejected.
    An account below its maintenance margin is liquidated, and a ruined one is closed for good.

    closes_leavers: it closes holdings outside the universe, for a strategy that does not.
    """

    def __init__(
        self, loop: SessionLoop, feeds: Mapping[str, PaperFeed], closes_leavers: bool
    ) -> None:
        super().__init__()
        self.feeds, self._loop, self._ledger = feeds, loop, loop.ledger
        self._restored, self._closes_leavers = False, closes_leavers
        self._closed_on: int | None = None
        self.startingcash = loop.manager.settings.account.cash

    def start(self) -> None:
        super().start()
        self._restored = False
        for symbol, size in self._ledger.holdings.items():
            self._open_position(self.feeds[symbol], size, self._ledger.entries[symbol])

    def stop(self) -> None:
        self._liquidate_if_due()
        self._loop.stop()

    @property
    def has_notifications(self) -> bool:
        return bool(self._notifications)

    def before_waiting(self) -> None:
        """The strategy has had its turn, and its orders have yet to be committed."""
        if not self._restored and not self._loop.stream.has_warm_up:
            self._restore_orders()
        self._liquidate_if_due()

    def next(self) -> None:
        self.apply(self._loop.apply_bar())
        for strategy in self.cerebro.runningstrats:
            del strategy._orders[:-_KEPT]
            for by_id in strategy._trades.values():
                for trades in by_id.values():
                    del trades[:-_KEPT]

    def apply(self, events: list[AccountEvent]) -> None:
        """Bring Backtrader's orders, positions and trades up to date."""
        for event in events:
            if isinstance(event, OrderUpdate):
                self._update_order(event)
            else:
                self._update_holding(event)

    def setcash(self, cash: float) -> None:
        raise SettingsError("A session's cash is its budget, which is set when it is created.")

    set_cash = setcash

    def getcash(self) -> float:
        return self._ledger.cash_balance(self._loop.manager.settings.account)

    def is_member(self, data: PaperFeed) -> bool:
        """Whether the feed's symbol is in the universe on the latest bar. With none, all are."""
        membership, stream = self._loop.manager.membership, self._loop.stream
        if membership is None:
            return True
        return stream.row >= 0 and membership.bars.in_universe.item(stream.row, data.column)

    def _equity(self) -> float:
        return self._ledger.equity

    def _symbol(self, feed: Any) -> str:
        if self.feeds.get(feed._name) is not feed:
            raise SessionError(
                f"'{feed._name}' is not a feed of this session, so it cannot be traded."
            )
        return feed._name

    def _place(self, order: Order, feed: Any) -> None:
        if self._loop.stream.warming_up:
            order.close(Outcome.REJECTED)
        else:
            self._loop.place(order)

    def _withdraw(self, order: Order) -> None:
        if not self._loop.stream.warming_up:
            self.apply(self._loop.withdraw(order))

    def _liquidate_if_due(self) -> None:
        """Try each holding once a bar. Otherwise each refusal would start a round and a new try."""
        if self._loop.stream.warming_up:
            return
        is_first_try, self._closed_on = self._closed_on != self._ledger.stamp, self._ledger.stamp
        if self._ledger.ruined or self._loop.manager.has_margin_call:
            self._close_account(adds_orders=is_first_try)
        elif self._closes_leavers and is_first_try:
            for symbol in sorted(self._ledger.holdings):
                if not self.is_member(feed := self.feeds[symbol]):
                    self._close_holding(feed)

    def _close_holding(self, feed: PaperFeed) -> None:
        """One market order takes the place of the strategy's own."""
        size = self.positions[feed].size
        orders = [order for order, bt_order in self._open.items() if bt_order.data is feed]
        if [(order.kind, order.remaining) for order in orders] == [("market", -size)]:
            return
        for order in orders:
            self.cancel(self._open[order])
        (self.sell if size > 0 else self.buy)(None, feed, abs(size))

    def _update_order(self, update: OrderUpdate) -> None:
        self._report(update.order, update.fill, update.outcome, update.is_open)
        if update.fill:  # The ledger drops round-off, so its size is the right one.
            self.positions[self.feeds[update.order.symbol]].size = update.held

    def _update_holding(self, update: HoldingUpdate) -> None:
        feed = self.feeds[update.symbol]
        before = self.positions[feed].size
        self.positions[feed].fix(update.held, update.entry_price)
        for strategy in self.cerebro.runningstrats:
            for trades in strategy._trades[feed].values():
                if trades and (trade := trades[-1]).isopen:
                    trade.size = trade.size * update.held / before if before else update.held
                    trade.price = update.entry_price
        for order, remaining in update.remaining.items():
            self._open[order].executed.remsize = remaining

    def _open_position(self, feed: PaperFeed, size: float, price: float) -> None:
        """Through a silent order, so that Backtrader's trades know where the holding began."""
        side: Any = Buy if size > 0 else Sell
        bt_order = side(owner=None, data=feed, size=abs(size), price=price, simulated=True)
        bt_order.addcomminfo(self.getcommissioninfo(feed))
        self.positions[feed].update(size, price)
        bt_order.execute(0.0, size, price, 0, 0, 0, size, size * price, 0, None, 0, size, price)
        self._notifications.append(bt_order.clone())

    def _restore_orders(self) -> None:
        exectypes = {kind: exectype for exectype, kind in KINDS.items()}
        for order in self._loop.manager.orders:
            side: Any = Buy if order.remaining > 0 else Sell
            bt_order = side(
                owner=None,
                data=self.feeds[order.symbol],
                size=abs(order.remaining),
                price=order.price,
                exectype=exectypes[order.kind],
            )
            self._accept(order, bt_order)
        self._restored = True
