"""A policy on a simulated account, beside the one that really trades."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine.decision import Outcome, next_bar
from ..engine.simulation.market_data import MarketData
from ..engine.simulation.replay import Act
from ..engine.simulation.swap import recall_of, remind


@dataclass
class ShadowAccount:
    """Holdings, settled holdings and orders are kept as their value at the close of `stamp`.

    That makes them the same on any price basis, and so across a restart.
    """

    cash: float
    equity: float
    peak: float
    halt: int = 0
    stamp: int | None = None
    holdings: dict[str, float] = field(default_factory=dict)
    orders: dict[str, float] = field(default_factory=dict)
    settled: dict[str, float] = field(default_factory=dict)
    recall: dict[str, Any] = field(default_factory=dict)

    def step(self, act: Act, market_data: MarketData, row: int) -> None:
        """Fill the last decision's orders in `row`, then decide at its close."""
        accounts, symbols = market_data.new_accounts(bar=row), market_data.bars.symbols
        accounts.cash[0], accounts.equity[0] = self.cash, self.equity
        accounts.peak[0], accounts.halt[0] = self.peak, self.halt
        remind(accounts, self.recall)
        if self.stamp is not None:
            then = market_data.quotes.close[
                market_data.bars.stamps.searchsorted(self.stamp, side="right") - 1
            ]
            for units, values in (
                (accounts.holdings, self.holdings),
                (accounts.settled, self.settled),
                (accounts.orders, self.orders),
            ):
                np.divide([values.get(s, 0.0) for s in symbols], then, out=units[0], where=then > 0)
            accounts.outcome[accounts.orders != 0] = Outcome.OPEN
            accounts.bar[0] = row - 1
            next_bar(accounts, market_data.quotes, market_data.rules)
        market_data.plan(accounts, act(market_data.observe(accounts)))

        close = market_data.quotes.close[row]
        orders = accounts.orders[0] * (accounts.outcome[0] == Outcome.OPEN)
        self.cash, self.equity = accounts.cash.item(), accounts.equity.item()
        self.peak, self.halt = accounts.peak.item(), accounts.halt.item()
        self.stamp, self.recall = int(market_data.bars.stamps[row]), recall_of(accounts)
        self.holdings, self.settled, self.orders = (
            dict(zip(symbols, (units * close).tolist(), strict=True))
            for units in (accounts.holdings[0], accounts.settled[0], orders)
        )
