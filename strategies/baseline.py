"""A baseline as a Backtrader strategy."""

import numpy as np

from ..engine.tape import Tape
from .planned import PlannedStrategy
from .tapes import WholeTape


class BaselineStrategy(PlannedStrategy):
    """Trades a table of target weights that has a row for each of `rows`."""

    def __init__(self, weights: np.ndarray, tape: Tape, rows: range) -> None:
        self.weights, self.rows = weights, rows
        self.follow(WholeTape(tape, self.named_feeds()))

    def choose(self, tape: Tape, row: int) -> np.ndarray:
        return self.weights[row - self.rows.start]
