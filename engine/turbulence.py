"""How unusual a bar is, beside the window before it."""

import numpy as np

from .bars import Bars, read_bars
from .bars.columns import column_name
from .calendars import DAY
from .errors import DataError
from .settings import Risk

_CHUNK_CELLS = 1_000_000
_LEAST_PRESENT = 0.8  # of the window; a symbol back from a long gap has no usable variance


def measure_turbulence(bars: Bars, risk: Risk, first: int = 0) -> np.ndarray:
    """The series that `risk` names, or else the Mahalanobis distance. One value a bar.

    Rows before `first` are not needed, and may be left NaN.
    """
    name = risk.turbulence_series
    if name is None:
        return mahalanobis(bars, risk.turbulence_window, first)
    if (column := bars.columns.get(column_name(name))) is not None:
        return np.fmax.reduce(column, axis=1)
    try:
        series = read_bars(name)
    except DataError as error:
        raise DataError(f"risk.turbulence_series names no column of the data. {error}") from None
    # A weekly or monthly bar may be stamped with its last day, so its own day is all that is sure.
    unsure = bars.seconds > max(DAY, series.seconds)
    times = bars.times + np.timedelta64(DAY, "s") if unsure else bars.close_times
    return series.closes_known_at(times, f"The turbulence series {name}")


def mahalanobis(bars: Bars, window: int, first: int = 0) -> np.ndarray:
    """Each bar's distance from the `window` returns before it, near 1 on an ordinary bar.

    It is divided by the root of the number of symbols measured, so that a listing does not move
    it. A symbol counts once it has a bar now and a full window behind it.
    """
    count, symbols = bars.present.shape
    returns = np.full((count, symbols), np.nan)
    returns[1:] = bars.last_close[1:] / bars.last_close[:-1] - 1
    distance = np.full(count, np.nan)
    step = max(_CHUNK_CELLS // symbols**2, 16)
    for start in range(window + 1, count, step):
        rows = slice(start - window, min(start + step, count))
        if rows.stop > first:
            distance[start : rows.stop] = _distances(returns[rows], bars.present[rows], window)
    return distance


def _distances(returns: np.ndarray, present: np.ndarray, window: int) -> np.ndarray:
    """The distances of all rows after the first `window`."""

    def trailing_sum(values: np.ndarray) -> np.ndarray:
        totals = np.cumsum(values[:-1], axis=0)
        return np.concatenate([totals[window - 1 : window], totals[window:] - totals[:-window]])

    listed = ~np.isnan(returns)
    returns = np.nan_to_num(returns)
    counted = (
        present[window:]
        & (trailing_sum(listed) == window)
        & (trailing_sum(present) >= _LEAST_PRESENT * window)
        & (trailing_sum(returns != 0) > 1)
    )
    mean = trailing_sum(returns) / window

    entering, leaving = returns[window:-1], returns[: len(counted) - 1]
    products = np.empty((len(counted), *returns.shape[1:] * 2))
    products[0] = returns[:window].T @ returns[:window]
    np.subtract(_outer(entering), _outer(leaving), out=products[1:])
    covariance = np.cumsum(products, axis=0, out=products)
    covariance -= _outer(mean * np.sqrt(window))

    # A window cannot pin down the correlations of nearly as many symbols as it has bars.
    size = counted.sum(axis=1)
    trust = np.where(size > window / 2, 0.5, 1 - 1e-9)
    variance = np.einsum("tii->ti", covariance).copy()
    counted &= variance > 1e-14
    covariance *= _outer(counted * np.sqrt(trust[:, None]))
    np.einsum("tii->ti", covariance)[:] = np.where(counted, variance, 1.0)

    surprise = (returns[window:] - mean) * counted
    squared = (surprise * np.linalg.solve(covariance, surprise[..., None])[..., 0]).sum(axis=1)
    squared *= window - 1  # `covariance` holds sums, not yet divided
    return np.where(size > 0, np.sqrt(np.abs(squared) / np.maximum(size, 1)), np.nan)


def _outer(rows: np.ndarray) -> np.ndarray:
    return rows[:, :, None] * rows[:, None, :]
