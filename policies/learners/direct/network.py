"""The networks of all the folds as one batch, and the actor that averages them."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ....engine.simulation.setup import Setup
from ...settings import Learner
from .book import Book, count_of

TARGET, LIVE, ROLES = 0, 1, 3  # the first columns of an observation, and their number
_FIRST_SPEED = 0.2


class Scorers(nn.Module):
    """A linear path beside a small network, for each fold. The fold is each tensor's first axis.

    linear: a weight for each feature, and last the lean to long or short, if the book has one.
    timing: the share of the symbols' mean score that is kept. With none, only their order counts.
    pace: the logit of the share of the way to its aim that a target moves in one decision.
    size: the root mean square of the scores on the training dates.
    """

    def __init__(self, folds: int, setup: Setup, learner: Learner, book: Book) -> None:
        super().__init__()
        widths = (setup.size - ROLES, *(learner.network or ()))
        self.is_free = book.shorting and not book.is_neutral
        self.activation = nn.ReLU() if learner.activation == "relu" else nn.Tanh()
        self.linear = nn.Parameter(torch.randn(folds, 1, widths[0] + 1) * 1e-3)
        self.layers = nn.ParameterList(
            torch.randn(folds, after, before) / max(before, 1) ** 0.5
            for before, after in pairwise(widths)
        )
        self.offsets = nn.ParameterList(torch.randn(folds, n, 1) * 0.5 for n in widths[1:])
        self.output = nn.Parameter(torch.zeros(folds, 1, widths[-1]))
        timing = 0.0 if book.is_neutral else 0.5 if self.is_free else 1 / len(setup.symbols)
        self.timing = nn.Parameter(torch.full((folds,), timing), not book.is_neutral)
        self.pace = nn.Parameter(torch.full((folds,), _FIRST_SPEED).logit())
        self.size = nn.Buffer(torch.ones(folds))
        self.is_deep = nn.Buffer(torch.tensor(False))

    @property
    def speed(self) -> Tensor:
        return self.pace.sigmoid()

    def forward(self, observations: Tensor, live: Tensor) -> Tensor:
        """(bars, symbols, inputs) to unscaled scores, (folds, bars, symbols)."""
        folds, inputs = len(self.linear), observations.flatten(0, 1)[:, ROLES:].T
        if self.is_deep:
            first = torch.cat([self.linear[..., :-1], self.layers[0]], dim=1)
            sums = (first.flatten(0, 1) @ inputs).reshape(folds, first.shape[1], -1)
            scores, hidden = sums.split([1, len(self.layers[0][0])], dim=1)
            hidden = self.activation(hidden + self.offsets[0])
            for layer in range(1, len(self.layers)):
                hidden = self.activation(self.layers[layer] @ hidden + self.offsets[layer])
            scores = scores + self.output @ hidden
        else:
            scores = self.linear[:, 0, :-1] @ inputs
        scores = scores.reshape(folds, *live.shape)
        mean = (scores * live).sum(-1, keepdim=True) / count_of(live)
        common = (by_fold(self.timing) - 1) * mean
        if self.is_free:
            common = common + self.linear[..., -1:]
        return (scores + common) * live


class CrossSectionActor(nn.Module):
    """One account's observations, a row a symbol, to its target weights.

    trust: how far it leaves its baseline, from 0 to 1.
    """

    def __init__(self, scorers: Scorers, book: Book, trust: float) -> None:
        super().__init__()
        self.scorers, self.book, self.trust = scorers, book, trust
        self.speed = scorers.pace.mean().sigmoid().item() if trust else 1.0

    def forward(self, observations: Tensor) -> Tensor:
        book, bar = self.book, observations.unsqueeze(0)
        last, live = bar[..., TARGET], bar[..., LIVE]
        aims = book.baseline(live)
        if self.trust:
            scores = (self.scorers(bar, live) / by_fold(self.scorers.size)).mean(dim=0)
            aims = aims + self.trust * (book.aims(scores, live, book.risks(bar)) - aims)
        # A new account has no targets to move from.
        is_new = (last.abs().sum() == 0).to(aims.dtype)
        speed = self.speed + (1 - self.speed) * is_new
        return ((last + speed * (aims - last)) * live).reshape(-1, 1)


def by_fold(values: Tensor) -> Tensor:
    """Shaped to go with (folds, bars, symbols)."""
    return values.reshape(-1, 1, 1)
