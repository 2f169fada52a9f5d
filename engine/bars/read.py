"""From whatever the user points at to a panel."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from ..errors import DataError
from ..tables.files import files_at, from_frame, read_tables
from ..tables.table import Table
from .align import align
from .clean import clean
from .columns import VOCABULARY
from .jumps import with_splits_adjusted
from .options import ReadOptions
from .panel import Bars
from .resample import reshaped

BarSource = (
    str | PathLike | Sequence[str | PathLike] | pd.DataFrame | Mapping[str, pd.DataFrame] | Bars
)


def read_bars(source: BarSource, options: ReadOptions | None = None) -> Bars:
    """Read bars into one aligned panel.

    `source` is a file, folder or glob, a list of those, a frame, or frames by symbol.

    >>> days = pd.to_datetime(["2024-01-02", "2024-01-03"])
    >>> read_bars(pd.DataFrame({"KO": [59.8, 59.9], "PG": [148.7, 147.8]}, index=days))
    Bars(2 x 1d, 2024-01-02 to 2024-01-03: KO, PG)
    """
    options = options or ReadOptions()
    if not isinstance(source, Bars):
        source = align(part for table in _tables(source) for part in clean(table, options))
    if options.jumps == "adjust":
        source = with_splits_adjusted(source)
    return reshaped(source, options)


def _tables(source: BarSource) -> Iterator[Table]:
    if isinstance(source, pd.DataFrame):
        yield from_frame("The frame", source, "symbol", VOCABULARY)
    elif isinstance(source, Mapping):
        for symbol, frame in source.items():
            if not isinstance(frame, pd.DataFrame):
                raise DataError(f"The bars of {symbol} are not a frame. Give one for each symbol.")
            yield from_frame(f"The frame of {symbol}", frame, str(symbol), VOCABULARY)
    elif isinstance(source, str | PathLike):
        for path in files_at(Path(source)):
            yield from read_tables(path, VOCABULARY)
    elif isinstance(source, list | tuple):
        for part in source:
            yield from _tables(part)
    else:
        raise DataError(f"Bars cannot be read from {source!r:.40}. Give a path or frame.")
