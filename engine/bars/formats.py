"""Files and pandas frames to tables."""

import csv
import gzip
import json
import re
import warnings
import zlib
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.errors import ParserWarning

from ..errors import DataError, listed
from .table import NUMBERS, POSITIONAL, Table, meaning

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".json")
_SEPARATORS = "\t;|,"
_HEADER_WITHIN = 50  # lines
_BLANKS = ["", "null", "NULL", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "None", "-"]
_STARTS_A_BAR = re.compile(r"\d{8,19}|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?")
_CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d)?")


def suffix(path: Path) -> str:
    """The format's suffix, looking through `.gz`."""
    return _unzipped(path).suffix.lower()


def read_file(path: Path) -> Table:
    """Read one file. Unless it has a symbol column, its name is its symbol."""
    if suffix(path) not in SUFFIXES:
        raise DataError(f"{path} is not a kind of file that holds bars. Use {listed(SUFFIXES)}.")
    symbol = _unzipped(path).stem
    try:
        if suffix(path) == ".parquet":
            with _open(path, "rb") as file:
                return from_frame(pd.read_parquet(file), str(path), symbol)
        frame = _read_json(path) if suffix(path) == ".json" else _read_text(path)
    except DataError:
        raise
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it again as CSV UTF-8.") from None
    except (OSError, EOFError, ValueError, zlib.error, csv.Error) as error:
        raise DataError(
            f"{path} cannot be read: {str(error).strip().rstrip('.')}. Repair it or save it again."
        ) from None
    return Table(str(path), frame, symbol)


def from_frame(frame: pd.DataFrame, source: str, symbol: str) -> Table:
    """A long frame, one symbol's frame, or a frame of closes with a column for each symbol."""
    if isinstance(frame.columns, pd.MultiIndex):
        has_fields = [any(meaning(n) == "close" for n in names) for names in frame.columns.levels]
        level = 1 if has_fields[0] else 0
        frame = pd.DataFrame(frame.rename_axis(index="time").stack(level))
        frame = frame.rename_axis(index=["time", "symbol"])
    elif isinstance(frame.index, pd.DatetimeIndex) and not any(map(meaning, frame.columns)):
        closes = frame.rename_axis(index="time", columns="symbol").stack()
        frame = pd.DataFrame({"close": closes})
    if not any(meaning(name) in ("date", "time") for name in frame.columns):
        frame = frame.reset_index(allow_duplicates=True)
    return Table(source, frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), symbol)


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _open(path: Path, mode: str = "rt") -> Any:
    opener = open if path == _unzipped(path) else gzip.open
    return opener(path, mode, encoding="utf-8-sig" if mode == "rt" else None)


def _read_json(path: Path) -> pd.DataFrame:
    with _open(path) as file:
        rows = json.load(file)
    if not isinstance(rows, list) or not all(isinstance(r, list) and len(r) == 6 for r in rows):
        raise DataError(
            f"{path} is not freqtrade JSON. It must be a list of "
            "[time, open, high, low, close, volume] rows."
        )
    return pd.DataFrame(rows, columns=list(POSITIONAL), index=pd.RangeIndex(1, len(rows) + 1))


def _read_text(path: Path) -> pd.DataFrame:
    with _open(path) as file, warnings.catch_warnings(action="ignore", category=ParserWarning):
        skipped, separator, names = _find_header(path, list(islice(file, _HEADER_WITHIN)))
        frame = _read_rows(file, skipped, separator, names, as_text=False)
        numbers = frame.iloc[:, [at for at, name in enumerate(names) if meaning(name) in NUMBERS]]
        if not all(map(pd.api.types.is_numeric_dtype, numbers.dtypes)):
            # Beside a decimal comma, a volume of 1.200 is not what the parser took it for.
            frame = _read_rows(file, skipped, separator, names, as_text=True)
    frame.index += skipped + 1
    if len(shifted := frame.iloc[:, -1].dropna()):
        raise DataError(
            f"{path}, row {shifted.index[0]}: more cells than the header's {len(names)}. "
            f"Put quotes around any value that contains '{separator}'."
        )
    return frame.iloc[:, :-1].set_axis(names, axis="columns")


def _read_rows(
    file: Any, skipped: int, separator: str, names: list[str], as_text: bool
) -> pd.DataFrame:
    file.seek(0)
    for _ in range(skipped):
        file.readline()
    # A spare column takes a trailing separator; anything else in it is a shifted row.
    columns = range(len(names) + 1)
    symbols = [at for at, name in enumerate(names) if meaning(name) == "symbol"]
    blanks: Any = {at: [""] if at in symbols else _BLANKS for at in columns}
    return pd.read_csv(
        file,
        sep=separator,
        header=None,
        names=columns,
        index_col=False,
        dtype=dict.fromkeys(columns if as_text else symbols, str),
        keep_default_na=False,
        na_values=blanks,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The lines above the first bar, the separator and the column names."""
    widest_above = 0
    for number, line in enumerate(lines):
        splits = {mark: _cells(line, mark) for mark in _SEPARATORS}
        for separator, cells in splits.items():
            if len(set(map(meaning, cells)) - {None}) > 1:
                return number + 1, separator, cells
            # Under a header that was not understood, the order of the columns cannot be assumed.
            if widest_above < 5 <= len(cells) and _STARTS_A_BAR.fullmatch(cells[0]):
                names = ["date"] * bool(_CLOCK.fullmatch(cells[1])) + list(POSITIONAL)
                return number, separator, (names + [""] * len(cells))[: len(cells)]
        widest_above = max(widest_above, *(sum(map(bool, cells)) for cells in splits.values()))
    for separator in _SEPARATORS:  # A first line with one known name lets the other be reported.
        if lines and len(cells := _cells(lines[0], separator)) > 1 and any(map(meaning, cells)):
            return 1, separator, cells
    if not any(line.strip() for line in lines):
        raise DataError(f"{path} is empty. Give a file that holds bars.")
    raise DataError(
        f"{path} has no header that names a time and a close; it starts {lines[0][:60].strip()!r}. "
        "Name the columns Date, Open, High, Low, Close and Volume."
    )


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
