"""The bars that a session saw, kept in its journal for the report."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ....engine.data.bars import Bars
from ....engine.data.bars.align import align
from ....engine.data.bars.panel import FIELDS, PRICES
from ...vendors.contract import symbol_bars
from .database import Database

_STORE = """
INSERT INTO bars VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET growth = coalesce(growth, excluded.growth)
"""


class BarLog:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add_row(self, bars: Bars, row: int, growth: np.ndarray) -> None:
        self._add(bars, np.full(len(bars.symbols), row), np.arange(len(bars.symbols)), growth)

    def add_history(self, bars: Bars, rows: np.ndarray) -> None:
        """Extend each symbol's record at either end. Bars that are already stored do not change."""
        spans = self._db.run("SELECT symbol, min(bar), max(bar) FROM bars GROUP BY symbol")
        known = {symbol: (first, last) for symbol, first, last in spans}
        first, last = np.transpose([known.get(symbol, (0, 0)) for symbol in bars.symbols])
        stamps = bars.stamps[rows, None]
        at, columns = np.nonzero((stamps <= first) | (stamps > last))
        self._add(bars, rows[at], columns, bars.growth[rows[at], columns])

    def read(self, seconds: int, splits: Mapping[str, float] | None) -> Bars:
        """A unit is a share at each symbol's first bar.

        If `splits` is given, prices are adjusted for those alone, and not for dividends.
        """
        table = self._db.table("SELECT * FROM bars ORDER BY bar")
        other = pd.DataFrame([json.loads(text) for text in table.pop("other").fillna("{}")])
        parts = []
        for symbol, rows in table.join(other).groupby("symbol"):
            columns = {name: rows[name].to_numpy(float) for name in (*FIELDS, *other.columns)}
            growth = np.nan_to_num(rows["growth"].to_numpy(float), nan=1.0)
            if splits is not None:
                growth = _split_growth(str(symbol), rows["bar"].to_numpy(), splits)
            growth[0] = 1.0
            columns["adj_close"] = columns["close"] * np.cumprod(growth)
            parts.append(symbol_bars(str(symbol), rows["bar"].to_numpy(), columns))
        return align(parts, seconds)

    def _add(self, bars: Bars, rows: np.ndarray, columns: np.ndarray, growth: np.ndarray) -> None:
        present = bars.present[rows, columns]
        cells = rows[present], columns[present]
        basis = bars.shares_per_unit[cells]
        values = {name: column[cells] for name, column in bars.columns.items()}
        blank = np.full(len(basis), np.nan)
        traded = [values.get(name, blank) / basis for name in PRICES]
        traded += [values.get("volume", blank) * basis, growth[present]]
        other = {name: column.tolist() for name, column in values.items() if name not in FIELDS}
        other_json = [
            json.dumps(dict(zip(other, row, strict=True)))
            for row in zip(*other.values(), strict=True)
        ]
        table = (
            [bars.symbols[column] for column in cells[1]],
            bars.stamps[cells[0]].tolist(),
            *(column.tolist() for column in traded),
            other_json or [None] * len(basis),
        )
        self._db.connection.executemany(_STORE, zip(*table, strict=True))


def _split_growth(symbol: str, stamps: np.ndarray, splits: Mapping[str, float]) -> np.ndarray:
    growth = np.ones(len(stamps) + 1)
    for key, ratio in splits.items():
        name, day = key.rsplit(" ", 1)
        if name == symbol:
            growth[stamps.searchsorted(int(day))] *= ratio
    return growth[:-1]
