"""A policy on a simulated account, beside the one that really trades."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..engine.decision import next_bar
from ..engine.simulation.market_data import MarketData
from ..engine.simulation.replay import Act
from ..engine.simulation.swap import AccountState

_CARRIED = ("cash", "peak", "halt", "holdings", "orders", "settled", "recall")


@dataclass
class ShadowAccount:
    """An `AccountState` as a journal stores it.

    Holdings, settled holdings and orders are kept as their value at the close of `stamp`.
    That makes them the same on any price basis, and so across a restart.
    """

    cash: float
    equity: float
    peak: float
    halt: int = 0
    stamp: int | None = None
    holdings: Mapping[str, float] = field(default_factory=dict)
    orders: Mapping[str, float] = field(default_factory=dict)
    settled: Mapping[str, float] = field(default_factory=dict)
    recall: Mapping[str, Any] = field(default_factory=dict)

    def step(self, act: Act, market_data: MarketData, row: int) -> None:
        """Fill the last decision's orders in `row`, then decide at its close."""
        bars, closes = market_data.bars, market_data.quotes.close
        account = market_data.new_accounts(bar=row)
        state = AccountState(**{name: getattr(self, name) for name in _CARRIED})
        if self.stamp is None:
            state.restore(account, bars.symbols)
            account.equity[0] = self.equity
        else:
            last_row = bars.stamps.searchsorted(self.stamp, side="right") - 1
            state.restore(account, bars.symbols, closes[last_row])
            account.bar[0] = row - 1
            next_bar(account, market_data.quotes, market_data.rules)
        market_data.plan(account, act(market_data.observe(account)))

        state = AccountState.of(account, bars.symbols, closes[row])
        self.equity, self.stamp = account.equity.item(), int(bars.stamps[row])
        for name in _CARRIED:
            setattr(self, name, getattr(state, name))
