"""The simulated venue: orders fill in the next bar, exactly as in a backtest."""

from collections.abc import Iterable

import numpy as np

from ....engine.data.bars import Bars
from ....engine.decision import Outcome
from ....engine.simulation.swap import AccountState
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
        self, settings: SessionSettings, journal: Journal, ledger: Ledger, stream: Stream
    ) -> None:
        super().__init__(settings, journal, ledger, stream, stream.bars.adjusted.tolist())
        self._matcher.roll(self._by_symbol(ledger.seen, np.nan), self._by_symbol(ledger.marks, 0.0))
        self._panel: Bars | None = None

    def apply_bar(self, close: Close) -> None:
        symbols, matcher = self.stream.symbols, self._matcher
        for column in np.flatnonzero(close.growth != 1):
            self._grow(symbols[column], close.growth.item(column))
        matcher.closes[:] = self._by_symbol(self.ledger.marks, 0.0)
        matcher.roll(np.full(len(symbols), float(close.stamp)), close.close)
        bars = np.column_stack([close.open, close.high, close.low, close.volume])
        self._match(bars, self._has_volume())
        self._withdraw_all(order for order in self.orders if self._lapses(order))
        for column in np.flatnonzero(matcher.accounts.holding_fee[0]):
            self._adjust("borrow", symbols[column], 0.0, -matcher.accounts.holding_fee.item(column))
        for column in matcher.settle():
            self._settle(symbols[column])
        super().apply_bar(close)

    def fill_now(self) -> None:
        """With no next bar to wait for, orders fill at the last closes."""
        marks = self._by_symbol(self.ledger.marks, np.nan)
        self._matcher.stand_still()
        bars = np.column_stack([marks, marks, marks, np.full(len(marks), 1e300)])
        self._match(bars, np.zeros(len(marks), dtype=bool))
        self._withdraw_all(self.orders)

    def _has_volume(self) -> np.ndarray:
        """By symbol, for the latest bar."""
        if self._panel is not self.stream.bars:
            self._panel = self.stream.bars
            self._real_volumes = real_volumes(self._panel, self.settings.costs)
        return self._real_volumes[self.stream.row]

    def _lapses(self, order: Order) -> bool:
        has_had_its_bar = order.kind == "market" and order.outcome != Outcome.NO_BAR
        return has_had_its_bar or self._matcher.has_ended(order.symbol)

    def _settle(self, symbol: str) -> None:
        """Turn a holding into cash at its last close, or undo that."""
        ledger = self.ledger
        if self._matcher.has_ended(symbol):
            quantity = -ledger.held(symbol)
            ledger.settled[symbol] = ledger.held(symbol)
            what = "has ended, and is settled at its last close"
        else:
            quantity = ledger.settled.pop(symbol)
            what = "has a price again, so its settlement is undone"
        self._adjust("settled", symbol, quantity, -quantity * ledger.marks[symbol])
        self.journal.log_event("settled", f"{symbol} {what}.")

    def _match(self, bars: np.ndarray, has_volume: np.ndarray) -> None:
        ledger = self.ledger
        state = AccountState(cash=ledger.cash, holdings=ledger.holdings, settled=ledger.settled)
        state.restore(self._matcher.accounts, self.stream.symbols)

        def bar_of(column: int) -> Bar:
            open_, high, low, volume = bars[column].tolist()
            return Bar(open_, high, low, volume, 1.0, has_volume.item(column))

        for order, fill in self._matcher.match(self.orders, bar_of):
            self._update(order, fill)

    def _withdraw_all(self, orders: Iterable[Order]) -> None:
        for order in list(orders):
            self.withdraw(order)

    def _by_symbol(self, values: dict, otherwise: float) -> np.ndarray:
        return np.array([values.get(symbol, otherwise) for symbol in self.stream.symbols], float)
