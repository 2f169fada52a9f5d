"""Rows whose prices cannot be right. They refuse only a run that would read them."""

from collections.abc import Iterator, Mapping

import numpy as np

from ....errors import DataError
from ...tables.table import Table
from ..basis import Columns
from ..panel import PRICES, Note

RANGE_TOLERANCE = 0.02  # Vendors' auction prints stray a little outside the day's range.
_MOST_FAULTS = 10_000  # A table with more is wrong as a whole.
_REMEDY = "Correct it, or remove the row."

_NO_OPEN_NOTE = Note(
    "prices", "A bar whose open and low are both 0 is taken to have neither.", "warning"
)


def without_zero_opens(columns: Columns) -> tuple[Columns, list[Note]]:
    """Venues open a new listing at its last close, which is 0, and that becomes its low."""
    if not {"open", "low"} <= columns.keys():
        return columns, []
    if not (unset := (columns["open"] == 0) & (columns["low"] == 0) & (columns["close"] > 0)).any():
        return columns, []
    blanked = {name: np.where(unset, np.nan, columns[name]) for name in ("open", "low")}
    return columns | blanked, [_NO_OPEN_NOTE]


def price_faults(
    table: Table, columns: Columns, texts: Mapping[str, np.ndarray], owners: np.ndarray | int
) -> dict[int, DataError]:
    """By position in the table, the first thing that is wrong with each such row.

    texts: by the table's label, where a column has text in place of a number.
    """
    faults: dict[int, DataError] = {}
    for wrong, problem, shown in _rules(table, columns, texts, owners):
        for at in np.flatnonzero(wrong).tolist() if wrong.any() else ():
            text = problem.format(*(values[at] for values in shown))
            faults.setdefault(at, table.fault(table.frame.index[at], text))
            if len(faults) > _MOST_FAULTS:
                raise next(iter(faults.values()))
    return faults


def _rules(
    table: Table, columns: Columns, texts: Mapping[str, np.ndarray], owners: np.ndarray | int
) -> Iterator[tuple[np.ndarray, str, list[np.ndarray]]]:
    """Where each is broken, its message, and the columns whose values fill that in."""
    for label, wrong in texts.items():
        cells = table.frame[label].to_numpy(object)
        yield wrong, "{} is {!r}, not a number. Correct it.", [np.full(len(cells), label), cells]
    for name in (*PRICES, "adj_close", "split"):
        if (values := columns.get(name)) is not None:
            wrong = (values <= 0) | np.isinf(values)
            yield wrong, f"{name} is {{:g}}, but must be a positive number. {_REMEDY}", [values]
    for name in ("volume", "dividend"):
        if (values := columns.get(name)) is not None:
            wrong = (values < 0) | np.isinf(values)
            yield wrong, f"{name} is {{:g}}, but must be zero or more. {_REMEDY}", [values]
    for name, words in (("adj_close", "adjusted close"), ("traded_close", "unadjusted close")):
        if name in columns and not (given := columns[name] > 0).all():
            codes = np.broadcast_to(owners, given.shape)
            wrong = ~given & (columns["close"] > 0) & np.isin(codes, np.unique(codes[given]))
            yield wrong, f"it has a close but no {words}. Fill it in, or remove the row.", []
    if "high" not in columns or "low" not in columns:
        return
    high, low = columns["high"], columns["low"]
    swapped = "Check whether the columns are swapped, or remove the row."
    yield high < low, f"high ({{:g}}) is below low ({{:g}}). {swapped}", [high, low]
    for name in sorted({"open", "close"} & columns.keys()):
        price = columns[name]
        if (price < low).any() or (price > high).any():
            yield (
                (price < low * (1 - RANGE_TOLERANCE)) | (price > high * (1 + RANGE_TOLERANCE)),
                f"{name} ({{:g}}) lies outside low to high ({{:g}} to {{:g}}). "
                "If only the close is adjusted, name its column Adj Close; else correct the row.",
                [price, low, high],
            )
