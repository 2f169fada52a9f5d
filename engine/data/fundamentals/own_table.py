"""A user's table of statements, with a row for each quarter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...errors import DataError, listed
from ..bars.options import ReadOptions
from ..bars.parsing.clean import rows_by_symbol, with_values
from ..tables.numbers import parse_numbers
from ..tables.stamps import parse_stamps
from ..tables.table import Table, Vocabulary
from .facts import BALANCES, FLOWS, PER_SHARE_FLOWS, Fact
from .ratios import RATIOS

_ITEMS = tuple(dict.fromkeys((*BALANCES, *FLOWS, *PER_SHARE_FLOWS, *RATIOS)))
_SYNONYMS = {
    "date": "period end,quarter end,fiscal date ending,period,end,datadate",
    "time": "published,filed,filing date,reported date,publish date,publication date",
    "symbol": "symbol,ticker,tic",
    "assets": "total assets",
    "current_assets": "total current assets",
    "cash": "cash and cash equivalents,cash at end of period",
    "securities": "short term investments,marketable securities",
    "receivables": "accounts receivable",
    "inventory": "inventories",
    "liabilities": "total liabilities",
    "current_liabilities": "total current liabilities",
    "payables": "accounts payable",
    "equity": "shareholders equity,stockholders equity,total equity",
    "shares": "shares outstanding",
    "revenue": "revenues,total revenue,sales",
    "cost_of_revenue": "cost of goods sold,cogs",
    "net_income": "earnings",
    "eps": "eps diluted,diluted eps,earnings per share",
    "dividend_per_share": "dps",
}
VOCABULARY = Vocabulary(
    _SYNONYMS | {item: ",".join(filter(None, [item, _SYNONYMS.get(item)])) for item in _ITEMS},
    stand_ins={"date": "date,fiscal date"},
)


def table_facts(table: Table, options: ReadOptions) -> Iterator[tuple[str, list[Fact]]]:
    """By symbol. `date` is the quarter's end here, and `time` its publication."""
    found = [str(name) for name in table.frame.columns]
    meanings = VOCABULARY.meanings(found)
    columns = {name: meanings.index(name) for name in meanings if name}
    if "date" not in columns or not (items := [name for name in columns if name in _ITEMS]):
        raise DataError(
            f"{table.source} needs a column 'period end' and figures such as revenue, net income "
            f"and assets; its columns are {listed(found, 12)}. Rename them."
        )
    frame = table.frame.iloc[:, list(columns.values())].set_axis(list(columns), axis="columns")
    if (table := with_values(replace(table, frame=frame), items)).frame.empty:
        raise DataError(f"{table.source} holds no figures. Give a row for each quarter.")
    numbers, ends = parse_numbers(table, items, items), _days(table, "date", options)
    if np.isnat(ends).any():
        raise table.fault(table.first_row(np.isnat(ends)), "the period end is empty. Fill it in.")
    published = _days(table, "time", options) if "time" in columns else np.full_like(ends, "NaT")
    if (early := published < ends).any():
        raise table.fault(
            table.first_row(early), "it is published before its period ends. Correct it."
        )
    published = np.where(
        np.isnat(published), ends + np.timedelta64(options.lag_days, "D"), published
    )
    ends, published = (days.astype("datetime64[D]").tolist() for days in (ends, published))
    groups = rows_by_symbol(table) if "symbol" in columns else {table.name: range(len(ends))}
    for symbol, rows in groups.items():
        cells = ((item, row, numbers[item][row]) for item in items for row in rows)
        yield (
            symbol,
            [Fact(i, None, ends[r], v, published[r]) for i, r, v in cells if np.isfinite(v)],
        )


def _days(table: Table, column: str, options: ReadOptions) -> np.ndarray:
    cells = table.frame[column]
    given = (cells.notna() & (cells != "")).to_numpy()
    days = np.full(len(cells), "NaT", "datetime64[us]")
    if given.any():
        dated = replace(table, frame=cells[given].to_frame("date"))
        days[given] = parse_stamps(dated, options.date_format, None).times
    return days
