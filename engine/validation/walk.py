"""One account through successive policies, and the baselines beside it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data.bars import Bars
from ..decision import Halt, copy_of, mark, next_bar
from ..decision.history import History
from ..simulation.baselines import baseline_setup, baseline_weights
from ..simulation.market_data import MarketData
from ..simulation.replay import Act, replay
from ..simulation.setup import Setup
from ..simulation.swap import AccountState
from ..simulation.trades import flows
from .importance import SampledPolicy
from .repricing import repricing_costs

_BASELINES = ("equal-weight", "buy-and-hold", "cash")


class FoldPolicy(NamedTuple):
    """A fold's policy. Its market data has the validation's rows, up to the last of `rows`."""

    act: Act
    market_data: MarketData
    rows: range

    def sampled(self) -> SampledPolicy:
        return SampledPolicy(self.act, self.market_data.setup, len(self.rows))


def market_data_for(setup: Setup, bars: Bars, rows: range) -> MarketData:
    """Symbols that the policy cannot trade are left out, but no row is."""
    bars = bars.cut(range(rows.stop))
    traded = bars.only(setup.symbols) if setup.layout == "flat" else bars
    return MarketData.prepare(setup.changed(left_out=()), traded, rows.start)


def walk(folds: Sequence[FoldPolicy], *, delayed: bool = False) -> pd.DataFrame:
    """A timeline: equity, net exposure, and the value traded in and out of halts, by bar.

    If `delayed`, each decision sees the features of the bar before.
    """
    parts, cash = [], folds[0].market_data.setup.account.cash
    state, last_closes = AccountState(cash=cash, peak=cash), {}
    for act, market_data, rows in folds:
        market_data = _a_bar_behind(market_data) if delayed else market_data
        symbols, account = market_data.bars.symbols, market_data.new_accounts(bar=rows.start)
        state = _settled_for(state, last_closes, market_data, rows.start)
        state.restore(account, symbols)
        mark(account, market_data.quotes)
        history = replay(market_data, rows, act, account=account)
        parts.append(timeline_of(history, market_data, rows).iloc[1 if parts else 0 :])

        # The next fold decides on the last bar, so this one's decision there is undone.
        account.orders[0], account.outcome[0] = history.orders[-2], history.outcome[-2]
        account.halt[0] = history.halt[-2]
        left = AccountState.of(account, symbols).for_successor()
        state = left._replace(settled={**state.settled, **left.settled})
        last_closes |= zip(symbols, market_data.quotes.close[rows[-1]].tolist(), strict=True)
    return pd.concat(parts)


def _settled_for(
    state: AccountState, last_closes: dict[str, float], market_data: MarketData, row: int
) -> AccountState:
    """Settle the holdings that a fold has no place for, and restore those that have come back.

    A flat policy leaves out a symbol that has ended, so the kernels cannot do this for it.
    """
    idle = market_data.quotes.idle_days[row] > market_data.rules.settle_after_days
    has_ended = dict(zip(market_data.bars.symbols, idle, strict=True))
    cash, holdings, settled = state.cash, dict(state.holdings), dict(state.settled)
    for symbol, close in last_closes.items():
        if symbol not in has_ended:
            held = holdings.pop(symbol, 0.0)
            cash += held * close
            settled[symbol] += held
        elif not has_ended[symbol]:
            returned = settled.pop(symbol)
            cash -= returned * close
            holdings[symbol] = holdings.get(symbol, 0.0) + returned
    return state._replace(cash=cash, holdings=holdings, settled=settled)


def baseline_walks(folds: Sequence[FoldPolicy], bars: Bars) -> dict[str, pd.DataFrame]:
    """The baselines' timelines. In each fold they have its costs, limits and turbulence halts."""
    rows = range(folds[0].rows.start, folds[-1].rows.stop)
    turbulence = np.full(rows.stop, np.nan)
    for fold in folds:
        span = slice(fold.rows.start, fold.rows.stop)
        turbulence[span] = fold.market_data.conditions.turbulence[span]
    setups = [baseline_setup(bars, fold.market_data.setup) for fold in folds]
    whole = MarketData.assemble(setups[0], bars.cut(range(rows.stop)), [], turbulence)
    by_fold = [replace(whole, rules=setup.rules()) for setup in setups]

    def timeline(name: str) -> pd.DataFrame:
        weights, parts = baseline_weights(name, whole, rows), []
        account = whole.new_accounts(bar=rows.start)
        for market_data, fold in zip(by_fold, folds, strict=True):
            table = weights[fold.rows.start - rows.start :][: len(fold.rows)]
            history = replay(market_data, fold.rows, table, account=copy_of(account))
            parts.append(timeline_of(history, market_data, fold.rows).iloc[1 if parts else 0 :])
            # The next fold decides on the last bar, so the account gets there with no orders.
            replay(market_data, fold.rows[:-1], table[:-1], account=account)
            next_bar(account, market_data.quotes, market_data.rules)
        return pd.concat(parts)

    return {name: timeline(name) for name in _BASELINES}


def timeline_of(history: History, market_data: MarketData, rows: range) -> pd.DataFrame:
    """Equity may be below zero. Where it is not positive, fractions of it are 0."""
    span, equity = slice(rows.start, rows.stop), history.equity
    per_equity = np.divide(1.0, equity, out=np.zeros(len(equity)), where=equity > 0)
    traded = flows(history, market_data, rows)["traded"].to_numpy() * np.roll(per_equity, 1)
    halted = history.halt != Halt.NONE
    # Buying in from cash, and the trades around a halt, are not the policy's doing.
    forced = np.roll(halted | np.roll(halted, 1), 1)
    forced[1] |= not history.holdings[0].any()
    columns = {
        "equity": equity,
        "exposure": (history.holdings * market_data.quotes.close[span]).sum(axis=1) * per_equity,
        "traded": traded,
        "chosen": traded * ~forced,
        "halted": halted,
        "repricing": repricing_costs(history, market_data, rows) * np.roll(per_equity, 1),
    }
    return pd.DataFrame(columns, pd.DatetimeIndex(market_data.bars.times[span], name="time"))


def _a_bar_behind(market_data: MarketData) -> MarketData:
    def behind(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values[:1], values[:-1]])

    now = market_data.conditions
    late = now._replace(features=behind(now.features), market_features=behind(now.market_features))
    return replace(market_data, conditions=late)
