"""A baseline as a Backtrader strategy."""

import numpy as np

from ..engine.simulation.market_data import MarketData
from .planned import PlannedStrategy
from .sources import PreparedSource


class BaselineStrategy(PlannedStrategy):
    """Trades a table of target weights that has a row for each of `rows`."""

    def __init__(self, weights: np.ndarray, market_data: MarketData, rows: range) -> None:
        self.weights, self.rows = weights, rows
        self.follow(PreparedSource(market_data, self.named_feeds()))

    def choose(self, market_data: MarketData, row: int) -> np.ndarray:
        return self.weights[row - self.rows.start]
