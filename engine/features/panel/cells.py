"""The cells of a panel that have features: those of listed members, on the rows that are needed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...data.bars import Bars


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells in the order of the rows. A feature is held as one value for each.

    places: each cell's index in the flattened panel.
    starts: where each row's cells begin, and after those, where the last row's end.
    has_bar: False in a symbol's gap, where a cell holds the value of its latest bar.
    """

    symbol_count: int
    first_row: int
    places: np.ndarray
    starts: np.ndarray
    has_bar: np.ndarray

    @classmethod
    def of(cls, bars: Bars, rows: range) -> Self:
        span, width = slice(rows.start, rows.stop), len(bars.symbols)
        wanted = bars.in_universe[span] & bars.warm(0)[span]
        counts = np.zeros(len(bars) + 1, dtype=np.int64)
        counts[1:][span] = wanted.sum(axis=1)
        places = np.flatnonzero(wanted) + rows.start * width
        return cls(width, rows.start, places, np.cumsum(counts), bars.present[span][wanted])

    def __len__(self) -> int:
        return len(self.places)

    @property
    def shape(self) -> tuple[int, int]:
        """Of the panel."""
        return len(self.starts) - 1, self.symbol_count

    def span(self, rows: range) -> slice:
        """The cells of these rows."""
        return slice(int(self.starts[rows.start]), int(self.starts[rows.stop]))

    def places_within(self, rows: range) -> np.ndarray:
        """The places of these rows' cells, in a panel of these rows alone."""
        return self.places[self.span(rows)] - rows.start * self.symbol_count

    def latest_places(self, bars: Bars) -> np.ndarray:
        """For each cell, the place of its symbol's latest bar."""
        if bars.is_complete:
            return self.places
        rows = bars.latest_row.take(self.places)
        return rows * self.symbol_count + self.places % self.symbol_count

    def spread(self, values: np.ndarray, rows: range) -> np.ndarray:
        """Shaped (rows, symbols), and NaN wherever there is no cell."""
        panel = np.full(len(rows) * self.symbol_count, np.nan, dtype=values.dtype)
        panel[self.places_within(rows)] = values[self.span(rows)]
        return panel.reshape(len(rows), self.symbol_count)
