"""What fills would have cost at a later price, where the open is the print that the decision saw.

A close lands on the bid or the ask, and the next close undoes that on average. If the next open
repeats the close, a simulated fill collects this bounce, which no real order could.
"""

import numpy as np

from ..decision.history import History
from ..simulation.market_data import MarketData

_BLOCK = 60  # bars that are judged together, as a vendor's opens may change over the years
LEAST_BARS = 4 * _BLOCK
_LEAST_GAP = 0.1  # of a bar's move
_MEDIAN_SIZE, _MEAN_SIZE = 0.674, 0.798  # of a normal variable, in standard deviations


def repricing_costs(history: History, market_data: MarketData, rows: range) -> np.ndarray:
    """For each of `rows`, in cash: what moving the doubtful fills to a later price would cost.

    A fill is doubtful if its open is not independent of the close before it. It moves to the
    first close that differs from that one, and the cost is booked there.
    """
    costs = np.zeros(len(rows))
    first = max(min(rows.start, rows.stop - LEAST_BARS), 0)
    earlier = rows.start - first
    for symbol in np.flatnonzero(history.filled[:-1].any(axis=0)):
        opens = market_data.quotes.fill_price[first : rows.stop, symbol]
        closes = market_data.quotes.close[first : rows.stop, symbol]
        repeats = _repeats_close(opens, closes)[earlier:]
        opens, closes = opens[earlier:], closes[earlier:]
        filled = np.r_[0.0, history.filled[:-1, symbol]]
        fills = np.flatnonzero(repeats & (filled != 0))
        changes = np.r_[np.flatnonzero(np.diff(closes)) + 1, len(closes) - 1]
        later = changes[changes.searchsorted(fills)]
        np.add.at(costs, later, filled[fills] * (closes[later] - opens[fills]))
    return costs


def _repeats_close(opens: np.ndarray, closes: np.ndarray) -> np.ndarray:
    """Which of one symbol's opens lie too near the close before to be a price of their own."""
    repeats = np.zeros(len(opens), bool)
    bars = np.flatnonzero((opens[1:] > 0) & (closes[:-1] > 0)) + 1
    if not len(bars):
        return repeats
    gaps = np.abs(np.log(opens[bars] / closes[bars - 1]))
    moves = np.log(closes[bars] / closes[bars - 1])
    blocks = np.arange(len(bars)) * max(len(bars) // _BLOCK, 1) // len(bars)

    def block_mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(blocks, values) / np.bincount(blocks))[blocks]

    # A print of its own would differ from the close by more than the bounce.
    least = np.maximum(_LEAST_GAP * block_mean(np.abs(moves)) / _MEAN_SIZE, _bounce(moves))
    mostly_near = block_mean(gaps <= _MEDIAN_SIZE * least) > 0.5
    repeats[bars] = mostly_near | (gaps <= least / 5)
    return repeats


def _bounce(moves: np.ndarray) -> float:
    """Roll's estimate of the noise in a close, from the part of a reversal that is not chance."""
    if len(moves) < 3:
        return 0.0
    reversals = -moves[1:] * moves[:-1]
    return float(np.sqrt(max(reversals.mean() - 2 * reversals.std() / np.sqrt(len(moves)), 0.0)))
