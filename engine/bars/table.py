"""A table as it was found, and what its column names mean."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import DataError

_NAMES = {
    "date": ("date", "day date", "trade date", "trading day"),
    "time": ("time", "datetime", "timestamp", "open time", "date time"),
    "symbol": ("symbol", "ticker", "tic", "pair"),
    "open": ("open", "open price"),
    "high": ("high", "high price"),
    "low": ("low", "low price"),
    "close": ("close", "close price", "close last", "closing price"),
    "adj_close": ("adj close", "adjusted close"),
    "volume": ("volume", "vol"),
    # Not yfinance's "Dividends" and "Stock Splits": the prices beside those already include them.
    "dividend": ("dividend", "div cash", "dividend amount"),
    "split": ("split", "split factor", "split coefficient"),
}
_MEANINGS = {name.replace(" ", ""): meaning for meaning, names in _NAMES.items() for name in names}
NUMBERS = ("open", "high", "low", "close", "adj_close", "volume", "dividend", "split")
POSITIONAL = ("time", "open", "high", "low", "close", "volume")


def meaning(name: object) -> str | None:
    """What a column name stands for, whatever its case and punctuation."""
    return _MEANINGS.get(re.sub(r"[^a-z0-9]", "", str(name).lower()))


def column_name(name: object) -> str:
    """The one spelling of a column: its meaning, or else the user's name in lower case."""
    return meaning(name) or str(name).strip().lower()


@dataclass(frozen=True)
class Table:
    """Rows of bars. The frame's index counts rows as a spreadsheet shows them."""

    source: str
    frame: pd.DataFrame
    symbol: str  # of rows that name none

    def fault(self, row: object, problem: str) -> DataError:
        return DataError(f"{self.source}, row {row}: {problem}")

    def first_row(self, where: np.ndarray | pd.Series) -> int:
        return int(self.frame.index.to_numpy()[np.argmax(where)])
