"""Turbulence: how unusual a bar's returns are, compared with the window before it."""

import numpy as np
from threadpoolctl import threadpool_limits

from ..calendars.asof import latest_known
from ..data.bars import Bars, ReadOptions
from ..data.bars.parsing.columns import column_name
from ..data.bars.read import read_series
from ..data.bars.series import closes_beside
from ..errors import DataError
from ..settings import Risk

_CHUNK_CELLS, _LEAST_CHUNK = 250_000, 128
_LEAST_PRESENT = 0.8  # of the window; a symbol back from a long gap has no usable variance


def measure_turbulence(bars: Bars, risk: Risk, first: int = 0) -> np.ndarray:
    """The series that `risk` names, or else the Mahalanobis distance. One value a bar.

    Rows before `first` are not needed, and may be left NaN.
    """
    name = risk.turbulence_series
    if name is None:
        return mahalanobis(bars, risk.turbulence_window, first)
    if (column := bars.columns.get(column_name(name))) is not None:
        return np.fmax.reduce(column, axis=1, where=bars.in_universe, initial=np.nan)
    try:
        series, periods = read_series(name, ReadOptions(timezone=bars.time_basis.zone))
    except DataError as error:
        raise DataError(f"risk.turbulence_series names no column of the data. {error}") from None
    return closes_beside(series, periods, bars, latest_known, f"turbulence series {name}")


def mahalanobis(bars: Bars, window: int, first: int = 0) -> np.ndarray:
    """Each bar's distance from the `window` returns before it, near 1 on an ordinary bar.

    It is divided by the root of the number of symbols measured, so that a listing does not move
    it. A member of the universe counts once it has a bar now and a full window behind it.
    """
    count, symbols = bars.present.shape
    distance = np.full(count, np.nan)
    step = max(_CHUNK_CELLS // symbols**2, _LEAST_CHUNK)
    for start in range(window + 1, count, step):
        rows = slice(start - window, min(start + step, count))
        members = bars.in_universe[start : rows.stop]
        if rows.stop > first and (columns := members.any(axis=0)).any():
            # Unlike an index, `compress` keeps the rows contiguous, which is quicker.
            close, present, members = (
                values.compress(columns, axis=1)
                for values in (
                    bars.last_close[rows.start - 1 : rows.stop],
                    bars.present[rows],
                    members,
                )
            )
            returns = close[1:] / close[:-1] - 1
            distance[start : rows.stop] = _distances(returns, present, members, window)
    return distance


def _distances(
    returns: np.ndarray, present: np.ndarray, members: np.ndarray, window: int
) -> np.ndarray:
    """The distances of all rows after the first `window`, which are those of `members`."""

    def trailing_sum(values: np.ndarray) -> np.ndarray:
        totals = np.cumsum(values[:-1], axis=0)
        return np.concatenate([totals[window - 1 : window], totals[window:] - totals[:-window]])

    listed = ~np.isnan(returns)
    returns = np.nan_to_num(returns)
    counted = (
        members
        & present[window:]
        & (trailing_sum(listed) == window)
        & (trailing_sum(present) >= _LEAST_PRESENT * window)
        & (trailing_sum(returns != 0) > 1)
    )
    size, mean = counted.sum(axis=1), trailing_sum(returns) / window
    variance = trailing_sum(returns**2) - window * mean**2  # a sum, not yet divided
    counted &= variance > 1e-14
    weight = counted / np.sqrt(np.where(counted, variance, 1.0))
    surprise = (returns[window:] - mean) * weight

    # A window cannot pin down the correlations of nearly as many symbols as it has bars.
    crowded, squared = size > window / 2, np.zeros(len(size))
    for rows, solve in ((crowded, _with_half_correlations), (~crowded, _with_correlations)):
        if (columns := counted[rows].any(axis=0)).any():
            inputs = (returns, mean, weight, surprise * rows[:, None])
            squared[rows] = solve(*(values.compress(columns, axis=1) for values in inputs))[rows]
    squared *= window - 1
    return np.where(size > 0, np.sqrt(np.abs(squared) / np.maximum(size, 1)), np.nan)


def _with_correlations(
    returns: np.ndarray, mean: np.ndarray, weight: np.ndarray, surprise: np.ndarray
) -> np.ndarray:
    """Each row's squared distance under the correlations of its window.

    `weight` is one over the root of a symbol's sum of squares, or 0 if it does not count.
    `surprise` is the return minus the window's mean, times `weight`.
    """
    window = len(returns) - len(mean)
    entering, leaving = returns[window:-1], returns[: len(mean) - 1]
    products = np.empty((len(mean), returns.shape[1], returns.shape[1]))
    products[0] = returns[:window].T @ returns[:window]
    products[1:] = np.stack([entering, leaving], axis=2) @ np.stack([entering, -leaving], axis=1)
    correlation = np.cumsum(products, axis=0, out=products)
    correlation -= _outer(mean * np.sqrt(window))
    correlation *= _outer(weight * np.sqrt(1 - 1e-9))  # Two symbols may move as one.
    np.einsum("tii->ti", correlation)[:] = 1.0
    return (surprise * np.linalg.solve(correlation, surprise[..., None])[..., 0]).sum(axis=1)


def _with_half_correlations(
    returns: np.ndarray, mean: np.ndarray, weight: np.ndarray, surprise: np.ndarray
) -> np.ndarray:
    """The same with the correlations halved, by conjugate gradients.

    Halving makes the solver converge in a few steps. It never forms the correlation matrix, so
    the work is linear in the number of symbols, not cubic.
    """
    window = len(returns) - len(mean)
    age = np.arange(len(returns)) - np.arange(len(mean))[:, None]
    in_window = (age >= 0) & (age < window)
    residual, direction, squared = surprise.copy(), surprise, np.zeros(len(mean))
    error = np.vecdot(residual, residual)
    tolerance = 1e-15 * error
    with threadpool_limits(1, "blas"):  # More threads only slow a busy machine.
        while (active := error > tolerance).any():
            scaled = direction * weight
            moves = (scaled @ returns.T - np.vecdot(scaled, mean)[:, None]) * in_window
            image = 0.5 * (direction + weight * (moves @ returns))
            step = active * error / np.where(active, np.vecdot(direction, image), 1.0)
            squared += step * error
            residual -= step[:, None] * image
            before, error = error, np.vecdot(residual, residual)
            carried = active * error / np.where(active, before, 1.0)
            direction = residual + carried[:, None] * direction
    return squared


def _outer(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ti,tj->tij", rows, rows)
