"""The training bars as the direct learner sees them: a row for each decision."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ....engine.decision import state
from ....engine.simulation.market_data import MarketData
from .network import LIVE, ROLES

_PIECE_CELLS, _LEAST_PIECE = 4500, 4  # Small pieces stay in the cache.


class Stretch(NamedTuple):
    """Consecutive decisions on some symbols. Each tensor starts (decisions, symbols).

    returns: what a target earns until the next one is filled, less funding.
    trade_costs, short_costs: for each unit of weight that is traded, and that is held short.
    """

    observations: Tensor
    live: Tensor
    returns: Tensor
    trade_costs: Tensor
    short_costs: Tensor


class Market:
    """`rows` are the bars on which a policy decides. The features are read in place, not copied.

    live: (decisions, symbols). breadth: how many are live, on average.
    width: the number of features.
    """

    def __init__(self, market_data: MarketData, learn: range, delay: float, device: str) -> None:
        conditions, quotes = market_data.conditions, market_data.quotes
        rows = np.arange(learn.start, learn.stop)
        self.rows = rows = rows[conditions.decides[rows] | (rows == learn.start)]
        self.live = conditions.features[rows, :, LIVE] > 0
        self.breadth = max(float(self.live.sum(axis=1).mean()), 1.0)
        self.device, self.width = device, market_data.setup.size - ROLES
        self._features = self._tensor(conditions.features)
        self._market_features = self._tensor(conditions.market_features)
        returns = _earnable_returns(market_data, rows, learn.stop)
        returns[:-1] += delay * (returns[1:] - returns[:-1])
        self._returns = self._tensor(returns)
        self._trade_costs = self._tensor(_trade_costs(market_data, rows))
        years = np.diff(quotes.days[rows], append=quotes.days[rows[-1]]) / state.DAYS_A_YEAR
        self._years = self._tensor(years)
        self._borrow = self._tensor(quotes.costs[state.BORROW] * (not market_data.rules.is_futures))

    def __len__(self) -> int:
        return len(self.rows)

    def members(self, decisions: slice) -> np.ndarray:
        """The symbols that are live at any of them."""
        symbols = np.flatnonzero(self.live[decisions].any(axis=0))
        return symbols if len(symbols) else np.arange(1)  # Tensors with no cells cannot be shaped.

    def pieces(self) -> Iterator[tuple[slice, np.ndarray]]:
        """All the decisions with their members, a few at a time."""
        length = max(_PIECE_CELLS // max(int(self.live.sum(axis=1).max()), 1), _LEAST_PIECE)
        for start in range(0, len(self), length):
            decisions = slice(start, min(start + length, len(self)))
            yield decisions, self.members(decisions)

    def stretch(self, decisions: slice, symbols: np.ndarray) -> Stretch:
        rows, columns = (
            torch.tensor(a, device=self.device) for a in (self.rows[decisions], symbols)
        )
        cells = rows[:, None] * self._features.shape[1] + columns
        observations = self._features.flatten(0, 1).index_select(0, cells.ravel())
        observations = observations.reshape(*cells.shape, observations.shape[1])
        if self._market_features.shape[1]:
            shared = self._market_features[rows, None].expand(*cells.shape, -1)
            observations = torch.cat([observations, shared], dim=-1)
        return Stretch(
            observations=observations,
            live=observations[..., LIVE].contiguous(),
            returns=self._returns[decisions, columns],
            trade_costs=self._trade_costs[decisions, columns],
            short_costs=self._years[decisions, None] * self._borrow[columns],
        )

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32, copy=False)).to(self.device)


def _earnable_returns(market_data: MarketData, rows: np.ndarray, stop: int) -> np.ndarray:
    """From the price at which each decision can be filled to that of the next.

    An order waits through a suspension, and through an open at the price limit. So the move in
    that time goes to the target from before it, and the targets that could not trade earn nothing.
    """
    quotes, last = market_data.quotes, stop - 1
    prices = np.empty((stop - rows[0], len(market_data.bars.symbols)))
    prices[:-1], prices[-1] = quotes.fill_price[rows[0] + 1 : stop], quotes.close[last]
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = np.abs(prices[:-1] / quotes.close[rows[0] : last] - 1)
    can_fill = np.ones(prices.shape, dtype=bool)
    can_fill[:-1] = gaps < quotes.costs[state.PRICE_LIMIT]
    can_fill[:-1] &= market_data.conditions.tradable[rows[0] : last]
    places = np.where(can_fill, np.arange(len(prices), dtype=np.int32)[:, None], len(prices))
    filled = np.minimum.accumulate(places[::-1], axis=0)[::-1][rows - rows[0]]
    prices = np.take_along_axis(prices, filled, axis=0)

    returns = np.zeros(prices.shape, dtype=np.float32)
    with np.errstate(divide="ignore", invalid="ignore"):
        returns[:-1] = np.where(prices[:-1] > 0, prices[1:] / prices[:-1] - 1, 0.0)
    if len(quotes.funding_rate):
        paid = np.cumsum(quotes.funding_rate[rows[0] : stop], axis=0)
        returns[:-1] -= np.diff(np.take_along_axis(paid, filled, axis=0), axis=0)
    return returns


def _trade_costs(market_data: MarketData, rows: np.ndarray) -> np.ndarray:
    """Costs that are not proportional are taken at a typical trade: half an equal share."""
    quotes, costs, rules = market_data.quotes, market_data.quotes.costs, market_data.rules
    trade = 0.5 * market_data.setup.account.cash / market_data.conditions.live_count[rows, None]
    rates = np.maximum(costs[state.COMMISSION], costs[state.MIN_COMMISSION] / trade)
    rates += costs[state.SLIPPAGE]
    if costs[state.PER_SHARE].any() or rules.has_impact:
        close = np.where(quotes.close[rows] > 0, quotes.close[rows], np.inf)
        rates += costs[state.PER_SHARE] * quotes.shares_per_unit[rows] / close
        units = trade / close
        share = units / np.maximum(np.maximum(quotes.volume[rows], units), 1e-300)
        rates += costs[state.IMPACT] * np.sqrt(share)
    return rates
