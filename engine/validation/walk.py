"""One account through successive policies, and the baselines beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..bars import Bars
from ..baselines import baseline_weights
from ..decision import Halt, mark
from ..decision.history import History
from ..replay import Act, replay
from ..setup import Setup
from ..tape import Tape
from ..trades import flows

RIVALS = ("equal-weight", "buy-and-hold")
_SAMPLED_ROWS = 64  # of each fold, to see which features matter
_CALM, _UNEASY, _TURBULENT = 0.0, 1.0, 2.0


class Leg(NamedTuple):
    """A fold's policy. Its tape has the validation's rows, up to the last of `rows`."""

    act: Act
    tape: Tape
    rows: range


@dataclass(frozen=True)
class Walk:
    """timeline: equity, net exposure, and the value traded in and out of halts, by bar.

    influence: how far each feature moves the action, in the fold where it does so most.
    """

    timeline: pd.DataFrame
    influence: dict[str, float]


def tape_for(setup: Setup, bars: Bars, rows: range) -> Tape:
    """Symbols that the policy cannot trade are left out, but no row is."""
    bars = bars.cut(range(rows.stop))
    own = bars.only(setup.symbols) if setup.layout == "flat" else bars
    return Tape.prepare(setup.changed(left_out=()), own, rows.start)


def walk(legs: Sequence[Leg], *, delayed: bool = False) -> Walk:
    """If `delayed`, each decision sees the features of the bar before."""
    parts, influence = [], {}
    cash, held = legs[0].tape.setup.account.cash, {}
    peak, halt = cash, Halt.NONE
    for act, tape, rows in legs:
        tape = _a_bar_behind(tape) if delayed else tape
        account, symbols = tape.new_accounts(bar=rows.start), tape.bars.symbols
        # A flat policy leaves out a symbol only once that has ended.
        account.cash[0] = cash + sum(own[1] for s, own in held.items() if s not in symbols)
        account.holdings[0] = [held.get(symbol, (0.0,))[0] for symbol in symbols]
        account.peak[0], account.halt[0] = peak, halt
        mark(account, tape.quotes)
        watched = _Watched(act, max(len(rows) // _SAMPLED_ROWS, 1))
        history = replay(tape, rows, watched, account=account)
        parts.append(_timeline(history, tape, rows).iloc[1 if parts else 0 :])
        for name, size in watched.influence(tape.setup).items():
            influence[name] = max(size, influence.get(name, 0.0))
        units = history.holdings[-1]
        held = dict(
            zip(symbols, zip(units, units * tape.quotes.close[rows[-1]], strict=True), strict=True)
        )
        cash, peak, halt = history.cash[-1], account.peak.item(), history.halt[-2]
    return Walk(pd.concat(parts), influence)


def rival_walks(legs: Sequence[Leg], bars: Bars) -> dict[str, pd.DataFrame]:
    """The baselines' timelines, under the same costs, limits and turbulence halts."""
    setup, rows = legs[0].tape.setup, range(legs[0].rows.start, legs[-1].rows.stop)
    mood = np.full(rows.stop, np.nan)
    for _, tape, own in legs:  # Each fold has levels of its own.
        level, rules = tape.market.turbulence[own.start : own.stop], tape.rules
        cases = [level > rules.halt_above, level <= rules.reenter_below]
        mood[own.start : own.stop] = np.select(cases, [_TURBULENT, _CALM], _UNEASY)
    plain = Setup(symbols=bars.symbols, calendar=setup.calendar, exact_weights=True)
    risk = setup.risk.changed(turbulence=None)
    plain = plain.changed(account=setup.account, costs=setup.costs, risk=risk)
    tape = Tape.assemble(plain, bars.cut(range(rows.stop)), [], mood)
    tape = replace(tape, rules=tape.rules._replace(halt_above=_UNEASY, reenter_below=_CALM))
    return {
        name: _timeline(replay(tape, rows, baseline_weights(name, tape, rows)), tape, rows)
        for name in RIVALS
    }


def _timeline(history: History, tape: Tape, rows: range) -> pd.DataFrame:
    span, equity = slice(rows.start, rows.stop), np.maximum(history.equity, 1e-9)
    traded = flows(history, tape, rows)["traded"].to_numpy() / np.roll(equity, 1)
    halted = history.halt != Halt.NONE
    # Buying in from cash, and the trades around a halt, are not the policy's doing.
    forced = np.roll(halted | np.roll(halted, 1), 1)
    forced[1] |= not history.holdings[0].any()
    columns = {
        "equity": equity,
        "exposure": (history.holdings * tape.quotes.close[span]).sum(axis=1) / equity,
        "traded": traded,
        "chosen": traded * ~forced,
    }
    return pd.DataFrame(columns, pd.DatetimeIndex(tape.bars.times[span], name="time"))


def _a_bar_behind(tape: Tape) -> Tape:
    def behind(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values[:1], values[:-1]])

    own, shared = map(behind, (tape.market.features, tape.market.market_features))
    return replace(tape, market=tape.market._replace(features=own, market_features=shared))


class _Watched:
    """Acts as a policy does, and keeps some of what it was shown."""

    def __init__(self, act: Act, every: int) -> None:
        self._act, self._every, self._calls = act, every, 0
        self._seen: list[np.ndarray] = []

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if self._calls % self._every == 0:
            self._seen.append(observations.copy())
        self._calls += 1
        return self._act(observations)

    def influence(self, setup: Setup) -> dict[str, float]:
        """The mean change in the action when a feature is held at its training mean."""
        seen = np.concatenate(self._seen)
        actions, sizes = self._act(seen), {}
        for feature in setup.features:
            kept = ~setup.inputs_of(feature)
            change = np.abs(self._act(seen * kept) - actions)
            sizes[feature.label] = float(np.mean(change > 0 if setup.choices else change))
        return sizes | ({"spread": 1.0} if setup.is_pair else {})
