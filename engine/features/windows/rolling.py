"""Statistics over trailing windows of one series.

A window is joined from its two halves, and those are remembered. So the work grows with the
logarithm of the window, and windows share most of it. There is no running total: a result
depends on its own window alone, to the last bit, wherever the series begins.
"""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Prices closer than this fraction count as equal: adjusting for dividends rounds each one anew.
SAME_PRICE = 1e-6
_SORTED_CELLS = 100_000  # sorted at a time, so that they stay in the processor's cache

Method = TypeVar("Method", bound=Callable[..., Any])


def remembered(method: Method) -> Method:
    """Keep a method's results for as long as its object lives."""

    @wraps(method)
    def recall(self: Any, *arguments: Any) -> Any:
        key = (method, *arguments)
        if key not in self.results:
            self.results[key] = method(self, *arguments)
        return self.results[key]

    return cast(Method, recall)


def lagged(values: np.ndarray, lag: int) -> np.ndarray:
    earlier = np.empty_like(values)
    earlier[:lag] = np.nan
    earlier[lag:] = values[: max(len(values) - lag, 0)]
    return earlier


def _joined(join: np.ufunc, recent: np.ndarray, earlier: np.ndarray, lag: int) -> np.ndarray:
    """Each of `recent`, joined with the value of `earlier` that is `lag` bars before it."""
    joined = np.empty_like(recent)
    joined[:lag] = np.nan
    join(recent[lag:], earlier[:-lag], out=joined[lag:])
    return joined


class Rolling:
    """A float64 series. Each statistic is NaN unless its whole window is known.

    Results are shared, so they must not be changed in place.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.results: dict[tuple, Any] = {}

    @cached_property
    def squares(self) -> "Rolling":
        return Rolling(self.values * self.values)

    @remembered
    def _reduced(self, join: np.ufunc, window: int) -> np.ndarray:
        if window == 1:
            return self.values
        half = window // 2
        return _joined(join, self._reduced(join, half), self._reduced(join, window - half), half)

    def sum(self, window: int) -> np.ndarray:
        return self._reduced(np.add, window)

    def max(self, window: int) -> np.ndarray:
        return self._reduced(np.maximum, window)

    def min(self, window: int) -> np.ndarray:
        return self._reduced(np.minimum, window)

    @remembered
    def mean(self, window: int) -> np.ndarray:
        return self.sum(window) / window

    @remembered
    def variance(self, window: int) -> np.ndarray:
        """Of the population. It is exactly 0 where the values are equal but for round-off."""
        mean_square = self.squares.sum(window) / window
        variance = mean_square - self.mean(window) ** 2
        variance[variance < SAME_PRICE**2 * mean_square] = 0.0
        return variance

    def std(self, window: int) -> np.ndarray:
        """Of a sample."""
        return np.sqrt(self.variance(window) * np.divide(window, window - 1))

    @remembered
    def _sum_by_age(self, window: int) -> np.ndarray:
        """The sum of each value times the bars since it."""
        if window == 1:
            return 0.0 * self.values
        half = window // 2
        earlier = self._sum_by_age(window - half) + half * self.sum(window - half)
        return _joined(np.add, self._sum_by_age(half), earlier, half)

    @remembered
    def slope(self, window: int) -> np.ndarray:
        """The rise per bar of the least-squares line."""
        products = (window - 1) / 2 * self.sum(window) - self._sum_by_age(window)
        slope = products / (window * (window**2 - 1) / 12)
        slope[self.variance(window) == 0] = 0.0
        return slope

    @remembered
    def bars_since(self, extreme: np.ufunc, window: int) -> np.ndarray:
        """Since the highest or lowest price of the window; the latest, if several are equal."""
        if window == 1:
            return np.zeros(len(self.values), dtype=np.float32)
        half = window // 2
        recent, whole = self._reduced(extreme, half), self._reduced(extreme, window)
        is_earlier = np.abs(whole - recent) > SAME_PRICE * whole
        age = self.bars_since(extreme, half)
        earlier_age = lagged(self.bars_since(extreme, window - half), half) + half
        return age + is_earlier * (earlier_age - age)

    def rank(self, window: int) -> np.ndarray:
        """The share of the window's earlier prices that are below the latest. Ties count half."""
        lower, upper = self.values * (1 - SAME_PRICE), self.values * (1 + SAME_PRICE)
        halves = np.zeros(len(self.values), dtype=np.min_scalar_type(2 * window))
        for lag in range(1, window):
            for bound in (lower, upper):
                halves[lag:] += (self.values[:-lag] < bound[lag:]).view(np.uint8)
        shares = halves / (2 * (window - 1))
        shares[: window - 1] = np.nan
        return shares

    @remembered
    def outer_quintiles(self, window: int) -> np.ndarray:
        """The quantiles 0.2 and 0.8 of prices, linearly interpolated. Shaped (2, bars)."""
        quintiles = np.full((2, len(self.values)), np.nan)
        if len(self.values) < window:
            return quintiles
        windows, step = sliding_window_view(self.values, window), _SORTED_CELLS // window + 1
        for start in range(0, len(windows), step):
            ordered = np.sort(windows[start : start + step], axis=1)
            for out, fifths in zip(quintiles[:, window - 1 + start :], (1, 4), strict=True):
                place, rest = divmod(fifths * (window - 1), 5)
                below, above = ordered[:, place], ordered[:, min(place + 1, window - 1)]
                out[:step] = below + rest / 5 * (above - below)
        return quintiles
