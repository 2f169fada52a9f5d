"""The networks of all the folds as one batch, and the actor that averages them."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ....engine.simulation.setup import Setup
from ...settings import Learner
from .book import Book, count_of

TARGET, LIVE, ROLES = 0, 1, 3  # the first columns of an observation, and their number
_LEAST_VARIANCE = 1e-3  # A feature that all the symbols share has no ranks.


def inputs_of(observations: Tensor, live: Tensor, book: Book) -> list[Tensor]:
    """The features, (bars, symbols, features), and in a wide book their ranks.

    A rank is a feature squashed to about its place among the bar's members, from -1 to 1. With
    both, even the linear path can treat an extreme value as other than a high one.
    """
    features = observations[..., ROLES:]
    if not book.is_wide:
        return [features]
    shares = (live / count_of(live)).unsqueeze(-2)
    gaps = features - shares @ features
    gaps *= 2 / (shares @ gaps.square() + _LEAST_VARIANCE).sqrt()
    return [features, gaps.sigmoid_().mul_(2).sub_(1)]  # tanh, but several times as fast


def input_count(features: int, book: Book) -> int:
    """With one more for the lean."""
    return (2 * features if book.is_wide else features) + 1


class Scorers(nn.Module):
    """A linear path beside a small network, for each fold. The fold is each tensor's first axis.

    linear: weights for the features, then for any ranks, and last the lean to long or short.
    pace: the logit of the share of the way to its aim that a target moves in one decision.
    timing: the share of the symbols' mean score that is kept. With none, only their order counts.
    size: the root mean square of the scores on the training dates.
    is_deep: whether the network is used.
    """

    def __init__(self, folds: int, setup: Setup, learner: Learner, book: Book) -> None:
        super().__init__()
        widths = (setup.size - ROLES, *(learner.network or ()))
        self.can_lean = book.is_free
        self.activation = nn.Tanh() if learner.activation == "tanh" else nn.ReLU(inplace=True)
        self.linear = nn.Parameter(torch.zeros(folds, 1, input_count(widths[0], book)))
        self.layers = nn.ParameterList(
            torch.randn(folds, after, before) / max(before, 1) ** 0.5
            for before, after in pairwise(widths)
        )
        self.offsets = nn.ParameterList(torch.randn(folds, width, 1) / 2 for width in widths[1:])
        self.output = nn.Parameter(torch.zeros(folds, 1, widths[-1]))
        self.pace = nn.Parameter(torch.zeros(folds))
        self.timing = nn.Buffer(torch.zeros(folds))
        self.size = nn.Buffer(torch.ones(folds))
        self.is_deep = nn.Buffer(torch.tensor(False))

    @property
    def speed(self) -> float:
        """The one speed at which the folds trade together."""
        return self.pace.mean().sigmoid().item()

    def forward(self, inputs: list[Tensor], live: Tensor) -> Tensor:
        """Unscaled scores, (folds, bars, symbols)."""
        features, *ranks = (part.flatten(0, 1).T for part in inputs)
        width = len(features)
        scores = self.linear[:, 0, :width] @ features
        if ranks:
            scores = scores + self.linear[:, 0, width:-1] @ ranks[0]
        if self.is_deep:
            scores = scores + self._network(features)
        scores = scores.reshape(len(self.linear), *live.shape)
        mean = (scores * live).sum(-1, keepdim=True) / count_of(live)
        common = (by_fold(self.timing) - 1) * mean
        if self.can_lean:
            common = common + self.linear[..., -1:]
        return (scores + common) * live

    def _network(self, features: Tensor) -> Tensor:
        # The folds share their inputs, so their first layers are one product.
        folds, width, _ = self.layers[0].shape
        hidden = (self.layers[0].flatten(0, 1) @ features).add_(self.offsets[0].flatten(0, 1))
        hidden = self.activation(hidden).reshape(folds, width, -1)
        for layer in range(1, len(self.layers)):
            hidden = self.activation(self.layers[layer] @ hidden + self.offsets[layer])
        return (self.output @ hidden)[:, 0]

    def scaled(self, inputs: list[Tensor], live: Tensor) -> Tensor:
        """Scores whose usual size is 1."""
        return self(inputs, live) / by_fold(self.size)


def size_of(scores: Tensor, live: Tensor) -> Tensor:
    """Each fold's root mean square."""
    return (scores.square().sum(dim=(1, 2)) / live.sum().clamp_min(1) + 1e-12).sqrt()


class CrossSectionActor(nn.Module):
    """One account's observations, a row a symbol, to its target weights.

    trust: how far it leaves its baseline, from 0 to 1.
    """

    def __init__(self, scorers: Scorers, book: Book, trust: float) -> None:
        super().__init__()
        self.scorers, self.book, self.trust = scorers, book, trust
        self.speed = scorers.speed if trust else 1.0

    def forward(self, observations: Tensor) -> Tensor:
        book, bar = self.book, observations.unsqueeze(0)
        last, live = bar[..., TARGET], bar[..., LIVE]
        aims = book.baseline(live)
        if self.trust:
            scores = self.scorers.scaled(inputs_of(bar, live, book), live).mean(dim=0)
            aims = aims + self.trust * (book.aims(scores, live, bar) - aims)
        # A new account has no targets to move from.
        is_new = (last.abs().sum() == 0).to(aims.dtype)
        speed = self.speed + (1 - self.speed) * is_new
        return ((last + speed * (aims - last)) * live).reshape(-1, 1)


def by_fold(values: Tensor) -> Tensor:
    """Shaped to go with (folds, bars, symbols)."""
    return values.reshape(-1, 1, 1)
