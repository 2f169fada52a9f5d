"""Columns that come from beside the bars: a user's own files, and company statements."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .bars.clean import rows_by_symbol, with_values
from .bars.columns import NUMBERS, VOCABULARY, named_columns
from .bars.options import EDGAR, ReadOptions
from .bars.panel import Bars
from .calendars import DAY, LONG_WEEKEND, usual_step
from .errors import DataError, listed
from .fundamentals.ratios import PER_SHARE, RATIOS
from .fundamentals.read import ratio_histories
from .symbols import canonical
from .tables.files import files_at, read_tables
from .tables.numbers import parse_numbers
from .tables.stamps import parse_stamps
from .tables.table import KEYS

_STATEMENT_LIFE = 400 * DAY


class _Series(NamedTuple):
    """Rows of a user's columns, in order. A `shared` one may be about no symbol in particular."""

    symbol: str
    shared: bool
    stamps: np.ndarray
    step: int
    columns: dict[str, np.ndarray]


class Extras:
    """Files are read again once they change, so a running session sees what is added to them.

    fetch: gives the files of these symbols' facts from EDGAR.
    """

    def __init__(
        self, options: ReadOptions, fetch: Callable[[Sequence[str]], list[Path]] = lambda _: []
    ) -> None:
        self._options, self._fetch = options, fetch
        self._kept: dict[Any, tuple[list[Any], Any]] = {}

    def attach(self, bars: Bars) -> Bars:
        columns: dict[str, np.ndarray] = {}
        if self._options.fundamentals:
            columns |= self._ratios(bars)
        for series, owners in self._own(bars):
            rows = _latest(
                series.stamps + _wait(series, bars), bars, 3 * series.step + LONG_WEEKEND
            )
            for name, values in series.columns.items():
                panel = columns.setdefault(name, np.full(bars.present.shape, np.nan))
                panel[np.flatnonzero(rows >= 0)[:, None], owners] = values[rows[rows >= 0], None]
        masked = {name: np.where(bars.present, own, np.nan) for name, own in columns.items()}
        return replace(bars, columns=bars.columns | masked) if columns else bars

    def are_late(self, bars: Bars) -> bool:
        """Whether a file that has a row for every bar has none yet for the last."""
        return any(
            series.step == bars.seconds and series.stamps[-1] < bars.stamps[-1]
            for series, _ in self._own(bars)
        )

    def _read(self, reader: Callable[..., Any], files: list[Path]) -> Any:
        state = [(file, file.stat().st_mtime_ns, file.stat().st_size) for file in files]
        if self._kept.get(reader, (None,))[0] != state:
            self._kept[reader] = state, reader(files, self._options)
        return self._kept[reader][1]

    def _own(self, bars: Bars) -> list[tuple[_Series, list[int]]]:
        if not (files := [f for path in self._options.columns for f in files_at(Path(path))]):
            return []
        columns = {canonical(symbol): at for at, symbol in enumerate(bars.symbols)}
        found: list[_Series] = self._read(_own_series, files)
        # Where some files are named after symbols, those with the same columns are others'.
        personal = {name for own in found if own.symbol in columns for name in own.columns}
        pairs = [
            (own, [columns[own.symbol]] if own.symbol in columns else list(columns.values()))
            for own in found
            if own.symbol in columns or (own.shared and not personal & own.columns.keys())
        ]
        if not pairs:
            raise _unmatched("read.columns", (own.symbol for own in found), bars)
        return pairs

    def _ratios(self, bars: Bars) -> dict[str, np.ndarray]:
        files = [
            file
            for path in self._options.fundamentals
            for file in (self._fetch(bars.symbols) if path == EDGAR else files_at(Path(path)))
        ]
        histories = self._read(ratio_histories, files)
        if not histories.keys() & set(map(canonical, bars.symbols)):
            raise _unmatched("read.fundamentals", histories, bars)
        ratios = {name: np.full(bars.present.shape, np.nan) for name in RATIOS}
        for column, symbol in enumerate(bars.symbols):
            if (history := histories.get(canonical(symbol))) is None or history.empty:
                continue
            # A publication has no time of day, so it counts from the next.
            visible = history.index.as_unit("s").asi8 + DAY
            rows = _latest(visible, bars, _STATEMENT_LIFE)
            shares = np.r_[1.0, np.cumprod(_splits(bars, column))]
            since = shares[1:] / shares[bars.stamps.searchsorted(visible[rows])]
            for name in RATIOS:
                values = np.where(rows >= 0, history[name].to_numpy(float)[rows], np.nan)
                ratios[name][:, column] = values / since if name in PER_SHARE else values
        return ratios


