"""One account through successive policies, and the baselines beside it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data.bars import Bars
from ..decision import Accounts, Halt, Outcome, copy_of, mark, next_bar
from ..decision.history import History
from ..simulation.baselines import baseline_weights
from ..simulation.market_data import MarketData
from ..simulation.replay import Act, replay
from ..simulation.setup import Setup
from ..simulation.trades import flows
from .repricing import repricing_costs

_BASELINES = ("equal-weight", "buy-and-hold", "cash")


class FoldPolicy(NamedTuple):
    """A fold's policy. Its market data has the validation's rows, up to the last of `rows`."""

    act: Act
    market_data: MarketData
    rows: range


def market_data_for(setup: Setup, bars: Bars, rows: range) -> MarketData:
    """Symbols that the policy cannot trade are left out, but no row is."""
    bars = bars.cut(range(rows.stop))
    own = bars.only(setup.symbols) if setup.layout == "flat" else bars
    return MarketData.prepare(setup.changed(left_out=()), own, rows.start)


def walk(legs: Sequence[FoldPolicy], *, delayed: bool = False) -> pd.DataFrame:
    """A timeline: equity, net exposure, and the value traded in and out of halts, by bar.

    If `delayed`, each decision sees the features of the bar before.
    """
    parts, cash = [], legs[0].market_data.setup.account.cash
    peak, halt = cash, Halt.NONE
    positions: dict[str, _Position] = {}
    for act, market_data, rows in legs:
        market_data = _a_bar_behind(market_data) if delayed else market_data
        account = market_data.new_accounts(bar=rows.start)
        account.cash[0], account.peak[0], account.halt[0] = cash, peak, halt
        _take_over(account, positions, market_data)
        history = replay(market_data, rows, act, account=account)
        parts.append(timeline_of(history, market_data, rows).iloc[1 if parts else 0 :])
        # The next leg decides on the last bar, so this one's decision there is dropped.
        carried = np.where(history.outcome[-2] == Outcome.NO_BAR, history.orders[-2], 0.0)
        columns = (
            account.holdings[0],
            account.settled[0],
            carried,
            market_data.quotes.close[rows[-1]],
        )
        positions |= zip(market_data.bars.symbols, map(_Position, *columns), strict=True)
        cash, peak, halt = history.cash[-1], account.peak.item(), history.halt[-2]
    return pd.concat(parts)


class _Position(NamedTuple):
    """What a leg leaves of one symbol, in units, and its last close."""

    held: float
    settled: float
    carried: float
    price: float


def _take_over(account: Accounts, positions: dict[str, _Position], market_data: MarketData) -> None:
    """Give a leg's account the earlier legs' positions, and settle those it has no place for."""
    columns = {symbol: column for column, symbol in enumerate(market_data.bars.symbols)}
    has_ended = market_data.quotes.idle_days[account.bar[0]] > market_data.rules.settle_after_days
    for symbol, (held, settled, carried, price) in positions.items():
        if (column := columns.get(symbol)) is None:  # A flat policy leaves out one that has ended.
            account.cash[0] += held * price
            positions[symbol] = _Position(0.0, settled + held, 0.0, price)
            continue
        if not has_ended[column]:  # It came back while it was left out.
            account.cash[0] -= settled * price
            held, settled = held + settled, 0.0
        account.holdings[0, column], account.settled[0, column] = held, settled
        if carried:
            account.orders[0, column], account.outcome[0, column] = carried, Outcome.NO_BAR
    mark(account, market_data.quotes)


def baseline_walks(legs: Sequence[FoldPolicy], bars: Bars) -> dict[str, pd.DataFrame]:
    """The baselines' timelines. In each leg they have its costs, limits and turbulence halts."""
    rows = range(legs[0].rows.start, legs[-1].rows.stop)
    turbulence = np.full(rows.stop, np.nan)
    for _, market_data, own in legs:
        turbulence[own.start : own.stop] = market_data.market.turbulence[own.start : own.stop]
    setups = [_without_policy(leg.market_data.setup, bars) for leg in legs]
    market_data = MarketData.assemble(setups[0], bars.cut(range(rows.stop)), [], turbulence)
    each_market_data = [replace(market_data, rules=setup.rules()) for setup in setups]

    def timeline(name: str) -> pd.DataFrame:
        weights, parts = baseline_weights(name, market_data, rows), []
        account = market_data.new_accounts(bar=rows.start)
        for own, (*_, span) in zip(each_market_data, legs, strict=True):
            table = weights[span.start - rows.start :][: len(span)]
            history = replay(own, span, table, account=copy_of(account))
            parts.append(timeline_of(history, own, span).iloc[1 if parts else 0 :])
            # The next leg decides on the last bar, so the account gets there undecided.
            replay(own, span[:-1], table[:-1], account=account)
            next_bar(account, own.quotes, own.rules)
        return pd.concat(parts)

    return {name: timeline(name) for name in _BASELINES}


def _without_policy(setup: Setup, bars: Bars) -> Setup:
    return Setup(symbols=bars.symbols, calendar=setup.calendar, exact_weights=True).changed(
        account=setup.account,
        costs=setup.costs,
        risk=setup.risk,
        turbulence_levels=setup.turbulence_levels,
    )


def timeline_of(history: History, market_data: MarketData, rows: range) -> pd.DataFrame:
    """Equity is the true one, also below zero. Shares of it are 0 where there is none."""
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

    own, shared = map(behind, (market_data.market.features, market_data.market.market_features))
    return replace(
        market_data, market=market_data.market._replace(features=own, market_features=shared)
    )
