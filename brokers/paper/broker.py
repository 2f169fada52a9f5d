"""A Backtrader broker over a session's desk."""

from typing import Any

import backtrader as bt
import numpy as np

from ...engine.calendars.day_numbers import to_day_numbers
from ...engine.decision import Outcome
from ...engine.errors import SessionError, SettingsError
from ..backtrader_orders import KINDS, Buy, Sell
from ..base import Broker
from ..orders import Fill, Order
from .feed import PaperFeed
from .session_loop import SessionLoop

_REMEMBERED = 100  # notifications and trades; Backtrader would keep them all for ever


class PaperBroker(Broker):
    """The same on every venue. Holdings and open orders outlive a restart.

    A market order lasts for its symbol's next bar. An order on a warm-up bar is rejected.
    A ruined account is closed for good.
    """

    def __init__(self, connection: SessionLoop) -> None:
        super().__init__()
        self.connection, self._book, self._desk = connection, connection.book, connection.desk
        self.feeds = {symbol: PaperFeed(self, symbol) for symbol in connection.stream.symbols}
        self._served: set[PaperFeed] = set(self.feeds.values())
        self._turn: bool | None = None
        self._restored = False
        self._closed_on: int | None = None
        self.startingcash = connection.desk.settings.account.cash

    def attach(self, cerebro: bt.Cerebro) -> None:
        """Become the broker of `cerebro`, and add a feed for each symbol."""
        cerebro.setbroker(self)
        for symbol, feed in self.feeds.items():
            cerebro.adddata(feed, name=symbol)

    def start(self) -> None:
        super().start()
        self.connection.stream.rewind()
        self._desk.listener, self._restored = self, False
        for symbol, size in self._book.holdings.items():
            self._open_position(self.feeds[symbol], size, self._book.entries[symbol])

    def stop(self) -> None:
        self._close_if_ruined()
        self.connection.finish_decision()
        self._desk.commit()

    def turn(self, feed: PaperFeed) -> bool | None:
        """The feeds move in step: the first to ask in a round of Cerebro does the waiting."""
        if feed in self._served:
            self._served.clear()
            if not self._restored and not self.connection.stream.has_warm_up:
                self._restore_orders()
            self._close_if_ruined()
            self._turn = self.connection.advance(lambda: bool(self._notifications))
            if close := self.connection.close:
                self.day_number = float(to_day_numbers(np.array(close.stamp, "datetime64[s]")))
        self._served.add(feed)
        return self._turn

    def next(self) -> None:
        self.connection.book_bar()
        for strategy in self.cerebro.runningstrats:
            del strategy._orders[:-_REMEMBERED]
            for by_id in strategy._trades.values():
                for trades in by_id.values():
                    del trades[:-_REMEMBERED]

    def _close_if_ruined(self) -> None:
        """One try at each holding on a bar: a refusal is news, which would bring on another."""
        if self._book.ruined and not self.connection.stream.warming_up:
            self._close_account(adds_orders=self._closed_on != self._book.stamp)
            self._closed_on = self._book.stamp

    def setcash(self, cash: float) -> None:
        raise SettingsError("A session's cash is its budget, which is set when it is created.")

    set_cash = setcash

    def getcash(self) -> float:
        return self._book.cash

    def _equity(self) -> float:
        return self._book.equity

    def _symbol(self, feed: Any) -> str:
        if self.feeds.get(feed._name) is not feed:
            raise SessionError(
                f"'{feed._name}' is not a feed of this session, so cannot be traded."
            )
        return feed._name

    def _place(self, ticket: Order, feed: Any) -> None:
        if self.connection.stream.warming_up:
            ticket.close(Outcome.REJECTED)
        else:
            self.connection.place(ticket)

    def _withdraw(self, ticket: Order) -> None:
        if not self.connection.stream.warming_up:
            self._desk.withdraw(ticket)

    def on_order(self, ticket: Order, fill: Fill | None) -> None:
        if fill or not ticket.is_open:
            self._report(ticket, fill)
        if fill:  # The book drops round-off, and has the last word.
            self.positions[self.feeds[ticket.symbol]].size = self._book.held(ticket.symbol)

    def on_holding(self, symbol: str) -> None:
        feed, size = self.feeds[symbol], self._book.held(symbol)
        position, entry = self.positions[feed], self._book.entries.get(symbol, 0.0)
        before = position.size
        position.fix(size, entry)
        for strategy in self.cerebro.runningstrats:
            for trades in strategy._trades[feed].values():
                if trades and (trade := trades[-1]).isopen:
                    trade.size, trade.price = trade.size * size / before if before else size, entry
        for ticket, order in self._open.items():
            if ticket.symbol == symbol:
                order.executed.remsize = ticket.remaining

    def _open_position(self, feed: PaperFeed, size: float, price: float) -> None:
        """Through a silent order, so that Backtrader's trades know where the holding began."""
        side: Any = Buy if size > 0 else Sell
        order = side(owner=None, data=feed, size=abs(size), price=price, simulated=True)
        order.addcomminfo(self.getcommissioninfo(feed))
        self.positions[feed].update(size, price)
        order.execute(0.0, size, price, 0, 0, 0, size, size * price, 0, None, 0, size, price)
        self._notifications.append(order.clone())

    def _restore_orders(self) -> None:
        exectypes = {kind: exectype for exectype, kind in KINDS.items()}
        for ticket in self._desk.tickets:
            side: Any = Buy if ticket.remaining > 0 else Sell
            order = side(
                owner=None,
                data=self.feeds[ticket.symbol],
                size=abs(ticket.remaining),
                price=ticket.price,
                exectype=exectypes[ticket.kind],
            )
            self._track(ticket, order)
            self._report(ticket, None)
        self._restored = True
