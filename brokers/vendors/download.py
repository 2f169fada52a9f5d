"""One symbol's history, a window at a time, with each window on disk before the next is asked for.

Every request reaches a bar that is already known. A reply without it has failed, however well
it looks; and if its adjusted close has changed, so has the whole past.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from ...engine.calendars.calendar import moment
from ...engine.system.outputs import staged
from ...engine.system.progress import Progress
from ..network.clock import Clock
from ..network.errors import Unavailable
from ..network.retry import retry
from .sources import Source

_ROUND_OFF = 2e-6  # Yahoo's prices are float32.
_EMPTY = pd.DataFrame({"close": np.empty(0)}, np.empty(0, np.int64))


class _PastChanged(Exception):
    pass


class Download:
    """Frames are indexed by stamp. `folder` keeps the pieces of an unfinished download."""

    def __init__(
        self,
        symbol: str,
        source: Source,
        clock: Clock,
        folder: Path,
        progress: Progress,
    ) -> None:
        self._symbol, self._clock = symbol, clock
        self._vendor, self._window = source
        self._folder, self._progress = folder, progress
        self.is_refetched = False

    def extended(
        self, stored: pd.DataFrame | None, covered_from: float, first: int, last: int
    ) -> pd.DataFrame:
        """`stored`, which is whole from `covered_from`, with what it lacks of these stamps."""
        first, self._last = max(first, self._vendor.earliest), last
        if stored is None:
            return self._afresh(first, last)
        oldest, newest = int(stored.index[0]), int(stored.index[-1])
        self.is_refetched = (self._folder / "whole").is_dir()
        if not self.is_refetched:
            try:
                if first < covered_from:
                    earlier = self._run("earlier", _EMPTY, first, oldest, reaches=oldest)
                    _check_same_basis(earlier, stored)
                    stored = _joined([earlier, stored])
                return _joined([stored, self._run("later", stored[-1:], first, last)])
            except _PastChanged:
                self.is_refetched = True
        fresh = self._afresh(max(min(first, oldest), self._vendor.earliest), max(last, newest))
        if newest not in fresh.index:
            raise self._lacking(newest)
        return _over(stored, fresh)

    def _afresh(self, first: int, last: int) -> pd.DataFrame:
        try:
            return self._run("whole", _EMPTY, first, last)
        except _PastChanged:  # since the download was interrupted
            for piece in (self._folder / "whole").iterdir():
                piece.unlink()
            return self._run("whole", _EMPTY, first, last)

    def _run(
        self, name: str, base: pd.DataFrame, first: int, last: int, reaches: int | None = None
    ) -> pd.DataFrame:
        (folder := self._folder / name).mkdir(parents=True, exist_ok=True)
        origin = first if base.empty else int(base.index[-1])
        saved = sorted(folder.glob(f"{origin}-*.parquet"))
        pieces = [base, *map(pd.read_parquet, saved)]
        done = int(pieces[-1].index[-1]) if len(pieces[-1]) else first - 1
        is_sure = not saved  # Otherwise one request must show that they still hold.
        while done < last or not is_sure:
            known, done = pieces[-1], int(min(last, done + self._window))
            piece = retry(self._clock, lambda: self._piece(known, first, done, reaches))  # noqa: B023
            _check_same_basis(piece, known)
            if grew := len(piece) > 0 and (known.empty or piece.index[-1] > known.index[-1]):
                pieces.append(piece)
                with staged(folder / f"{origin}-{len(pieces):09}.parquet") as scratch:
                    piece.to_parquet(scratch)
            # A reply that ends early may have been cut short. The next one will tell.
            is_sure = not grew or piece.index[-1] >= last
            self._progress("Downloading", (done - origin) / max(last - origin, 1))
        return _joined(pieces)

    def _piece(
        self, known: pd.DataFrame, first: int, last: int, reaches: int | None
    ) -> pd.DataFrame:
        anchor = int(known.index[-1]) if len(known) else None
        start = max(first if anchor is None else anchor, self._vendor.earliest)
        (part,) = self._vendor.bars([self._symbol], start, max(last, start))
        piece = pd.DataFrame(part.columns, part.times.astype("datetime64[s]").astype(np.int64))
        piece = piece[(start <= piece.index) & (piece.index <= max(last, start))].sort_index()
        for stamp in (anchor, reaches):
            if (
                stamp is not None
                and start <= stamp <= max(last, start)
                and stamp not in piece.index
            ):
                raise self._lacking(stamp)
        if piece.empty and last >= self._last and anchor is None:
            raise Unavailable(
                f"There are no bars for {self._symbol} from {moment(start)} to {moment(last)}. "
                "Check the symbol and the dates, or try again later."
            )
        return piece

    def _lacking(self, stamp: int) -> Unavailable:
        return Unavailable(
            f"The reply for {self._symbol} lacks its known bar of {moment(stamp)}. Try again "
            "later; if the vendor has withdrawn it, fetch afresh with --force."
        )


def _rebasing(piece: pd.DataFrame, known: pd.DataFrame) -> float:
    """How the adjustment of their first shared bar has changed."""
    shared = piece.index.intersection(known.index)[:1]
    if shared.empty or "adj_close" not in piece:
        return 1.0
    new, old = (own["adj_close"][shared] / own["close"][shared] for own in (piece, known))
    return (new / old).item()


def _check_same_basis(piece: pd.DataFrame, known: pd.DataFrame) -> None:
    if abs(_rebasing(piece, known) - 1) > _ROUND_OFF:
        raise _PastChanged


def _joined(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    whole = pd.concat([piece for piece in pieces if len(piece)] or [_EMPTY])
    return whole[~whole.index.duplicated(keep="last")].sort_index()


def _over(stored: pd.DataFrame, fresh: pd.DataFrame) -> pd.DataFrame:
    """Bars that the vendor no longer gives are kept, on the new basis."""
    if "adj_close" in stored:
        stored = stored.assign(adj_close=stored["adj_close"] * _rebasing(fresh, stored))
    return _joined([stored, fresh])
