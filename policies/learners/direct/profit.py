"""What a stretch of aims earns, in a form that has a gradient.

This is the one twin of the engine, and a test holds it to the engine. It leaves out the no-trade
band, lots, stops and halts. Tensors are (folds, decisions, symbols).
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .book import Book, count_of
from .market import Stretch
from .network import by_fold

_CHUNK = 64  # decisions that are summed by one product of matrices
_TINY = 1e-9


def targets_of(aims: Tensor, speed: Tensor) -> Tensor:
    """As the actor gives them: the first aim, and then `speed` of the way to each of the rest."""
    steps = torch.cat([aims[:, :1], by_fold(speed) * aims[:, 1:]], dim=1)
    return _decayed_sums(steps, torch.log1p(-speed.clamp_max(1 - 1e-6)))


def _decayed_sums(steps: Tensor, log_decay: Tensor) -> Tensor:
    """y[t] = steps[t] + decay * y[t - 1], without a loop over t."""
    folds, length, symbols = steps.shape
    ages = torch.arange(min(length, _CHUNK), device=steps.device)
    lags = ages[:, None] - ages
    # Beyond e^-30, products would be subnormal numbers, which are slow.
    powers = by_fold(log_decay) * lags.clamp_min(0)
    decays = powers.clamp_min(-30).exp() * ((lags >= 0) & (powers > -30))
    if length <= _CHUNK:
        return decays @ steps
    chunks = pad(steps, (0, 0, 0, -length % _CHUNK)).reshape(folds, -1, _CHUNK, symbols)
    within = decays[:, None] @ chunks
    carried = pad(_decayed_sums(within[:, :-1, -1], log_decay * _CHUNK), (0, 0, 1, 0))
    fading = decays[:, :, 0] * log_decay.exp()[:, None]
    sums = within + fading[:, None, :, None] * carried[:, :, None]
    return sums.flatten(1, 2)[:, :length]


def weights_of(targets: Tensor, stretch: Stretch, book: Book) -> Tensor:
    """The targets within the limits on exposure."""
    weights = targets * stretch.live
    if book.shorting and book.net < book.gross:
        long, short = weights.clamp_min(0), (-weights).clamp_min(0)
        longs, shorts = long.sum(-1, keepdim=True), short.sum(-1, keepdim=True)
        weights = long * _share(shorts + book.net, longs) - short * _share(longs + book.net, shorts)
    if book.target_volatility:
        # The engine measures the book's volatility. Here the symbols count as independent.
        risks = (weights * book.risks(stretch.observations)).square().sum(-1, keepdim=True)
        return weights / (risks * count_of(stretch.live) + _TINY).sqrt()
    return weights * _share(book.gross, weights.abs().sum(-1, keepdim=True))


def _share(room: Tensor | float, asked: Tensor) -> Tensor:
    return (room / asked.clamp_min(_TINY)).clamp_max(1)


def profits_of(weights: Tensor, stretch: Stretch, book: Book, cost_multiple: float) -> Tensor:
    """(folds, decisions) of returns after costs. The first purchases are free."""
    trades = pad(weights.diff(dim=1).abs(), (0, 0, 1, 0))
    profits = weights * stretch.returns - trades * (cost_multiple * stretch.trade_costs)
    if book.shorting:
        profits = profits + weights.clamp_max(0) * stretch.short_costs
    return profits.sum(-1)
