"""Trends in units of a symbol's own volatility, and the set `trend`.

So a bond and a barrel of oil have values of the same size, and one policy can learn from both.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ...data.bars.parsing.columns import column_name
from ..definition import Definition, define
from ..feature import Parameters
from .history import History, gap, share
from .rolling import Rolling, lagged

CARRY = "carry"  # the column that the set reads, if the data has it
_LEAST_VOLATILITY_WINDOW = 63  # Fewer returns would add more noise than they take away.
_FAST, _SLOW = 9, 3  # how many of a MACD's time scales fit in its window


def _volatility_window(window: int) -> int:
    return max(window, _LEAST_VOLATILITY_WINDOW)


def _per_volatility(values: np.ndarray, bars: History, window: int) -> np.ndarray:
    """Over the root mean square of the log returns. It is 0 if the price never moved."""
    window = _volatility_window(window)
    has_moved = bars.absolute_returns.max(window) > 0
    return share(values, np.sqrt(bars.log_returns.squares.mean(window)) * has_moved, 0.0)


def _scaled_return(bars: History, window: int = 252) -> np.ndarray:
    return _per_volatility(bars.log_returns.sum(window) / np.sqrt(window), bars, window)


def _scaled_macd(bars: History, window: int = 252) -> np.ndarray:
    """A fast exponential average of the log price, less a slow one (Baz and others, 2015).

    That is a weighted sum of returns. Leaving out those before the window bounds the warm-up.
    They normalise it by its own history, where this has a variance of 1 on a random walk.
    """
    slow, fast = (1 - scales / max(window, _FAST) for scales in (_SLOW, _FAST))
    returns, ages = bars.log_returns.values, np.arange(1, window + 1)
    macd = slow * _decayed_sum(returns, slow, window) - fast * _decayed_sum(returns, fast, window)
    return _per_volatility(macd / np.linalg.norm(slow**ages - fast**ages), bars, window)


def _decayed_sum(values: np.ndarray, decay: float, window: int) -> np.ndarray:
    """The sum of each value times `decay` to the power of its age, joined from halves."""

    @cache
    def over(length: int) -> np.ndarray:
        if length == 1:
            return values
        half = length // 2
        return over(half) + decay**half * lagged(over(length - half), half)

    return over(window)


def _breakout(bars: History, window: int = 252) -> np.ndarray:
    """From -1 at the lowest close of the window to 1 at the highest."""
    lowest, highest = bars.close.min(window), bars.close.max(window)
    return 2 * share(gap(bars.close.values, lowest), gap(highest, lowest), 0.5) - 1


def _scaled_column(
    bars: History, column: str, window: int = 63, trusted: bool = False
) -> np.ndarray:
    """A yield, such as carry, for its risk: the mean of the values that it has, over volatility.

    A quiet market makes that ratio huge. The signed root tames it, whatever the column's unit.
    """
    values = bars.column(column_name(column))
    is_known = np.isfinite(values)
    total, count = Rolling(np.where(is_known, values, 0.0)), Rolling(is_known.astype(np.float64))
    ratio = _per_volatility(total.sum(window) / count.sum(window), bars, window)
    return np.sign(ratio) * np.sqrt(np.abs(ratio))


def _definition(function: Callable[..., np.ndarray], warm_up: Callable[[int], int]) -> Definition:
    def of_window(parameters: Parameters) -> int:
        return warm_up(int(parameters["window"]))  # type: ignore[arg-type]

    return replace(define(function, "symbol"), warm_up=of_window, dtype=np.float32)


TREND_FEATURES = {
    "scaled_return": _definition(_scaled_return, _volatility_window),
    "scaled_macd": _definition(_scaled_macd, _volatility_window),
    "breakout": _definition(_breakout, lambda window: window - 1),
    "scaled_column": _definition(_scaled_column, _volatility_window),
}


def trend(windows: Sequence[int] = (21, 63, 126, 252), carry_window: int = 63) -> list[Parameters]:
    requests: list[Parameters] = [
        {"name": name, "window": window}
        for name in ("scaled_return", "scaled_macd", "breakout")
        for window in sorted(set(windows))
    ]
    if carry_window:
        requests.append({"name": "scaled_column", "column": CARRY, "window": carry_window})
    return requests
