"""From whatever the user points at to a panel."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from ..asof import ambiguous_zones
from ..calendars import DAY
from ..errors import DataError
from ..periods import TimeBasis
from ..tables.files import files_at, from_frame, read_tables, suffix
from ..tables.table import Table
from .align import align
from .clean import BarRows, clean
from .columns import VOCABULARY
from .jumps import with_splits_adjusted
from .options import ReadOptions
from .panel import Bars
from .resample import reshaped
from .stamping import with_time_basis
from .store import stored_time_basis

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
        source = _parsed(source, options)
    if options.jumps == "adjust":
        source = with_splits_adjusted(source)
    return reshaped(in_market(source, options), options)


def in_market(bars: Bars, options: ReadOptions) -> Bars:
    """With the exchange and the zone that `options` name, by which side inputs are joined."""
    basis = bars.time_basis
    named = replace(
        basis, zone=options.timezone or basis.zone, exchange=options.exchange or basis.exchange
    )
    return bars if named == basis else replace(bars, time_basis=named)


def _parsed(source: BarSource, options: ReadOptions) -> Bars:
    stored: list[TimeBasis] = []
    sources: dict[bool, str] = {}  # the first with a zone, and the first without

    def parts() -> Iterator[BarRows]:
        for table, basis in _tables(source):
            stored.extend([basis] if basis else [])
            for part in clean(table, options):
                sources.setdefault(any(note.kind == "zone" for note in part.notes), part.source)
                yield part

    bars = align(parts())
    if len(sources) > 1 and bars.seconds < DAY:
        raise ambiguous_zones(sources[True], sources[False])
    basis = stored[0] if stored else TimeBasis()
    basis = replace(
        basis,
        marks=basis.marks or options.stamps,
        zone_is_assumed=True in sources,
        exchange=options.exchange,
    )
    return with_time_basis(bars, basis)


def _tables(source: BarSource) -> Iterator[tuple[Table, TimeBasis | None]]:
    """Each with what its stamps mean, if it is one of barstep's own stores."""
    if isinstance(source, pd.DataFrame):
        yield from_frame("The frame", source, "symbol", VOCABULARY), None
    elif isinstance(source, Mapping):
        for symbol, frame in source.items():
            if not isinstance(frame, pd.DataFrame):
                raise DataError(f"The bars of {symbol} are not a frame. Give one for each symbol.")
            yield from_frame(f"The frame of {symbol}", frame, str(symbol), VOCABULARY), None
    elif isinstance(source, str | PathLike):
        for path in files_at(Path(source)):
            for table in read_tables(path, VOCABULARY):
                basis = stored_time_basis(path) if suffix(path) == ".parquet" else None
                if basis and basis.zone_is_assumed:  # Storing them did not give them a zone.
                    times = table.frame["time"].dt.tz_localize(None)
                    table = replace(table, frame=table.frame.assign(time=times))
                yield table, basis
    elif isinstance(source, list | tuple):
        for part in source:
            yield from _tables(part)
    else:
        raise DataError(f"Bars cannot be read from {source!r:.40}. Give a path or frame.")
