"""A user's frame of target weights, as a table that the decision path can trade."""

import numpy as np
import pandas as pd

from ..data.bars import Bars
from ..errors import DataError, listed, suggest
from ..settings import Account, Risk

_ROUNDING = 1.01  # Weights written to a few places may add up to a little too much.


def target_table(
    weights: pd.DataFrame, offered: Bars, bars: Bars, account: Account, risk: Risk
) -> np.ndarray:
    """The weights on the rows and symbols of `bars`, which is a part of `offered`; else NaN."""
    names, times = list(map(str, weights.columns)), _times(weights)
    if unknown := [name for name in names if name not in offered.symbols]:
        raise DataError(
            f"The weights name {listed(unknown)}, which the data does not hold. "
            + suggest(unknown[0], offered.symbols)
        )
    if len(set(names)) < len(names) or not weights.index.is_unique:
        raise DataError("The weights repeat a symbol or a time. Give each once.")
    if (astray := _rows(times, offered) < 0).any():
        raise DataError(
            f"The weights have a row for {weights.index[astray][0]}, which is no bar of the data "
            f"({offered.dates}). Stamp each row like the bar on whose close it is decided."
        )
    try:
        values = weights.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"The weights must all be numbers ({error}). Correct them.") from None
    _check_sizes(values, weights.index, account, risk)

    rows, table = _rows(times, bars), np.full(bars.present.shape, np.nan)
    kept = [at for at, name in enumerate(names) if name in bars.symbols]
    columns = np.array([bars.symbols.index(names[at]) for at in kept], dtype=int)
    table[np.ix_(rows[rows >= 0], columns)] = values[rows >= 0][:, kept]
    if np.isnan(table).all():
        raise DataError(f"There are no weights from {bars.dates}. Give some, or change the dates.")
    return table


def from_row(table: np.ndarray, first: int) -> np.ndarray:
    """The rows from `first` on. A run that starts between targets takes up the latest ones."""
    given = ~np.isnan(table[first::-1])
    table[first] = table[first - given.argmax(axis=0), np.arange(table.shape[1])]
    return table[first:]


def on_schedule(table: np.ndarray, decides: np.ndarray) -> np.ndarray:
    """Each target moved to the next row that decides, unless a later one takes its place."""
    if decides.all():
        return table
    deciding = np.union1d(0, np.flatnonzero(decides))
    latest = pd.DataFrame(table).groupby(deciding.searchsorted(np.arange(len(table)))).last()
    scheduled = np.full(table.shape, np.nan)
    scheduled[deciding] = latest.to_numpy()[: len(deciding)]
    return scheduled


def _times(weights: pd.DataFrame) -> np.ndarray:
    if not isinstance(weights.index, pd.DatetimeIndex):
        raise DataError(
            "The weights need a DatetimeIndex, and a column for each symbol. "
            "Use weights.set_axis(pd.to_datetime(weights.index)), or pivot a long frame."
        )
    return weights.index.to_numpy("datetime64[us]")


def _rows(times: np.ndarray, bars: Bars) -> np.ndarray:
    """-1 for a time that is no bar's."""
    rows = np.minimum(bars.times.searchsorted(times), len(bars) - 1)
    return np.where(bars.times[rows] == times, rows, -1)


def _check_sizes(values: np.ndarray, index: pd.Index, account: Account, risk: Risk) -> None:
    """Planning would cut these down without a word."""
    if not account.shorting and (short := (values < 0).any(axis=1)).any():
        raise DataError(
            f"The weights of {index[int(short.argmax())]} are short. "
            "Set account.shorting, or clip them at 0."
        )
    gross, most = np.fmax(np.abs(values), 0.0).sum(axis=1), max(risk.max_gross, 1.0)
    if (over := gross > most * _ROUNDING).any():
        raise DataError(
            f"The weights of {index[over][0]} add up to {gross[over][0]:.4g}, but they are "
            f"fractions of equity and the limit is {most:g}. Scale them, or raise risk.max_gross "
            "on a margin or futures account."
        )
    net = np.nansum(values, axis=1)
    if account.type == "cash" and (over := net > _ROUNDING).any():
        raise DataError(
            f"The weights of {index[over][0]} are {net[over][0]:.4g} long after the shorts, but a "
            "cash account cannot borrow. Scale them, or set account.type to margin or futures."
        )
