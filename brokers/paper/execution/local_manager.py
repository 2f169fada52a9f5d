"""The simulated venue: orders fill in the next bar, exactly as in a backtest."""

from collections.abc import Iterable

import numpy as np

from ....engine.data.bars import Bars
from ....engine.decision import Outcome
from ....engine.simulation.volumes import real_volumes
from ...orders import Order
from ...simulated.matching import Bar
from ..records.journal import Journal
from ..records.ledger import Ledger
from ..settings import SessionSettings
from ..streams.stream import Close, Stream
from .order_manager import OrderManager


class LocalOrderManager(OrderManager):
    def __init__(
        self, settings: SessionSettings, journal: Journal, book: Ledger, stream: Stream
    ) -> None:
        super().__init__(settings, journal, book, stream, stream.bars.adjusted.tolist())
        self._matcher.roll(self._by_symbol(book.seen, np.nan), self._by_symbol(book.marks, 0.0))
        self._panel: Bars | None = None

    def book_bar(self, close: Close) -> None:
        symbols, matcher = self.stream.symbols, self._matcher
        for column in np.flatnonzero(close.growth != 1):
            self.grow(symbols[column], close.growth.item(column))
        matcher.closes[:] = self._by_symbol(self.book.marks, 0.0)
        matcher.roll(np.full(len(symbols), float(close.stamp)), close.close)
        bars = np.column_stack([close.open, close.high, close.low, close.volume])
        self._match(bars, self._has_volume())
        self._end(ticket for ticket in self.tickets if self._lapses(ticket))
        for column in np.flatnonzero(matcher.ledger.borrow_fee[0]):
            self.adjust("borrow", symbols[column], 0.0, -matcher.ledger.borrow_fee.item(column))
        for column in matcher.settle():
            self._settle(symbols[column])
        super().book_bar(close)

    def hasten(self) -> None:
        """With no next bar to wait for, orders fill at the last closes."""
        marks = self._by_symbol(self.book.marks, np.nan)
        self._matcher.stand_still()
        bars = np.column_stack([marks, marks, marks, np.full(len(marks), 1e300)])
        self._match(bars, np.zeros(len(marks), dtype=bool))
        self._end(self.tickets)

    def _has_volume(self) -> np.ndarray:
        """By symbol, for the latest bar."""
        if self._panel is not self.stream.bars:
            self._panel = self.stream.bars
            self._real_volumes = real_volumes(self._panel, self.settings.costs)
        return self._real_volumes[self.stream.row]

    def _lapses(self, ticket: Order) -> bool:
        has_had_its_bar = ticket.kind == "market" and ticket.outcome != Outcome.NO_BAR
        return has_had_its_bar or self._matcher.has_ended(ticket.symbol)

    def _settle(self, symbol: str) -> None:
        """Turn a holding into cash at its last close, or undo that."""
        book = self.book
        if self._matcher.has_ended(symbol):
            quantity = -book.held(symbol)
            book.settled[symbol] = book.held(symbol)
            news = "has ended, and is settled at its last close"
        else:
            quantity = book.settled.pop(symbol)
            news = "has a price again, so its settlement is undone"
        self.adjust("settled", symbol, quantity, -quantity * book.marks[symbol])
        self.journal.tell("settled", f"{symbol} {news}.")

    def _match(self, bars: np.ndarray, has_volume: np.ndarray) -> None:
        ledger = self._matcher.ledger
        ledger.cash[0] = self.book.cash
        ledger.holdings[0] = self._by_symbol(self.book.holdings, 0.0)
        ledger.settled[0] = self._by_symbol(self.book.settled, 0.0)

        def bar_of(column: int) -> Bar:
            open_, high, low, volume = bars[column].tolist()
            return Bar(open_, high, low, volume, 1.0, has_volume.item(column))

        for ticket, fill in self._matcher.match(self.tickets, bar_of):
            self.update(ticket, fill)

    def _end(self, tickets: Iterable[Order]) -> None:
        for ticket in list(tickets):
            self.withdraw(ticket)

    def _by_symbol(self, values: dict, otherwise: float) -> np.ndarray:
        return np.array([values.get(symbol, otherwise) for symbol in self.stream.symbols], float)
