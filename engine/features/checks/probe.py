"""A fixed artificial market to try features on.

Fingerprints in policy files are values on this market, so it must never change.
"""

import zlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...data.bars import Bars
from ...data.bars.panel import PRICES


def probe_bars(count: int, seconds: int, symbols: tuple[str, ...], columns: Iterable[str]) -> Bars:
    """Random walks with full bars, and noise in each of the user's `columns`."""
    shape = (count, len(symbols))

    def noise(name: str) -> np.ndarray:
        # Unlike a Generator's, RandomState's stream is frozen across NumPy releases.
        return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)

    steps = 0.01 * noise("close") * min(1.0, (4096 / count) ** 0.5)
    close = 100 * np.exp(np.cumsum(steps, axis=0))
    open_ = close * np.exp(0.002 * noise("open") - steps)
    values = {name: noise(name) for name in columns if name not in (*PRICES, "volume")} | {
        "open": open_,
        "high": np.maximum(open_, close) * (1 + 0.004 * np.abs(noise("high"))),
        "low": np.minimum(open_, close) * (1 - 0.004 * np.abs(noise("low"))),
        "close": close,
        "volume": 1e6 * np.exp(0.3 * noise("volume")),
    }
    times = np.datetime64("2001-01-01", "us") + np.arange(count) * np.timedelta64(seconds, "s")
    return Bars(times, symbols, values, np.ones(shape), np.zeros(len(symbols), bool), seconds)


def with_probe_universe(bars: Bars, groups: Iterable[str]) -> Bars:
    """Each symbol is out of the universe for a fifth of the time, and in one of three groups."""
    rows, columns = np.arange(len(bars))[:, None], np.arange(len(bars.symbols))
    labels = np.resize(np.array(["a", "b", "c"]), len(bars.symbols))
    members = (rows + 37 * columns) // 50 % 5 != 0
    return replace(bars, members=members, groups=dict.fromkeys(groups, labels))
