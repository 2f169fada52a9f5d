"""One symbol's history, a window at a time, with each window on disk before the next is asked for.

Every request overlaps one bar that is already known. A reply without that bar counts as failed.
If that bar's adjusted close has changed, the whole history is fetched again.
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
        """`stored`, with the bars from `first` to `last` that it lacks.

        covered_from: the stamp from which `stored` is known to be complete.
        """
        first, self._last = max(first, self._vendor.earliest), last
        if stored is None:
            return self._from_scratch(first, last)
        oldest, newest = int(stored.index[0]), int(stored.index[-1])
        self.is_refetched = (self._folder / "whole").is_dir()
        if not self.is_refetched:
            try:
                if first < covered_from:
                    earlier = self._run("earlier", _EMPTY, first, oldest, must_include=oldest)
                    _check_same_basis(earlier, stored)
                    stored = _joined([earlier, stored])
                return _joined([stored, self._run("later", stored[-1:], first, last)])
            except _PastChanged:
                self.is_refetched = True
        first = max(min(first, oldest), self._vendor.earliest)
        fresh = self._from_scratch(first, max(last, newest))
        if newest not in fresh.index:
            raise self._missing_bar(newest)
        return _merged_on_new_basis(stored, fresh)

    def _from_scratch(self, first: int, last: int) -> pd.DataFrame:
        try:
            return self._run("whole", _EMPTY, first, last)
        except _PastChanged:  # since the download was interrupted
            for piece in (self._folder / "whole").iterdir():
                piece.unlink()
            return self._run("whole", _EMPTY, first, last)

    def _run(
        self, name: str, base: pd.DataFrame, first: int, last: int, must_include: int | None = None
    ) -> pd.DataFrame:
        (folder := self._folder / name).mkdir(parents=True, exist_ok=True)
        origin = first if base.empty else int(base.index[-1])
        saved = sorted(folder.glob(f"{origin}-*.parquet"))
        pieces = [base, *map(pd.read_parquet, saved)]
        done = int(pieces[-1].index[-1]) if len(pieces[-1]) else first - 1
        is_confirmed = not saved  # Otherwise one request must show that the saved pieces are valid.
        while done < last or not is_confirmed:
            known, done = pieces[-1], int(min(last, done + self._window))
            piece = retry(self._clock, lambda: self._piece(known, first, done, must_include))  # noqa: B023
            _check_same_basis(piece, known)
            if grew := len(piece) > 0 and (known.empty or piece.index[-1] > known.index[-1]):
                pieces.append(piece)
                with staged(folder / f"{origin}-{len(pieces):09}.parquet") as temporary:
                    piece.to_parquet(temporary)
            # A reply that ends early may have been cut short. The next one will tell.
            is_confirmed = not grew or piece.index[-1] >= last
            self._progress("Downloading", (done - origin) / max(last - origin, 1))
        return _joined(pieces)

    def _piece(
        self, known: pd.DataFrame, first: int, last: int, must_include: int | None
    ) -> pd.DataFrame:
        anchor = int(known.index[-1]) if len(known) else None
        start = max(first if anchor is None else anchor, self._vendor.earliest)
        end = max(last, start)
        (part,) = self._vendor.bars([self._symbol], start, end)
        piece = pd.DataFrame(part.columns, part.times.astype("datetime64[s]").astype(np.int64))
        piece = piece[(start <= piece.index) & (piece.index <= end)].sort_index()
        for stamp in (anchor, must_include):
            if stamp is not None and start <= stamp <= end and stamp not in piece.index:
                raise self._missing_bar(stamp)
        if piece.empty and last >= self._last and anchor is None:
            raise Unavailable(
                f"There are no bars for {self._symbol} from {moment(start)} to {moment(last)}. "
                "Check the symbol and the dates, or try again later."
            )
        return piece

    def _missing_bar(self, stamp: int) -> Unavailable:
        return Unavailable(
            f"The reply for {self._symbol} lacks its known bar of {moment(stamp)}. Try again "
            "later; if the vendor has withdrawn it, fetch afresh with --force."
        )


def _rebasing(piece: pd.DataFrame, known: pd.DataFrame) -> float:
    """How the adjustment of their first shared bar has changed."""
    shared = piece.index.intersection(known.index)[:1]
    if shared.empty or "adj_close" not in piece:
        return 1.0
    new, old = (frame["adj_close"][shared] / frame["close"][shared] for frame in (piece, known))
    return (new / old).item()


def _check_same_basis(piece: pd.DataFrame, known: pd.DataFrame) -> None:
    if abs(_rebasing(piece, known) - 1) > _ROUND_OFF:
        raise _PastChanged


def _joined(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    whole = pd.concat([piece for piece in pieces if len(piece)] or [_EMPTY])
    return whole[~whole.index.duplicated(keep="last")].sort_index()


def _merged_on_new_basis(stored: pd.DataFrame, fresh: pd.DataFrame) -> pd.DataFrame:
    """Bars that the vendor no longer gives are kept, on the new basis."""
    if "adj_close" in stored:
        stored = stored.assign(adj_close=stored["adj_close"] * _rebasing(fresh, stored))
    return _joined([stored, fresh])
