"""Each input as a portfolio of its own, from which a linear policy's profit follows."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from ..book import Book, count_of
from ..following import followed
from ..market import Market
from ..network import input_count, inputs_of

_COST_EVERY = 16  # decisions: turnover varies little, so a sample measures it
_CALM_WINDOW = 21  # decisions


class InputPortfolios(NamedTuple):
    """Targets follow an input at some speed. The last input is 1, and so holds the market.

    returns: (decisions, inputs). common: the part that is due to the input's mean over symbols.
    turnover: (inputs, inputs). Weights w pay about 0.8 * sqrt(w @ turnover @ w) a decision.
    noise: the variance of such a portfolio, if no two symbols moved together.
    """

    returns: Tensor
    common: Tensor
    turnover: Tensor
    noise: float


def input_portfolios(market: Market, book: Book, speed: float) -> InputPortfolios:
    """One pass over the bars."""
    inputs, device = input_count(market.width, book), market.device
    last = torch.zeros(market.live.shape[1], inputs, device=device)
    turnover, samples = torch.zeros(inputs, inputs, device=device), 0
    returns, means, market_returns, noises = [], [], [], []
    for decisions, symbols in market.pieces():
        observations, live, earned, trade_costs, _ = market.stretch(decisions, symbols)
        shares, earned = book.shares(live, book.risks(observations)), earned * live
        aims = torch.cat([*inputs_of(observations, live, book), live[..., None]], dim=-1)
        aims *= shares[..., None]
        means.append(aims.sum(dim=1))
        targets = followed(aims, speed, last[symbols])
        last[symbols] = targets[-1]
        returns.append((earned[:, None] @ targets)[:, 0])
        market_returns.append((shares * earned).sum(dim=1))
        noises.append((shares * earned).square().sum(dim=1))

        before, after = slice(0, -1, _COST_EVERY), slice(1, None, _COST_EVERY)
        costs = (trade_costs * live * count_of(live).sqrt())[after]
        paid = ((targets[after] - targets[before]) * costs[..., None]).flatten(0, 1)
        turnover += paid.T @ paid
        samples += len(costs)
    common = followed(torch.cat(means), speed, last.new_zeros(inputs))
    common *= torch.cat(market_returns)[:, None]
    weights = _calm(noise := torch.cat(noises).cpu())
    return InputPortfolios(
        returns=torch.cat(returns).cpu() * weights[:, None],
        common=common.cpu() * weights[:, None],
        turnover=turnover.cpu() / max(samples, 1),
        noise=max((noise * weights**2).mean().item(), 1e-18),
    )


def _calm(noise: Tensor) -> Tensor:
    """A weight for each decision, with a mean of 1. A turbulent month says less than a calm one."""
    padded = pad(noise[None], (_CALM_WINDOW // 2,) * 2, mode="replicate")
    local = avg_pool1d(padded, _CALM_WINDOW, stride=1)[0]
    # Prices that stand still for a while must not take all the weight.
    weights = 1 / (local + 0.1 * local.mean() + 1e-18)
    return weights / weights.mean()
