"""From scores to target weights. Learning and the exported actor share these steps."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ....engine.errors import SettingsError
from ....engine.features import Feature
from ....engine.features.feature import Parameters
from ....engine.features.registry import resolve
from ....engine.simulation.setup import Setup
from .options import BETA, VOLATILITY

MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal number
_LEAST_VOLATILITY = 0.1  # of the training mean: a price that has stood still is not riskless
_PRIOR_SYMBOLS = 2.0  # A few symbols say little about the spread of scores, so 1 is assumed.
_LEAST_BETA_VARIANCE = 0.01  # of that on the training dates: betas that agree need no hedge


@dataclass(frozen=True)
class Book:
    """The kind of portfolio that a setup allows. Symbols are the last axis of every tensor.

    gross, net: the limits on exposure. concentration: the largest target, in equal shares.
    volatility: the input that positions are divided by, with its scaler's mean over its scale.
    target_volatility: of one bar.
    is_wide: it has enough symbols for their ranks to say more than their values.
    beta: the input that the scores are hedged against.
    """

    shorting: bool
    gross: float
    net: float
    concentration: float
    tilt: float
    volatility: tuple[int, float] | None
    target_volatility: float | None
    is_wide: bool
    beta: int | None

    @classmethod
    def of(cls, setup: Setup, tilt: float, is_wide: bool, hedge: bool = False) -> Self:
        risk, shorting = setup.risk, setup.account.shorting
        net = math.inf if risk.max_net is None else risk.max_net
        sizes = [
            (at, entry.feature.mean / entry.feature.scale)
            for at, entry in enumerate(setup.inputs)
            if shorting and entry.feature and _is(entry.feature, VOLATILITY)
        ]
        betas = [
            at
            for at, entry in enumerate(setup.inputs)
            if entry.feature and _is(entry.feature, BETA)
        ]
        if hedge and not betas:
            raise SettingsError(
                "learner.options.hedge needs a feature that the policy to fine-tune lacks. "
                "Remove it, or train a new policy."
            )
        bars_a_year = setup.calendar.periods_per_year
        return cls(
            shorting=shorting,
            gross=risk.max_gross if shorting else min(risk.max_gross, net),
            net=net,
            concentration=setup.action.concentration,
            tilt=tilt,
            volatility=sizes[0] if sizes and sizes[0][1] > 0 else None,
            target_volatility=risk.target_volatility and risk.target_volatility / bars_a_year**0.5,
            is_wide=is_wide,
            beta=betas[0] if hedge else None,
        )

    @property
    def is_neutral(self) -> bool:
        return self.net == 0

    @property
    def is_free(self) -> bool:
        """Whether it may lean to long or short."""
        return self.shorting and not self.is_neutral

    def shares(self, live: Tensor, risks: Tensor) -> Tensor:
        """Weights of equal risk, which add up to 1."""
        shares = live / risks
        return shares / shares.sum(-1, keepdim=True).clamp_min(1e-9)

    def baseline(self, live: Tensor) -> Tensor:
        """What is held without evidence: equal weights, or nothing in a neutral book."""
        return min(self.gross, self.net, 1.0) * live / count_of(live)

    def risks(self, observations: Tensor) -> Tensor:
        """Each symbol's volatility, as a multiple of the mean on the training dates."""
        if self.volatility is None:
            return torch.ones_like(observations[..., 0])
        at, mean = self.volatility
        return (1 + observations[..., at] / mean).clamp_min(_LEAST_VOLATILITY)

    def aims(self, scores: Tensor, live: Tensor, observations: Tensor) -> Tensor:
        """The weights to move towards, for scores whose usual size is 1.

        They mostly add up to more than the limit, to which the engine scales them. So the book
        stays full while new members are bought, and while opposite aims cancel over time.
        """
        count, most = count_of(live), self.concentration
        shares = self.shares(live, self.risks(observations))
        if self.beta is not None:
            scores = _hedged(scores, observations[..., self.beta], shares) * live
        spread = (scores.square().sum(-1, keepdim=True) + _PRIOR_SYMBOLS) / (count + _PRIOR_SYMBOLS)
        scores = scores / spread.sqrt()
        if not self.shorting:
            multiples = (1 + self.tilt * scores).clamp_min(0) * live
            for _ in range(2):  # The cap is on the scaled weights, and itself lowers their mean.
                mean = (multiples.sum(-1, keepdim=True) / count).clamp_min(1)
                multiples = multiples.minimum(most * mean)
            return (multiples / count).clamp_max(1) * self.gross
        largest = most * MEAN_SIZE
        scores = scores.clamp(-largest, largest)
        if self.is_neutral:
            scores = scores - (scores * shares).sum(-1, keepdim=True)
        return scores * (self.tilt / 2 * self.gross * shares)


def count_of(live: Tensor) -> Tensor:
    return live.sum(-1, keepdim=True).clamp_min(1)


def _hedged(scores: Tensor, betas: Tensor, shares: Tensor) -> Tensor:
    """What is left of the scores by a regression on beta. A bet on beta adds only risk."""
    gaps = betas - (shares * betas).sum(-1, keepdim=True)
    variance = (shares * gaps.square()).sum(-1, keepdim=True).clamp_min(_LEAST_BETA_VARIANCE)
    return scores - gaps * ((shares * gaps * scores).sum(-1, keepdim=True) / variance)


def _is(feature: Feature, request: Parameters) -> bool:
    return feature.label == resolve(request).label
