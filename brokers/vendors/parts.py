"""A vendor's reply as one symbol's bars."""

import numpy as np

from ...engine.data.bars.parsing.clean import BarRows


def symbol_bars(symbol: str, stamps: np.ndarray, columns: dict[str, np.ndarray]) -> BarRows:
    """A row without a positive close is a missing bar, and a repeated stamp keeps its last row."""
    kept = (columns["close"] > 0) & (columns.get("adj_close", columns["close"]) > 0)
    kept[:-1] &= stamps[:-1] != stamps[1:]
    times = stamps[kept].astype("datetime64[s]").astype("datetime64[us]")
    own = {name: values[kept] for name, values in columns.items()}
    return BarRows((symbol,), "the feed", np.arange(len(times)) + 1, times, own)
