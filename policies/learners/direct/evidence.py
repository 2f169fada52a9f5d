"""How well the networks trade the dates that they never learned from, in the real engine."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch

from ....engine.simulation.market_data import MarketData
from ....engine.simulation.replay import replay
from .book import Book
from .market import Market
from .network import Scorers, by_fold
from .profit import targets_of

_CELLS = 50_000  # that are scored at once
_RAMP = 1.5  # of the t-statistic, from no trust to all
_DAYS_A_YEAR = 365.0


class HeldOut(NamedTuple):
    """Each bar's day, and the returns over cash of the networks' book and of the baseline."""

    days: np.ndarray
    book: np.ndarray
    baseline: np.ndarray

    def with_others(self, earlier: Self) -> Self:
        """With the bars of an earlier training that lie outside these dates."""
        outside = (earlier.days < self.days[0]) | (earlier.days > self.days[-1])
        return self._make(np.r_[old[outside], new] for old, new in zip(earlier, self, strict=True))

    def alpha(self) -> np.ndarray:
        """The book's returns, less what its exposure to the baseline explains."""
        centred = self.baseline - self.baseline.mean()
        beta = centred @ self.book / max(centred @ centred, 1e-18)
        return self.book - beta * self.baseline

    def t_statistic(self) -> float:
        alpha = self.alpha()
        return float(alpha.mean() / max(alpha.std(), 1e-9) * np.sqrt(len(alpha)))


def trust_of(t_statistic: float, halfway: float) -> float:
    """How far to leave the baseline, from 0 to 1. A `halfway` of 0 asks for no evidence."""
    return float(np.clip(0.5 + (t_statistic - halfway) / _RAMP, 0, 1)) if halfway else 1.0


class Judge:
    """`fold_of` gives the network that holds out each of the market's decisions."""

    def __init__(
        self, market_data: MarketData, market: Market, book: Book, fold_of: np.ndarray
    ) -> None:
        # A halt for good would end the evidence early.
        rules = market_data.rules._replace(max_drawdown=1.0)
        self._market_data = replace(market_data, rules=rules)
        self._market, self._book, self._fold_of = market, book, fold_of
        self._rows = range(market.rows[0], len(market_data.bars))
        self._live = torch.from_numpy(market.live).float()
        self._baseline = self._returns(book.baseline(self._live))

    @torch.no_grad()
    def held_out(self, scorers: Scorers) -> HeldOut:
        """One account trades all the dates, each by the network that holds it out."""
        market, book = self._market, self._book
        aims = torch.zeros(market.live.shape)
        length = max(_CELLS // max(int(market.live.sum(axis=1).max()), 1), 1)
        for start in range(0, len(market), length):
            symbols = market.members(decisions := slice(start, start + length))
            seen, live, *_ = market.stretch(decisions, symbols)
            scores = scorers(seen, live) / by_fold(scorers.size)
            scores = scores[self._fold_of[decisions], np.arange(len(live))]
            aims[decisions, symbols] = book.aims(scores, live, book.risks(seen)).cpu()
        targets = targets_of(aims[None], scorers.pace.mean().sigmoid().cpu()[None])[0]
        days = self._market_data.quotes.days[self._rows.start + 1 :]
        return HeldOut(days, self._returns(targets * self._live), self._baseline)

    def _returns(self, targets: torch.Tensor) -> np.ndarray:
        quotes, first = self._market_data.quotes, self._rows.start
        table = np.full((len(self._rows), targets.shape[1]), np.nan, dtype=np.float32)
        table[self._market.rows - first] = targets.numpy()
        equity = replay(self._market_data, self._rows, table).equity.clip(min=1e-9)
        on_cash = quotes.cash_rate[first + 1 :] * np.diff(quotes.days[first:]) / _DAYS_A_YEAR
        return equity[1:] / equity[:-1] - 1 - on_cash
