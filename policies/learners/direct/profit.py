"""What a stretch of targets earns, in a form that has a gradient.

This is the one twin of the engine, and a test holds it to the engine. It leaves out the no-trade
band, lots, stops and halts. Tensors are (folds, decisions, symbols).
"""

from torch import Tensor
from torch.nn.functional import pad

from .book import Book, count_of
from .market import Stretch

_TINY = 1e-9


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
