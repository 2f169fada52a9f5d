"""The tables in a JSON document, however deep they lie."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from ...errors import DataError
from .content import SAMPLE_ROWS, holds_stamps, is_stamp, is_ticker
from .header import unnamed_columns
from .sizes import check_rows
from .table import KEYS, Table, Vocabulary


class _Found(NamedTuple):
    """key: the nearest one above the table. symbol: as the objects around it give it."""

    frame: pd.DataFrame
    key: str
    symbol: str | None


def json_tables(source: str, name: str, document: Any, vocabulary: Vocabulary) -> Iterator[Table]:
    """Like a workbook's sheets, several tables are named by their keys."""
    found = list(_Search(source, vocabulary).within(document, name, None))
    if not found:
        raise DataError(
            f"{source} is not a table, and holds none. Give a list of records, an object of "
            "records by date, an array for each column, or [time, open, high, low, close] rows."
        )
    # Beside the bars there may be lists of other things, such as dividends or trading hours.
    priced = [table for table in found if _meanings(table.frame, vocabulary) - set(KEYS)]
    dated = [table for table in found if _has_times(table.frame, vocabulary)]
    tables = priced or dated or found
    for frame, key, symbol in tables:
        if symbol and "symbol" not in _meanings(frame, vocabulary):
            frame = frame.assign(symbol=symbol)
        frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
        if len(tables) == 1:
            yield Table(source, frame, key if is_ticker(key) else name)
        else:
            yield Table(f"{source}, {symbol or key}", frame, key)


class _Search:
    def __init__(self, source: str, vocabulary: Vocabulary) -> None:
        self._source, self._vocabulary = source, vocabulary

    def within(self, node: Any, key: str, symbol: str | None) -> Iterator[_Found]:
        if isinstance(node, list):
            if (frame := self._from_list(node)) is not None:
                yield _Found(frame, key, symbol)
                return
            for item in node:
                yield from self.within(item, key, symbol)
        elif isinstance(node, dict) and node:
            if all(map(is_stamp, node)):
                yield _Found(self._by_date(node, key), key, symbol)
                return
            symbol = self._stated_symbol(node) or symbol
            if (frame := self._from_object(node)) is not None:
                yield _Found(frame, key, symbol)
                return
            for inner, item in node.items():
                # In {"KO": {"bars": [...]}}, the outer key says more.
                is_better = is_ticker(inner) or not is_ticker(key)
                yield from self.within(item, inner if is_better else key, symbol)

    def _stated_symbol(self, node: dict[str, Any]) -> str | None:
        """In the object itself, or in the one description of the data that it holds."""
        for records in ([node], [item for item in node.values() if isinstance(item, dict)]):
            stated = {
                value
                for record in records
                for name, value in record.items()
                if isinstance(value, str) and self._vocabulary.meaning(name) == "symbol"
            }
            if len(stated) == 1:
                return stated.pop()
        return None

    def _from_list(self, rows: list[Any]) -> pd.DataFrame | None:
        if rows and all(isinstance(row, dict) for row in rows):
            frame = self._records(rows)
            is_wrapper = any(isinstance(cell, list) for cell in frame.iloc[0])
            names_times = _meanings(frame, self._vocabulary) & {"date", "time"}
            return None if is_wrapper and not (names_times and len(frame) > 1) else frame
        if not _are_rows(rows):
            return None
        if _are_names(rows[0]):
            return self._rows(rows[1:], rows[0])
        names = unnamed_columns([list(map(str, row)) for row in rows[:SAMPLE_ROWS]])
        return self._rows(rows, names) if names else None

    def _from_object(self, node: dict[str, Any]) -> pd.DataFrame | None:
        arrays = {name: item for name, item in node.items() if _is_array(item)}
        for rows in filter(_are_rows, node.values()):
            for names in arrays.values():  # Rows, beside a list of their columns' names.
                if len(names) == len(rows[0]) and _are_names(names):
                    frame = self._rows(rows, names)
                    if len(index := arrays.get("index", [])) == len(rows):
                        frame = self._with_times(frame, index)
                    return frame
        for name, array in arrays.items():  # An array for each column.
            if _has_times(pd.DataFrame({name: array[:SAMPLE_ROWS]}), self._vocabulary):
                columns = list(_arrays(node, len(array)))
                if len(columns) > 1:
                    frame = pd.DataFrame(dict(enumerate(values for _, values in columns)))
                    return frame.set_axis([name for name, _ in columns], axis="columns")
        if all(map(_is_series, node.values())):  # An object for each column, as pandas writes.
            index = list(dict.fromkeys(key for series in node.values() for key in series))
            check_rows(self._source, len(index), len(node))
            return self._with_times(pd.DataFrame(node, index=index), index)
        if all(isinstance(row, dict) and number.isdigit() for number, row in node.items()):
            return self._from_list(list(node.values())) if "0" in node else None
        return None

    def _by_date(self, node: dict[str, Any], key: str) -> pd.DataFrame:
        if _are_rows(list(node.values())):
            frame = self._from_list([[stamp, *values] for stamp, values in node.items()])
            if frame is not None:
                return frame
        rows = [(stamp, row) for stamp, item in node.items() for row in _as_records(item, key)]
        return self._with_times(self._records([row for _, row in rows]), [at for at, _ in rows])

    def _with_times(self, frame: pd.DataFrame, stamps: list[Any]) -> pd.DataFrame:
        """The rows' keys become a column, unless the rows name a time of their own."""
        if not set(map(self._vocabulary.meaning, frame.columns)) & {"date", "time"}:
            frame.insert(0, "", stamps, allow_duplicates=True)
        return frame

    def _records(self, rows: list[dict[str, Any]]) -> pd.DataFrame:
        is_nested = any(isinstance(cell, dict) for row in rows[:1] for cell in row.values())
        if is_nested:
            rows = [dict(_flattened(row)) for row in rows]
        check_rows(self._source, len(rows), len(set().union(*rows)))
        frame = pd.DataFrame(rows)
        leaves = [str(name).rpartition(".")[2] for name in frame.columns]
        if is_nested:  # An inner key is enough where no other column has it.
            pairs = zip(leaves, frame.columns, strict=True)
            frame.columns = [leaf if leaves.count(leaf) == 1 else path for leaf, path in pairs]
        return frame

    def _rows(self, rows: list[list[Any]], names: list[str]) -> pd.DataFrame:
        if (width := max(map(len, rows), default=len(names))) != len(names):
            raise DataError(
                f"{self._source} has a row of {width} values for {len(names)} columns. Correct it."
            )
        check_rows(self._source, len(rows), len(names))
        return pd.DataFrame(rows, columns=names)


