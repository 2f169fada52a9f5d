"""Bringing a bar store up to date."""

import hashlib
import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from ...engine.calendars.calendar import DAY, MONTH, interval_name, moment
from ...engine.calendars.dates import DateLike, span
from ...engine.data.bars.store import stored_frames, stored_record, write_store
from ...engine.errors import OutputError, VenueError
from ...engine.simulation.swap import respelled
from ...engine.system.outputs import check_output
from ...engine.system.progress import Progress, part_of
from ..network.retry import retry
from .download import Download
from .sources import Sources

_DEFAULT_BARS = 100_000  # how far back to go if no start is given


def update_store(
    path: Path,
    sources: Sources,
    symbols: Sequence[str],
    dates: tuple[DateLike | None, DateLike | None],
    force: bool,
    progress: Progress,
) -> dict[str, dict[str, int | bool]]:
    """Gives each symbol's number of new bars, and whether its past was fetched again.

    The file is replaced only once every symbol is complete. With `force` it starts empty.
    """
    check_output(path, True)
    identity = {"source": sources.name, "interval": interval_name(sources.seconds)}
    identity |= sources.access.model_dump(include={"feed", "own_bars"}, exclude_defaults=True)
    lock = FileLock(Path(tempfile.gettempdir()) / f"barstep-{_digest(path.resolve())}.lock")
    with lock, _pieces_beside(path) as unfinished:
        frames, covered = _stored(path, identity) if path.exists() and not force else ({}, {})
        symbols = list(dict.fromkeys(respelled(symbols, list(frames)) or frames))
        changes = {symbol: {"new_bars": 0, "refetched": False} for symbol in symbols}
        before = dict(covered)
        for number, symbol in enumerate(symbols):
            since, until = covered.get(symbol, (math.inf, -math.inf))
            if not (wanted := _wanted(sources, symbol, dates, since, until)):
                continue
            folder, stored = unfinished / _digest(identity, symbol), frames.get(symbol)
            report = part_of(progress, number, len(symbols))
            download = Download(symbol, sources.of(symbol), sources.clock, folder, report)
            frames[symbol] = download.extended(stored, since, *wanted)
            covered[symbol] = [min(wanted[0], since), max(wanted[1], until)]
            new = len(frames[symbol]) - (0 if stored is None else len(stored))
            changes[symbol] = {"new_bars": new, "refetched": download.is_refetched}
        if covered != before or any(any(change.values()) for change in changes.values()):
            columns = sorted({name for frame in frames.values() for name in frame.columns})
            by_symbol = ((symbol, frames[symbol]) for symbol in sorted(frames))
            write_store(
                path, by_symbol, columns, sources.seconds, fetched=identity, covered=covered
            )
    return changes


@contextmanager
def _pieces_beside(path: Path) -> Iterator[Path]:
    """A folder that outlives a failure, if it holds anything."""
    folder = path.with_name(f"{path.name}.partial")
    try:
        yield folder
    except VenueError as error:
        if any(folder.rglob("*.parquet")):
            raise VenueError(f"{error} The same command goes on from here.") from None
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def _stored(path: Path, identity: dict[str, Any]) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    if (record := stored_record(path)).get("fetched") != identity:
        raise OutputError(
            f"{path} already exists, and is not a download of {identity['interval']} bars from "
            f"{identity['source']}. Choose another name, or pass --force."
        )
    return stored_frames(path), record["covered"]


def _wanted(
    sources: Sources, symbol: str, dates: tuple[Any, Any], since: float, until: float
) -> tuple[int, int] | None:
    """The first and last stamp, of bars that are finished; None if the store covers the dates."""
    start, end = dates
    first = since if start is None else int(span(start)[0].timestamp())
    last = math.inf if end is None else int(span(end)[1].timestamp())
    if since <= first and last <= until:
        return None
    vendor = sources.of(symbol).vendor
    earliest = vendor.earliest
    retry(sources.clock, vendor.sync_clock)
    last = int(min(last, vendor.hours.latest(sources.clock.now() - vendor.delay)))
    if first == math.inf:
        recent = last - _DEFAULT_BARS * sources.seconds
        first = max(earliest, recent - recent % MONTH)  # Rounded, so a resumed download agrees.
    elif first < min(earliest, since) and not vendor.needs_windows and sources.seconds < DAY:
        raise VenueError(
            f"Such bars reach back only to {moment(earliest + DAY)[:10]} on {sources.name}. "
            "Give a later start, or a longer interval."
        )
    if since == math.inf and max(first, earliest) > last:
        raise VenueError(f"No finished bar of {symbol} lies between those dates. Check them.")
    return int(first), last


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
