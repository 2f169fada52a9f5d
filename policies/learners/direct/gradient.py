"""One update of all the folds' networks, up the gradient of their ratios on a stretch of bars."""

import math

import numpy as np
import torch
from torch import Tensor

from ...settings import Learner
from .book import Book, count_of
from .market import Market, Stretch
from .network import Scorers, by_fold
from .options import CELLS, options_of
from .profit import profits_of, targets_of, weights_of

_LEAST_LENGTH, _LEAST_SYMBOLS = 64, 32
_MEMORIES = 6  # A stretch is this many times as long as a target takes to reach its aim.
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread the stretches evenly over the dates.
_MOMENTUM, _SMOOTHING = 0.9, 0.98
_RATES = {"pace": 8.0, "timing": 2.0, "layers": 2.0, "offsets": 2.0}  # times the learning rate


class Ascent:
    """learnable: (folds, decisions), True where that fold's network may learn."""

    def __init__(
        self, scorers: Scorers, market: Market, book: Book, learnable: np.ndarray, learner: Learner
    ) -> None:
        self._scorers, self._market, self._book, self._learner = scorers, market, book, learner
        self._learnable = torch.tensor(learnable, dtype=torch.float32, device=market.device)
        self._rate = options_of(learner).learning_rate
        self._symbols = max(market.live.sum(axis=1).mean(), 1.0)
        self.moments = {
            name: torch.zeros((2, *values.shape), device=market.device)
            for name, values in scorers.named_parameters()
        }

    def update(self, number: int, age: int, left: float) -> float:
        """`age` counts the updates of this phase, and `left` is the share of it still to come.

        Gives the networks' mean ratio on the stretch, for one decision.
        """
        decisions, symbols = self._drawn(number)
        stretch, counted = self._market.stretch(decisions, symbols), self._learnable[:, decisions]
        ratios, size = self._ratios(stretch, counted, is_first=age == 0)
        shares = counted.mean(dim=1)
        self._scorers.zero_grad()
        # Only the scores' direction counts, so their gradient would shrink as they grow.
        ((self._penalty() - ratios) * shares * size).sum().backward()
        self._step(age, self._rate * left)
        return ((ratios * shares).sum() / shares.sum().clamp_min(1e-9)).item()

    def _drawn(self, number: int) -> tuple[slice, np.ndarray]:
        """A narrow market is taken over many dates, and a wide one on some of its symbols."""
        market, seed = self._market, self._learner.seed
        memory = 1 / self._scorers.speed.mean().item()
        length = max(_LEAST_LENGTH, CELLS / self._symbols, min(_MEMORIES * memory, CELLS))
        length = min(int(length), len(market))
        place = (np.random.default_rng(seed).random() + number * _GOLDEN) % 1
        start = int(np.clip(place * len(market) - length / 2, 0, len(market) - length))
        decisions = slice(start, start + length)
        symbols, most = market.members(decisions), max(1.25 * CELLS // length, _LEAST_SYMBOLS)
        if len(symbols) > most:
            random = np.random.default_rng([seed, number])
            symbols = np.sort(random.choice(symbols, int(most), replace=False))
        return decisions, symbols

    def _ratios(self, stretch: Stretch, counted: Tensor, is_first: bool) -> tuple[Tensor, Tensor]:
        """Each fold's Sharpe ratio; for a long-only book, that of its return over equal weight."""
        scorers, book, live = self._scorers, self._book, stretch.live
        scores = scorers(stretch.observations, live)
        size = (scores.square().sum(dim=(1, 2)) / live.sum().clamp_min(1) + 1e-12).sqrt()
        scorers.size.lerp_(size.detach(), 1.0 if is_first else 0.1)
        aims = book.aims(scores / by_fold(size), live, book.risks(stretch.observations))
        weights = weights_of(targets_of(aims, scorers.speed), stretch, book)
        profits = profits_of(weights, stretch, book, self._learner.cost_aversion)
        if not book.shorting:
            equal = weights_of(book.gross * live[None] / count_of(live), stretch, book)
            profits = profits - (equal * stretch.returns).sum(-1)
        count = counted.sum(dim=1).clamp_min(1)
        mean = (profits * counted).sum(dim=1) / count
        variance = ((profits - mean[:, None]).square() * counted).sum(dim=1) / count
        # A fold with few of these dates, or a book that barely moves, would seem riskless.
        floor = (stretch.returns * live).square().sum() / live.sum().clamp_min(1) + 1e-12
        return mean / (variance + 0.01 * floor / self._symbols).sqrt(), size.detach()

    def _penalty(self) -> Tensor:
        """A lasso. It takes about `2 * sparsity` off each input's t-statistic."""
        weights = self._scorers.linear[:, 0]
        spread = weights.abs().sum(dim=1) / (weights.square().sum(dim=1) + 1e-12).sqrt()
        return 2 * (self._learner.sparsity or 0.0) * spread / math.sqrt(len(self._market))

    @torch.no_grad()
    def _step(self, age: int, rate: float) -> None:
        """AdamW, but with one scale for all of a fold's weights in a layer.

        With a scale for each weight, an input that says nothing would move as fast as the best.
        """
        for name, values in self._scorers.named_parameters():
            if values.grad is None or not values.numel():
                continue
            first, second = self.moments[name]
            squares = values.grad.square().reshape(len(values), -1).mean(dim=1)
            squares = squares.reshape(-1, *[1] * (values.ndim - 1)).expand_as(values)
            first.lerp_(values.grad, 1 - _MOMENTUM if age else 1.0)
            second.lerp_(squares, max(1 - _SMOOTHING, 1 / (age + 1)))
            own_rate = rate * _RATES.get(name.partition(".")[0], 1.0)
            if values.ndim > 1:
                values *= 1 - min(own_rate * (self._learner.weight_decay or 0.0), 1.0)
            values -= own_rate * first / (second.sqrt() + 1e-12)
