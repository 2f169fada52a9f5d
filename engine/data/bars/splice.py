"""Joining bars that were adjusted at different times."""

from dataclasses import replace

import numpy as np

from .panel import PRICES, Bars


def rebased(bars: Bars, factors: np.ndarray) -> Bars:
    """The same returns, with each symbol's prices multiplied by its factors."""
    if (factors == 1).all():
        return bars
    scales = dict.fromkeys(PRICES, factors) | {"volume": 1 / factors}
    return replace(
        bars,
        columns={name: values * scales.get(name, 1.0) for name, values in bars.columns.items()},
        shares_per_unit=bars.shares_per_unit * factors,
    )


def spliced(earlier: Bars, later: Bars) -> Bars:
    """Two panels of the same symbols, on the earlier one's basis. A later bar replaces its twin."""
    times = np.union1d(earlier.times, later.times)
    old_rows, new_rows = (times.searchsorted(bars.times) for bars in (earlier, later))

    def spread(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
        whole = np.full((len(times), len(later.symbols)), np.nan)
        if values is not None:
            whole[rows] = values
        return whole

    old_basis = spread(earlier.shares_per_unit, old_rows)
    ratios = spread(later.shares_per_unit, new_rows) / old_basis
    first_shared = ratios[(~np.isnan(ratios)).argmax(axis=0), np.arange(ratios.shape[1])]
    later = rebased(later, 1 / np.nan_to_num(first_shared, nan=1.0))
    is_new = spread(later.present, new_rows) == 1

    def joined(old: np.ndarray | None, new: np.ndarray | None) -> np.ndarray:
        return np.where(is_new, spread(new, new_rows), spread(old, old_rows))

    return replace(
        later,
        times=times,
        columns={
            name: joined(earlier.columns.get(name), later.columns.get(name))
            for name in earlier.columns | later.columns
        },
        shares_per_unit=joined(earlier.shares_per_unit, later.shares_per_unit),
        adjusted=earlier.adjusted | later.adjusted,
        members=None,
        universe=None,
    )
