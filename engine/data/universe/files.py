"""A universe's two files: the spells of its members, and a static table of groups."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import DataError, listed
from ..bars.parsing.clean import rows_by_symbol
from ..tables.files import FileState, files_at, read_tables, states_of
from ..tables.header import NoHeader
from ..tables.stamps import parse_stamps
from ..tables.table import BLANKS, Table, Vocabulary

_SYMBOL = {"symbol": "symbol,ticker,tic,pair"}
_STAND_INS = {"symbol": "code,con code,ts code,stock,instrument,asset,contract,股票代码,代码"}
_SPELLS = Vocabulary(
    _SYMBOL
    | {
        "start": "start,start date,from,from date,since,added,date added,in date",
        "end": "end,end date,to,to date,until,thru,removed,date removed,out date",
    },
    _STAND_INS,
    all_text=True,
)
_GROUPS = Vocabulary(_SYMBOL, _STAND_INS, all_text=True)
_NO_DATE = [*map(str.lower, BLANKS), "nat", "present", "current", "now"]
_OPEN_START, _OPEN_END = np.datetime64("0001-01-01", "s"), np.datetime64("9999-12-31", "s")


def read_spells(place: str, date_format: str | None) -> pd.DataFrame:
    """A row for each spell: its `symbol`, and its first and last day as `start` and `end`.

    The files are read again only once they change.
    """
    return _spells(_files("members", place), date_format)


def read_groups(place: str) -> pd.DataFrame:
    """Labels as text, indexed by symbol. A missing label is empty."""
    return _groups(_files("groups", place))


def _files(key: str, place: str) -> tuple[FileState, ...]:
    try:
        return states_of(files_at(Path(place)))
    except DataError as error:
        raise DataError(f"{error} It is the setting universe.{key}.") from None


@lru_cache(maxsize=4)
def _spells(files: tuple[FileState, ...], date_format: str | None) -> pd.DataFrame:
    tables = _tables(files, _SPELLS, ("symbol", "start", "end"))
    spells = pd.concat([_spells_in(table, date_format) for table in tables], ignore_index=True)
    spells = spells.sort_values(["symbol", "start"], kind="stable", ignore_index=True)
    before = spells.shift()
    overlaps = (spells["symbol"] == before["symbol"]) & (spells["start"] <= before["end"])
    if overlaps.any():
        earlier, later = (spells.iloc[int(overlaps.to_numpy().argmax()) + step] for step in (-1, 0))
        where = "" if earlier["source"] == later["source"] else f"{earlier['source']}, "
        raise DataError(
            f"{later['source']}, row {later['row']}: this spell of {later['symbol']} "
            f"({_dates(later)}) overlaps that in {where}row {earlier['row']} ({_dates(earlier)}). "
            "Both ends are included. Join the two, or correct their dates."
        )
    return spells


def _spells_in(table: Table, date_format: str | None) -> pd.DataFrame:
    frame, count = table.frame, len(table.frame)
    # Together, since the one column may show whether the other has the day or the month first.
    cells = pd.concat([_as_text(frame["start"]), _as_text(frame["end"])])
    is_given = ~cells.str.lower().isin(_NO_DATE).to_numpy()
    days = np.repeat([_OPEN_START, _OPEN_END], count)
    if is_given.any():
        dated = replace(table, frame=cells[is_given].to_frame("date"))
        try:
            days[is_given] = parse_stamps(dated, date_format, None).times.astype("datetime64[D]")
        except DataError as error:
            raise DataError(
                str(error).replace("read.date_format", "universe.date_format")
            ) from None
    start, end = days[:count], days[count:]
    if (is_reversed := start > end).any():
        at = int(is_reversed.argmax())
        raise table.fault(
            frame.index[at],
            f"this spell of {frame['symbol'].iloc[at]} ends ({end[at].astype('datetime64[D]')}) "
            f"before it starts ({start[at].astype('datetime64[D]')}). Swap or correct its dates.",
        )
    return pd.DataFrame(
        {
            "symbol": frame["symbol"].to_numpy(),
            "start": start,
            "end": end,
            "source": table.source,
            "row": frame.index,
        }
    )


def _dates(spell: pd.Series) -> str:
    start, end = (spell[key].to_datetime64().astype("datetime64[D]") for key in ("start", "end"))
    first = "the beginning" if start == _OPEN_START else start
    return f"from {first}, with no end" if end == _OPEN_END else f"from {first} to {end}"


@lru_cache(maxsize=4)
def _groups(files: tuple[FileState, ...]) -> pd.DataFrame:
    frames = {}
    for table in _tables(files, _GROUPS, ("symbol",)):
        if table.frame.shape[1] == 1:
            raise DataError(f"{table.source} has only symbols. Add a column such as sector.")
        frames[table.source] = table.frame.apply(_as_text)
    labels = pd.concat(frames).fillna("")
    labels = labels.apply(_spelled_alike).assign(symbol=labels["symbol"]).drop_duplicates()
    if (repeats := labels["symbol"].duplicated().to_numpy()).any():
        (source, row), symbol = labels.index[repeats][0], labels["symbol"][repeats].iloc[0]
        raise DataError(
            f"{source}, row {row}: {symbol} is listed again, with other labels. "
            "Groups do not change with time, so keep one row for each symbol."
        )
    return labels.set_index("symbol")


def _spelled_alike(labels: pd.Series) -> pd.Series:
    """A label that is typed in another case, or with a full stop, must not make another group."""
    keys = labels.str.normalize("NFKC").str.casefold().str.removesuffix(".")
    return labels.groupby(keys.to_numpy()).transform("first")


def _tables(
    files: tuple[FileState, ...], vocabulary: Vocabulary, needed: tuple[str, ...]
) -> Iterator[Table]:
    for file in files:
        try:
            tables = list(read_tables(file.path, vocabulary))
        except NoHeader:
            raise DataError(
                f"{file.path} has no header, or no rows under it. "
                f"Give a table whose columns include {listed(needed)}."
            ) from None
        for table in tables:
            yield _with_symbols(_with_named_columns(table, vocabulary, needed))


def _with_named_columns(table: Table, vocabulary: Vocabulary, needed: tuple[str, ...]) -> Table:
    headers = [str(name).strip() for name in table.frame.columns]
    pairs = zip(vocabulary.meanings(headers), headers, strict=True)
    names = [meaning or header.lower() for meaning, header in pairs]
    if lacking := [name for name in needed if name not in names]:
        raise DataError(
            f"{table.source} has no {lacking[0]} column; its columns are {listed(headers, 12)}. "
            f"It needs {listed(needed)}."
        )
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise DataError(f"{table.source} has two columns of {twice[0]}. Keep only one.")
    frame = table.frame.set_axis(names, axis="columns")
    return replace(table, frame=frame.loc[:, [bool(name) for name in names]])


def _with_symbols(table: Table) -> Table:
    """Without blank rows, repeated headers and closing notes, and with each symbol tidied."""
    text = table.frame.apply(_as_text)
    filled = (text != "").sum(axis=1).to_numpy()
    is_note = (filled == 1) & text.iloc[:, 0].str.contains(" ").to_numpy()
    is_header = (text["symbol"].str.lower() == "symbol").to_numpy()
    table = replace(table, frame=table.frame[(filled > 0) & ~is_note & ~is_header])
    if table.frame.empty:
        raise DataError(f"{table.source} lists no symbols. Fill it in.")
    symbols = np.empty(len(table.frame), dtype=object)
    for symbol, rows in rows_by_symbol(table).items():
        symbols[rows] = symbol
    return replace(table, frame=table.frame.assign(symbol=symbols))


def _as_text(cells: pd.Series) -> pd.Series:
    text = cells.astype(str).fillna("").str.strip()
    return text.str.removesuffix(".0") if cells.dtype.kind == "f" else text
