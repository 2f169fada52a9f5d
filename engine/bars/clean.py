"""A table to each symbol's checked bars, on one price basis."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..errors import DataError, listed
from .numbers import parse_numbers
from .panel import PRICES
from .stamps import ReadOptions, parse_stamps
from .table import Table, column_name

_SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "average")
RANGE_TOLERANCE = 0.02  # Vendors' auction prints stray a little outside the day's range.


@dataclass(frozen=True)
class SymbolBars:
    """One symbol's rows from one table, in the table's order."""

    symbol: str
    source: str
    rows: np.ndarray
    times: np.ndarray
    columns: dict[str, np.ndarray]


def clean(table: Table, options: ReadOptions) -> Iterator[SymbolBars]:
    """Check a table and split it by symbol. A row without a close is a missing bar."""
    table = _name_columns(table)
    table = replace(table, frame=table.frame[table.frame["close"].notna()])
    if len(table.frame) and str(table.frame.iloc[-1, 0]).strip(" :").lower() in _SUMMARY_ROWS:
        table = replace(table, frame=table.frame.iloc[:-1])
    if table.frame.empty:
        raise DataError(f"{table.source} holds no bars. Give a file with at least one close.")
    names = [name for name in table.frame.columns if name not in ("date", "time", "symbol")]
    times = parse_stamps(table, options)
    columns = parse_numbers(table, names)
    _check_prices(table, columns)
    row_numbers = table.frame.index.to_numpy()
    for symbol, rows in _rows_by_symbol(table).items():
        rows = rows[~np.isnan(columns["close"][rows])]
        own = {name: values[rows] for name, values in columns.items()}
        if len(rows):
            yield SymbolBars(symbol, table.source, row_numbers[rows], times[rows], own)


def _name_columns(table: Table) -> Table:
    found = [str(name) for name in table.frame.columns]
    names = [column_name(name) for name in found]
    if not {"date", "time"} & set(names) and names and names[0] in ("", "index", "level_0"):
        names[0] = "time"
    if "close" not in names and "price" in names:
        names[names.index("price")] = "close"
    if "close" not in names and "adj_close" in names:
        # With no raw close, no other price can be put on the adjusted one's basis.
        names = ["" if name in PRICES else name for name in names]
        frame = table.frame.iloc[:, [*range(len(names)), names.index("adj_close")]]
        table, names, found = replace(table, frame=frame), [*names, "close"], [*found, "close"]
    for needed, present in (("close", {"close"}), ("date or time", {"date", "time"})):
        if not present & set(names):
            raise DataError(
                f"{table.source} has no {needed} column; its columns are {listed(found, 12)}. "
                "Add one, or rename the one that holds it."
            )
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        both = [original for original, name in zip(found, names, strict=True) if name == twice]
        raise DataError(f"{table.source}: {listed(both)} all mean {twice}. Keep only one.")
    frame = table.frame.set_axis(names, axis="columns")
    return replace(table, frame=frame.loc[:, [bool(name) for name in names]])


def _check_prices(table: Table, columns: dict[str, np.ndarray]) -> None:
    def refuse(wrong: np.ndarray, problem: str, *shown: np.ndarray) -> None:
        if wrong.any():
            values = (f"{column[wrong.argmax()]:g}" for column in shown)
            raise table.fault(table.first_row(wrong), problem.format(*values))

    remedy = "Correct it, or remove the row."
    for name in (*PRICES, "adj_close", "split"):
        if (values := columns.get(name)) is not None:
            wrong = (values <= 0) | np.isinf(values)
            refuse(wrong, f"{name} is {{}}, but must be a positive number. {remedy}", values)
    for name in ("volume", "dividend"):
        if (values := columns.get(name)) is not None:
            wrong = (values < 0) | np.isinf(values)
            refuse(wrong, f"{name} is {{}}, but must be zero or more. {remedy}", values)
    if "high" in columns and "low" in columns:
        high, low = columns["high"], columns["low"]
        swapped = "Check whether the columns are swapped, or remove the row."
        refuse(high < low, f"high ({{}}) is below low ({{}}). {swapped}", high, low)
        for name in sorted({"open", "close"} & columns.keys()):
            price = columns[name]
            refuse(
                (price < low * (1 - RANGE_TOLERANCE)) | (price > high * (1 + RANGE_TOLERANCE)),
                f"{name} ({{}}) lies outside low to high ({{}} to {{}}). "
                "If only the close is adjusted, name its column Adj Close; else correct the row.",
                *(price, low, high),
            )


def _rows_by_symbol(table: Table) -> dict[str, np.ndarray]:
    if "symbol" not in table.frame:
        return {table.symbol: np.arange(len(table.frame))}
    symbols = table.frame["symbol"].astype(str).str.strip()
    if (blank := symbols.isna() | (symbols == "")).any():
        raise table.fault(table.first_row(blank), "the symbol is empty. Fill it in.")
    codes, names = pd.factorize(symbols)
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(names, groups, strict=True))
