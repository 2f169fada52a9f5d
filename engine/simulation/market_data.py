"""Bars made ready for the decision path."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .. import decision
from ..calendars.schedule import first_of_each
from ..data.bars import Bars
from ..decision import Accounts, Conditions, Quotes, Rules
from ..decision.history import History, new_history
from ..features.checks.audit import check_unchanged
from ..features.compute import check_columns, raw_values, scaled
from ..features.turbulence import measure_turbulence
from .quotes import quotes_of
from .setup import Setup
from .windows import with_earlier_bars


@dataclass(frozen=True, eq=False)
class MarketData:
    """The arrays of one setup on one panel. Every driver observes and plans through one."""

    setup: Setup
    bars: Bars
    quotes: Quotes
    conditions: Conditions
    rules: Rules

    @classmethod
    def prepare(cls, setup: Setup, bars: Bars, first: int = 0) -> Self:
        """Check that `bars` suit `setup`, and compute what trading from row `first` needs."""
        bars = setup.suited(bars)
        check_features(setup, bars)
        values = raw_values(setup.features, bars)
        return cls.assemble(setup, bars, values, measure_turbulence(bars, setup.risk, first))

    @classmethod
    def assemble(
        cls, setup: Setup, bars: Bars, values: list[np.ndarray], turbulence: np.ndarray
    ) -> Self:
        """From unscaled feature values that are already computed."""
        rules, quotes = setup.rules(), quotes_of(bars, setup.account, setup.costs)
        warm = bars.warm(setup.warm_up)
        live = warm & bars.in_universe & (quotes.idle_days <= setup.account.settle_after_days)
        tradable = warm & ~np.isnan(quotes.fill_price)

        computed = list(zip(setup.features, values, strict=True))
        by_symbol = [(feature, raw) for feature, raw in computed if feature.scope == "symbol"]
        shared = [(feature, raw) for feature, raw in computed if feature.scope == "market"]
        first = len(setup.symbol_roles)
        features = np.zeros((*bars.present.shape, first + len(by_symbol)), dtype=np.float32)
        if setup.layout == "cross-section":
            features[:, :, 1], features[:, :, 2] = live, live & tradable
        for at, (feature, raw) in enumerate(by_symbol, start=first):
            features[:, :, at] = scaled(feature, bars.carried(raw))
        market_features = np.empty((len(bars), len(shared)), dtype=np.float32)
        for at, (feature, raw) in enumerate(shared):
            market_features[:, at] = scaled(feature, raw)

        every = setup.action.every
        conditions = Conditions(
            features=features,
            market_features=market_features,
            tradable=tradable,
            live_count=np.maximum(live.sum(axis=1, dtype=np.int64), 1),
            turbulence=turbulence,
            decides=first_of_each(bars.periods, every) if every else np.ones(len(bars), dtype=bool),
            action_parameters=setup.action_type.parameters(setup),
        )
        return cls(setup, bars, quotes, conditions, rules)

    @cached_property
    def first_row(self) -> int:
        """The first bar on which anything can be traded; past the end if there is none."""
        rows = np.flatnonzero((self.conditions.tradable & self.bars.in_universe).any(axis=1))
        return int(rows[0]) if len(rows) else len(self.bars)

    @cached_property
    def streams(self) -> int:
        """The observations that one account has on a bar."""
        return self.setup.streams(len(self.bars.symbols))

    @cached_property
    def outputs(self) -> int:
        """The numbers in one account's action."""
        return self.streams * self.setup.outputs

    @cached_property
    def _inputs_per_account(self) -> int:
        return self.streams * self.setup.inputs_per_bar

    def new_accounts(self, count: int = 1, bar: int = 0) -> Accounts:
        return self.setup.new_accounts(count, len(self.bars.symbols), bar)

    def new_history(self, bars: int) -> History:
        symbols, state_size = len(self.bars.symbols), self.setup.action_type.state_size
        return new_history(bars, symbols, self.outputs, state_size)

    def new_observations(self, count: int) -> np.ndarray:
        """Room for one bar of what `count` accounts see, as the kernel fills it."""
        return np.empty((count, self._inputs_per_account), dtype=np.float32)

    def observe(self, accounts: Accounts, which: np.ndarray | None = None) -> np.ndarray:
        """What the policy is shown: a row for each account, or for each symbol of each."""
        which = np.arange(len(accounts.bar)) if which is None else which
        latest = self.new_observations(len(which))
        decision.observe(accounts, which, self.conditions, self.quotes, self.rules, latest)
        return self.shown(latest, accounts, which)

    def shown(self, latest: np.ndarray, accounts: Accounts, which: np.ndarray) -> np.ndarray:
        """The kernel's rows as the policy takes them."""
        if not self.rules.flat:
            latest = latest.reshape(len(which) * len(self.bars.symbols), -1)
        if self.setup.window == 1:
            return latest
        trail, bar = accounts.trail[which], accounts.bar[which]
        return with_earlier_bars(latest, trail, bar, self.conditions, self.rules.flat)

    def plan(self, accounts: Accounts, actions: np.ndarray) -> None:
        """Turn a policy's output, in either layout, into each account's orders."""
        actions = np.array(actions, dtype=np.float64).reshape(len(accounts.bar), self.outputs)
        decision.plan(accounts, actions, self.conditions, self.quotes, self.rules)

    def step(self, accounts: Accounts, actions: np.ndarray) -> None:
        """Plan at the close, then fill in the next bar."""
        self.plan(accounts, actions)
        decision.next_bar(accounts, self.quotes, self.rules)


def check_features(setup: Setup, bars: Bars) -> None:
    """Refuse bars that lack a feature's columns, and a user's function that has changed."""
    check_columns(setup.features, bars)
    for feature in setup.features:
        check_unchanged(feature, bars, setup.symbols)
