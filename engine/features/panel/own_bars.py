"""Window features for many symbols at once, on only the bars that the cells need."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from ...data.bars import Bars
from ..builtin import market_return
from ..feature import Feature
from ..registry import definition_of
from ..windows.history import MARKET_RETURN, History
from .cells import Cells

_CHUNK = 8192  # bars at a time, so that what the features share stays in the processor's cache


def window_values(features: Sequence[Feature], bars: Bars, cells: Cells) -> Iterator[np.ndarray]:
    """Each feature's value for every cell."""
    definitions = [definition_of(feature) for feature in features]
    warm_up = max(feature.warm_up for feature in features)
    own = _OwnBars(bars, cells, warm_up)
    dtypes = [
        np.float32 if feature.cross == "rank" else definition.dtype
        for feature, definition in zip(features, definitions, strict=True)
    ]
    # Fresh memory is slow, and more so in small pieces. One block holds bars, and then cells.
    size = max(len(own.places), len(cells))
    blocks = {dtype: iter(np.empty((dtypes.count(dtype), size), dtype)) for dtype in set(dtypes)}
    results = [next(blocks[dtype]) for dtype in dtypes]
    step = max(_CHUNK, 4 * warm_up)
    with np.errstate(all="ignore"):
        for start in range(0, len(own.places), step):
            overlap, stop = min(warm_up, start), min(start + step, len(own.places))
            history = History(partial(own.read, own.places[start - overlap : stop]))
            for feature, definition, result in zip(features, definitions, results, strict=True):
                result[start:stop] = definition.over_windows(feature, history)[overlap:]
    for feature, result in zip(features, results, strict=True):
        values = result[: len(cells)]
        values[:] = result.take(own.of_cells)
        values[np.isinf(values)] = np.nan
        values[own.young[own.young_counts <= feature.warm_up]] = np.nan
        yield values


class _OwnBars:
    """Each symbol's bars, from the warm-up before its first cell to its last cell, end to end.

    places: each bar's index in the flattened panel. of_cells: each cell's latest bar among them.
    young: the cells within the longest warm-up. young_counts: their symbols' bars so far.
    """

    def __init__(self, bars: Bars, cells: Cells, warm_up: int) -> None:
        self._bars, width = bars, cells.symbol_count
        so_far = np.cumsum(bars.present, axis=0, dtype=np.int32)
        counts, columns = so_far.take(cells.places), cells.places % width
        least, most = np.full(width, len(bars) + warm_up + 1, np.int32), np.zeros(width, np.int32)
        np.minimum.at(least, columns, counts)
        np.maximum.at(most, columns, counts)
        needed = bars.present & (so_far >= least - warm_up) & (so_far <= most)
        symbols, rows = np.nonzero(np.ascontiguousarray(needed.T))
        self.places = rows * width + symbols
        self.of_cells = (np.cumsum(needed.sum(axis=0)) - 1 - most)[columns] + counts
        self.young = np.flatnonzero(counts <= warm_up)
        self.young_counts = counts[self.young]

    @cached_property
    def _market_return(self) -> np.ndarray:
        return np.asarray(market_return(self._bars))

    def read(self, places: np.ndarray, name: str) -> np.ndarray:
        rows, symbols = np.divmod(places, len(self._bars.symbols))
        if name == MARKET_RETURN:
            return self._market_return[rows]
        return self._bars.columns[name][rows, symbols]