def _latest(visible: np.ndarray, bars: Bars, life: int) -> np.ndarray:
    """For each bar, the last row that it can see; -1 if there is none, or it is too old."""
    rows = visible.searchsorted(bars.stamps, side="right") - 1
    return np.where(bars.stamps - visible[rows] <= life, rows, -1)


def _wait(series: _Series, bars: Bars) -> int:
    """A row is stamped like a bar, so it is known when its own interval, or its day, has ended."""
    return (
        min(series.step, DAY) - bars.seconds if bars.seconds < DAY else min(DAY - bars.seconds, 0)
    )


def _splits(bars: Bars, column: int) -> np.ndarray:
    """Growth that is large, and a simple fraction, is a split and no dividend."""
    growth, ratios = bars.growth[:, column], np.ones(len(bars))
    for row in np.flatnonzero((growth > 1.2) | (growth < 0.85)):
        size = max(growth[row], 1 / growth[row])
        if abs((simple := float(Fraction(size).limit_denominator(4))) / size - 1) < 0.02:
            ratios[row] = simple if growth[row] > 1 else 1 / simple
    return ratios


def _unmatched(setting: str, offered: Iterable[str], bars: Bars) -> DataError:
    return DataError(
        f"{setting} is about {listed(sorted(set(offered)))}, but the bars are of "
        f"{listed(bars.symbols)}. Name each file after its symbol, or set read.rename."
    )


def _own_series(files: list[Path], options: ReadOptions) -> list[_Series]:
    pieces: dict[tuple[str, bool, tuple], list[pd.DataFrame]] = {}
    for path in files:
        for symbol, shared, frame in _own_frames(path, options):
            pieces.setdefault((symbol, shared, tuple(frame)), []).append(frame)
    found = []
    for (symbol, shared, _), frames in pieces.items():
        frame = pd.concat(frames).sort_index(kind="stable")
        frame = frame[~frame.index.duplicated(keep="last")]  # A later row corrects an earlier.
        times = frame.index.to_numpy("datetime64[s]")
        columns = {str(name): values.to_numpy() for name, values in frame.items()}
        found.append(_Series(symbol, shared, times.astype(np.int64), usual_step(times), columns))
    return found


def _own_frames(path: Path, options: ReadOptions) -> Iterator[tuple[str, bool, pd.DataFrame]]:
    for table in read_tables(path, VOCABULARY):
        frame = table.frame.set_axis(named_columns(table), axis="columns")
        frame = frame.loc[:, ~frame.columns.duplicated()]
        if not (names := [name for name in frame if name and name not in (*KEYS, *NUMBERS)]):
            raise DataError(
                f"{table.source} has no column of your own: prices and volume come from the bars. "
                "Give its columns other names."
            )
        if (table := with_values(replace(table, frame=frame), list(map(str, names)))).frame.empty:
            continue
        times = parse_stamps(table, options.date_format, options.timezone).times
        values = pd.DataFrame(parse_numbers(table, list(map(str, names)), ()), times)
        shared = "symbol" not in frame
        for symbol, rows in (
            {table.name: slice(None)} if shared else rows_by_symbol(table)
        ).items():
            yield canonical(options.renamed(symbol)), shared, values.iloc[rows]
