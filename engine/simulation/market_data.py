"""Bars made ready for the decision path."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .. import decision
from ..data.bars import Bars
from ..decision import Accounts, Conditions, Quotes, Rules
from ..decision.history import History, new_history
from ..errors import SettingsError, listed, suggest
from ..features.checks.audit import check_unchanged
from ..features.compute import check_columns, raw_values, require_column, scaled
from ..features.turbulence import measure_turbulence
from ..settings import Account
from .setup import Setup
from .volumes import real_volumes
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
        quotes = _quotes(setup, bars)
        computed = list(zip(setup.features, values, strict=True))
        by_symbol = [(feature, raw) for feature, raw in computed if feature.scope == "symbol"]
        shared = [(feature, raw) for feature, raw in computed if feature.scope == "market"]
        features = np.zeros((*bars.present.shape, 1 + len(by_symbol)), dtype=np.float32)
        for at, (feature, raw) in enumerate(by_symbol, start=1):
            features[:, :, at] = scaled(feature, bars.carried(raw))
        market_features = np.empty((len(bars), len(shared)), dtype=np.float32)
        for at, (feature, raw) in enumerate(shared):
            market_features[:, at] = scaled(feature, raw)

        warm = bars.warm(setup.warm_up)
        live = warm & (quotes.idle_days <= setup.account.settle_after_days)
        live_count = np.maximum(live.sum(axis=1, dtype=np.int64), 1)
        tradable = warm & ~np.isnan(quotes.fill_price)
        rules, parameters = setup.rules(), setup.action_type.parameters(setup)
        conditions = Conditions(
            features, market_features, tradable, live_count, turbulence, parameters
        )
        return cls(setup, bars, quotes, conditions, rules)

    @cached_property
    def first_row(self) -> int:
        """The first bar on which anything can be traded; past the end if there is none."""
        rows = np.flatnonzero(self.conditions.tradable.any(axis=1))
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


def order_rules(account: Account, symbols: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each symbol's lot size and minimum notional."""

    def by_symbol(setting: float | dict[str, float]) -> np.ndarray:
        if isinstance(setting, dict):
            return np.array([setting.get(symbol, 0.0) for symbol in symbols])
        return np.full(len(symbols), setting)

    return by_symbol(account.lot_size), by_symbol(account.min_notional)


def check_order_rules(account: Account, symbols: Sequence[str]) -> None:
    """Refuse a per-symbol rule for a symbol that does not exist: it would silently do nothing."""
    for key, setting in (("lot_size", account.lot_size), ("min_notional", account.min_notional)):
        if isinstance(setting, dict) and (unknown := sorted(setting.keys() - set(symbols))):
            raise SettingsError(
                f"account.{key} names {listed(unknown)}, which the data does not hold. "
                + suggest(unknown[0], symbols)
            )


def _quotes(setup: Setup, bars: Bars) -> Quotes:
    if setup.costs.impact or setup.costs.volume_limit:
        require_column(bars, "volume", "costs.impact or costs.volume_limit")
    close = bars.columns["close"]
    open_ = bars.columns.get("open", close)
    days = (bars.times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    lot_size, min_notional = order_rules(setup.account, bars.symbols)
    volume = np.fmax(bars.columns.get("volume", np.zeros_like(close)), 0.0)
    has_volume = real_volumes(bars, setup.costs)
    fill_price = np.where(np.isnan(open_), close, open_)
    fill_price[has_volume & (volume == 0)] = np.nan
    return Quotes(
        fill_price=fill_price,
        close=np.fmax(bars.last_close, 0.0),
        volume=volume,
        has_volume=has_volume,
        shares_per_unit=bars.carried(bars.shares_per_unit, before_listing=1.0),
        idle_days=np.where(bars.latest_row >= 0, days[:, None] - days[bars.latest_row], 0.0),
        days=days,
        lot_size=lot_size,
        min_notional=min_notional,
        reinvests=bars.adjusted.copy(),
    )
