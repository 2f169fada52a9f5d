"""Signals with less weight on what correlated symbols say together.

Ten bond futures that all rise are one bet, not ten. At each bar, a feature's values across the
universe are multiplied by the inverse of the symbols' correlation matrix, as in Markowitz's
portfolio. The matrix is shrunk far towards the identity, so that errors in it matter little.
"""

from collections.abc import Sequence

import numpy as np

from ...data.bars import Bars
from .cells import Cells

WINDOW = 252  # bars
_HORIZON = 3  # bars in a return: markets close at different times, which hides a day's correlation
_TRUST = 0.2  # the weight of the measured correlations, beside the identity


def decorrelate(columns: Sequence[np.ndarray], bars: Bars, cells: Cells, stale: np.ndarray) -> None:
    """Change the features' cells in place, together since they share the correlations.

    A missing value counts as 0, and stays missing. The `stale` cells get no value, and nor do
    those of a symbol that has fewer bars than the window.
    """
    first = max(cells.first_row - WINDOW, 0)
    prices = np.log(bars.last_close[first:].T, order="C")
    moves = prices[:, _HORIZON:] - prices[:, :-_HORIZON]
    symbols = cells.places % cells.symbol_count
    counted = bars.warm(WINDOW).take(cells.places)
    counted[stale] = False
    values = np.column_stack(columns).astype(np.float32, copy=False)
    values[~counted] = np.nan
    for row in range(max(cells.first_row, WINDOW), len(bars)):
        span = cells.span(range(row, row + 1))
        if len(chosen := span.start + np.flatnonzero(counted[span])):
            window = slice(row - first - WINDOW, row - first - _HORIZON + 1)
            is_missing = np.isnan(signals := values[chosen])
            solved = _solved(moves[symbols[chosen], window], np.where(is_missing, 0.0, signals))
            values[chosen] = np.where(is_missing, np.nan, solved)
    for column, decorrelated in zip(columns, values.T, strict=True):
        column[:] = decorrelated


def _solved(moves: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """moves: (symbols, returns), which are used up. signals: (symbols, features)."""
    sizes = np.sqrt(np.einsum("sr,sr->s", moves, moves))
    moves *= np.sqrt(_TRUST / (1 - _TRUST)) / np.where(sizes > 0, sizes, np.inf)[:, None]
    if len(moves) <= moves.shape[1]:
        return _ridge(moves, signals) / (1 - _TRUST)
    # Woodbury's identity keeps the work in proportion to the number of symbols.
    return (signals - moves @ _ridge(moves.T, moves.T @ signals)) / (1 - _TRUST)


def _ridge(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.linalg.solve(rows @ rows.T + np.eye(len(rows)), targets)