def _meanings(frame: pd.DataFrame, vocabulary: Vocabulary) -> set[str]:
    return set(filter(None, vocabulary.meanings(list(map(str, frame.columns)))))


def _has_times(frame: pd.DataFrame, vocabulary: Vocabulary) -> bool:
    if _meanings(frame, vocabulary) & {"date", "time"}:
        return True
    return any(holds_stamps(frame.iloc[:, at]) for at in range(frame.shape[1]))


def _is_array(node: Any) -> bool:
    return isinstance(node, list) and bool(node) and not isinstance(node[0], list | dict)


def _are_rows(node: Any) -> bool:
    return isinstance(node, list) and bool(node) and all(map(_is_array, node))


def _are_names(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) and not is_stamp(cell) for cell in cells)


def _is_series(node: Any) -> bool:
    """An object of plain values, by date or by row number."""
    if not isinstance(node, dict) or not node:
        return False
    key, value = next(iter(node.items()))
    return (key.isdigit() or is_stamp(key)) and not isinstance(value, list | dict)


def _as_records(item: Any, name: str) -> list[dict[str, Any]]:
    """What one date holds: a record, several of them, or a single value."""
    items = item if isinstance(item, list) and not _is_array(item) else [item]
    return [row if isinstance(row, dict) else {name: row} for row in items]


def _arrays(node: Any, length: int) -> Iterator[tuple[str, list[Any]]]:
    """Those of this length, in the object and in the objects that it holds."""
    for name, item in node.items() if isinstance(node, dict) else ():
        if not _is_array(item):
            yield from _arrays(item[0] if isinstance(item, list) and item else item, length)
        elif len(item) == length:
            yield name, item
        elif len(item) > length / 2 and isinstance(item[0], int | float):
            raise ValueError(f"{name} has {len(item)} values for {length} times")


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
