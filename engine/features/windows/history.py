"""The series that window features are made of."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .rolling import SAME_PRICE, Rolling, lagged, remembered

MARKET_RETURN = "market return"  # read like a column


def gap(price: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """One price over another, minus 1. It is exactly 0 for equal prices, so that they tie."""
    gaps = price / reference
    gaps -= 1
    gaps *= np.abs(gaps) > SAME_PRICE
    return gaps


def share(part: np.ndarray, whole: np.ndarray, of_nothing: float) -> np.ndarray:
    shares = part / whole
    shares[whole == 0] = of_nothing
    return shares


class History:
    """The own bars of many symbols, one symbol after another, as `read` gives each column.

    A window at the start of a symbol reaches into the symbol before it. Those values lie within
    the feature's warm-up, and the caller discards them.
    """

    def __init__(self, read: Callable[[str], np.ndarray]) -> None:
        self._read = read
        self.results: dict[tuple, Any] = {}

    def column(self, name: str) -> np.ndarray:
        return self._read(name)

    def _price(self, name: str) -> Rolling:
        prices = self._read(name)
        return Rolling(np.where(np.isnan(prices), self.close.values, prices))

    @cached_property
    def open(self) -> Rolling:
        return self._price("open")

    @cached_property
    def high(self) -> Rolling:
        return self._price("high")

    @cached_property
    def low(self) -> Rolling:
        return self._price("low")

    @cached_property
    def close(self) -> Rolling:
        return Rolling(self._read("close"))

    @cached_property
    def volume(self) -> Rolling:
        return Rolling(self._read("volume"))

    @cached_property
    def market_returns(self) -> Rolling:
        """It is 0 on a bar for which no member has a return."""
        return Rolling(np.nan_to_num(self._read(MARKET_RETURN)))

    @cached_property
    def previous_close(self) -> np.ndarray:
        return lagged(self.close.values, 1)

    @cached_property
    def returns(self) -> Rolling:
        return Rolling(gap(self.close.values, self.previous_close))

    @cached_property
    def log_returns(self) -> Rolling:
        return Rolling(np.log1p(self.close.values / self.previous_close - 1))

    @cached_property
    def absolute_returns(self) -> Rolling:
        return Rolling(np.abs(self.returns.values))

    @cached_property
    def overnight_returns(self) -> Rolling:
        return Rolling(np.log1p(gap(self.open.values, self.previous_close)))

    @cached_property
    def intraday_returns(self) -> Rolling:
        return Rolling(np.log1p(gap(self.close.values, self.open.values)))

    @cached_property
    def ranges(self) -> Rolling:
        return Rolling(gap(self.high.values, self.low.values))

    @cached_property
    def rises(self) -> Rolling:
        return Rolling((self.returns.values > 0).astype(np.float64))

    @cached_property
    def falls(self) -> Rolling:
        return Rolling((self.returns.values < 0).astype(np.float64))

    @cached_property
    def gains(self) -> Rolling:
        return Rolling(np.maximum(self.returns.values, 0.0))

    @cached_property
    def value_traded(self) -> Rolling:
        return self.product(self.close, self.volume)

    @cached_property
    def root_volume(self) -> Rolling:
        """The root tames the largest volumes as a logarithm would, but is defined at 0."""
        return Rolling(np.sqrt(self.volume.values))

    @cached_property
    def volume_changes(self) -> Rolling:
        """The change over the sum of both volumes: from -1 to 1, also after a bar with none."""
        now, before = self.volume.values, lagged(self.volume.values, 1)
        return Rolling(share(now - before, now + before, 0.0))

    @cached_property
    def volume_moves(self) -> Rolling:
        return Rolling(np.abs(self.volume.values - lagged(self.volume.values, 1)))

    @remembered
    def product(self, one: Rolling, other: Rolling) -> Rolling:
        return Rolling(one.values * other.values)

    @remembered
    def covariance(self, one: Rolling, other: Rolling, window: int) -> np.ndarray:
        return self.product(one, other).mean(window) - one.mean(window) * other.mean(window)

    def correlation(self, one: Rolling, other: Rolling, window: int) -> np.ndarray:
        """It is 0 if either series is constant."""
        scale = np.sqrt(one.variance(window) * other.variance(window))
        return share(self.covariance(one, other, window), scale, 0.0)
