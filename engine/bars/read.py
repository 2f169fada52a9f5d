"""From whatever the user points at to a panel."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from ..errors import DataError, listed
from .align import align
from .clean import clean
from .formats import SUFFIXES, from_frame, read_file, suffix
from .panel import Bars
from .stamps import ReadOptions
from .table import Table

BarSource = (
    str | PathLike | Sequence[str | PathLike] | pd.DataFrame | Mapping[str, pd.DataFrame] | Bars
)


def read_bars(source: BarSource, options: ReadOptions | None = None) -> Bars:
    """Read bars into one aligned panel.

    `source` is a file, folder or glob (CSV, Parquet or freqtrade JSON, gzipped or not), a list
    of those, a pandas frame, or a dict of frames by symbol.

    >>> days = pd.to_datetime(["2024-01-02", "2024-01-03"])
    >>> read_bars(pd.DataFrame({"KO": [59.8, 59.9], "PG": [148.7, 147.8]}, index=days))
    Bars(2 x 1d, 2024-01-02 to 2024-01-03: KO, PG)
    """
    if isinstance(source, Bars):
        return source
    options = options or ReadOptions()
    return align(part for table in _tables(source) for part in clean(table, options))


def _tables(source: BarSource) -> Iterator[Table]:
    if isinstance(source, pd.DataFrame):
        yield from_frame(source, "The frame", "symbol")
    elif isinstance(source, Mapping):
        for symbol, frame in source.items():
            yield from_frame(frame, f"The frame of {symbol}", str(symbol))
    elif isinstance(source, str | PathLike):
        yield from map(read_file, bar_files(Path(source).expanduser()))
    elif isinstance(source, list | tuple):
        for part in source:
            yield from _tables(part)
    else:
        raise DataError(f"Bars cannot be read from {source!r:.40}. Give a path or frame.")


def bar_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = sorted(
        file
        for file in found
        if file.is_file() and suffix(file) in SUFFIXES and not file.name.startswith((".", "~"))
    )
    if files:
        return files
    if path.is_dir():
        raise DataError(f"{path} holds no {listed(SUFFIXES)} files. Point to the folder that does.")
    raise DataError(f"No such file or folder: {path}. Check the path.")
