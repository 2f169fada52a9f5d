"""What happens to a session's orders, wherever they fill: each change is booked and journalled."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ....engine.decision import Outcome
from ...orders import Fill, Order
from ...simulated.matching import Matcher
from ..records.journal import Journal
from ..records.ledger import Ledger
from ..settings import SessionSettings
from ..streams.stream import Close, Stream


class Listener(Protocol):
    def on_order(self, ticket: Order, fill: Fill | None) -> None: ...

    def on_holding(self, symbol: str) -> None:
        """The holding changed without a fill."""


class OrderManager:
    """tickets: the open orders. A market order lasts for its symbol's next bar."""

    def __init__(
        self,
        settings: SessionSettings,
        journal: Journal,
        book: Ledger,
        stream: Stream,
        reinvests: Sequence[bool],
    ) -> None:
        self.settings, self.journal, self.book, self.stream = settings, journal, book, stream
        self.tickets = journal.open_tickets()
        self.listener: Listener | None = None
        self.reinvests = list(reinvests)
        self._matcher = Matcher(stream.symbols, reinvests, settings.costs, settings.account)

    def place(self, ticket: Order, policy: str | None) -> None:
        column = self._matcher.columns[ticket.symbol]
        self._matcher.ledger.holdings[0, column] = self.book.held(ticket.symbol)
        self._matcher.closes[column] = self.book.marks.get(ticket.symbol, 0.0)
        self._matcher.admit(ticket)
        if ticket.is_open and self._is_late(ticket):
            ticket.close(Outcome.LATE)
        self.journal.add_order(ticket, self.book.stamp, policy)
        if ticket.is_open:
            self.tickets.append(ticket)

    def withdraw(self, ticket: Order) -> None:
        ticket.cancel()
        self.update(ticket)

    def work(self, bar_is_over: bool) -> float:
        """Do what is due. Gives the seconds until more is."""
        return math.inf

    def hasten(self) -> None:
        """Fill the open orders without another bar."""

    @property
    def is_settled(self) -> bool:
        """Whether the book is sure enough for the next decision."""
        return True

    def book_bar(self, close: Close) -> None:
        for column in np.flatnonzero(~np.isnan(close.close)):
            symbol = self.stream.symbols[column]
            self.book.marks[symbol], self.book.seen[symbol] = close.close.item(column), close.stamp
        self.book.stamp = close.stamp
        self.book.ruined |= bool(self.book.equity <= 0)

    def update(self, ticket: Order, fill: Fill | None = None, client_id: str | None = None) -> None:
        if fill:
            self.book.trade(ticket.symbol, fill)
            self.record(
                "fills", ticket.symbol, order_id=ticket.id, client_id=client_id, **fill._asdict()
            )
            verb = "Bought" if fill.quantity > 0 else "Sold"
            self.journal.tell(
                "fill", f"{verb} {abs(fill.quantity):.8g} {ticket.symbol} at {fill.price:.8g}."
            )
        self.journal.update_order(ticket)
        if not ticket.is_open:
            self.tickets.remove(ticket)
        if self.listener:
            self.listener.on_order(ticket, fill)

    def adjust(self, kind: str, symbol: str, quantity: float, cash: float) -> None:
        """Change a holding and the cash without an order."""
        if quantity:
            self.book.trade(symbol, Fill(quantity, self.book.marks[symbol], 0.0))
            self.book.cash += quantity * self.book.marks[symbol]
            if self.listener:
                self.listener.on_holding(symbol)
        self.book.cash += cash
        self.record("adjustments", symbol, kind=kind, quantity=quantity, cash=cash)

    def grow(self, symbol: str, ratio: float) -> None:
        """Carry the holding and the open orders across a split, or a reinvested dividend."""
        self.book.grow(symbol, ratio)
        for ticket in self.tickets:
            if ticket.symbol == symbol:
                ticket.remaining *= ratio
                ticket.price = ticket.price and ticket.price / ratio
                self.journal.update_order(ticket)
        if self.listener:
            self.listener.on_holding(symbol)

    def commit(self) -> None:
        """The book is stored in the same commit as the rows that changed it."""
        self.journal.note(book=vars(self.book))
        self.journal.commit()

    def _is_late(self, ticket: Order) -> bool:
        return ticket.send_by is not None and self.stream.now() > ticket.send_by

    def record(self, table: str, symbol: str, **row: object) -> None:
        self.journal.put(table, bar=self.book.stamp, time=self.journal.now(), symbol=symbol, **row)
