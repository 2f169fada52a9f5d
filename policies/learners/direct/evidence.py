"""How well the networks trade the dates that they never learned from, in the real engine."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch

from ....engine.decision.history import play
from ....engine.simulation.market_data import MarketData
from ....engine.validation.walk import riskless_returns
from .book import Book
from .following import followed
from .market import Market
from .network import Scorers, inputs_of

_RAMP = 0.75  # of the t-statistic, from no trust to all


class HeldOut(NamedTuple):
    """Each bar's day, and the returns over cash of the networks' book and of the baseline."""

    days: np.ndarray
    book: np.ndarray
    baseline: np.ndarray

    def outside(self, days: np.ndarray) -> Self:
        """Only the bars before the first of `days`, or after the last."""
        kept = (self.days <= days[0]) | (self.days > days[-1])
        return self._make(values[kept] for values in self)

    def joined(self, other: Self) -> Self:
        return self._make(np.r_[mine, theirs] for mine, theirs in zip(self, other, strict=True))

    def alpha(self) -> np.ndarray:
        """The book's returns, less what its exposure to the baseline explains."""
        centred = self.baseline - self.baseline.mean()
        beta = centred @ self.book / max(centred @ centred, 1e-18)
        return self.book - beta * self.baseline

    def t_statistic(self) -> float:
        alpha = self.alpha()
        return float(alpha.mean() / max(alpha.std(), 1e-9) * np.sqrt(len(alpha)))


def trust_of(t_statistic: float, least: float) -> float:
    """How far to leave the baseline, from 0 to 1. A `least` of 0 asks for no evidence."""
    return float(np.clip((t_statistic - least) / _RAMP, 0, 1)) if least else 1.0


@torch.no_grad()
def held_out_returns(
    candidates: Sequence[Scorers],
    fold_of: np.ndarray,
    book: Book,
    market: Market,
    market_data: MarketData,
) -> list[HeldOut]:
    """For each candidate, one account trades all the dates, each by the fold that holds it out."""
    baseline = _Trader(market_data, market, speed=1.0)
    traders = [_Trader(market_data, market, scorers.speed) for scorers in candidates]
    for decisions, symbols in market.pieces():
        observations, live, *_ = market.stretch(decisions, symbols)
        inputs = inputs_of(observations, live, book)
        baseline.trade(decisions, symbols, book.baseline(live), live)
        for scorers, trader in zip(candidates, traders, strict=True):
            scores = scorers.scaled(inputs, live)[fold_of[decisions], np.arange(len(live))]
            trader.trade(decisions, symbols, book.aims(scores, live, observations), live)
    days = market_data.quotes.days[market.rows[0] + 1 :]
    return [HeldOut(days, trader.returns(), baseline.returns()) for trader in traders]


class _Trader:
    """An account in the engine that is given its aims piece by piece, which spares memory."""

    def __init__(self, market_data: MarketData, market: Market, speed: float) -> None:
        self._market_data, self._speed = market_data, speed
        self._rows = np.r_[market.rows, len(market_data.bars) - 1]
        self._rules = market_data.rules._replace(max_drawdown=1.0)  # It would end the evidence.
        self._account = market_data.new_accounts(bar=int(market.rows[0]))
        self._last = torch.zeros(len(market_data.bars.symbols))
        self._equity: list[np.ndarray] = []

    def trade(
        self, decisions: slice, symbols: np.ndarray, aims: torch.Tensor, live: torch.Tensor
    ) -> None:
        aims, market_data = aims.cpu(), self._market_data
        before = self._last[symbols] if decisions.start else aims[0].clone()
        targets = followed(aims, self._speed, before) * live.cpu()
        self._last.zero_()[symbols] = targets[-1]

        first, rows = self._rows[decisions.start], self._rows[decisions]
        bars = self._rows[decisions.stop] - first
        history = market_data.new_history(bars + 1)
        history.actions[np.ix_(rows - first, symbols)] = targets.numpy()
        arrays = (market_data.conditions, market_data.quotes, self._rules)
        play(history, 0, bars, self._account, *arrays)
        self._equity.append(history.equity[:bars])

    def returns(self) -> np.ndarray:
        """Over cash. A ruined account earns nothing more."""
        equity = np.concatenate([*self._equity, self._account.equity]).clip(min=1e-9)
        on_cash = riskless_returns(self._market_data, range(self._rows[0], self._rows[-1] + 1))[1:]
        return equity[1:] / equity[:-1] - 1 - on_cash
