"""Two symbols by the minute, whose spread reverts or wanders."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

SMALL_ARMS = {"history": [60, 240], "window": [60, 240], "entry": [1, 2, 3], "stop": [1, 2]}


def pair_market(bars, persistence=0.9, seed=0):
    """A is 20 + 1.5 B, plus a spread that keeps `persistence` of itself each bar."""
    random = np.random.default_rng(seed)
    second = 100 + np.cumsum(random.normal(0, 0.2, bars))
    first = 20 + 1.5 * second + lfilter([1], [1, -persistence], random.normal(0, 0.4, bars))
    if persistence == 1:
        first = 170 + np.cumsum(random.normal(0, 0.3, bars))
    closes = pd.DataFrame(
        {"A": first, "B": second}, pd.date_range("2020", periods=bars, freq="min")
    )
    return closes.rename_axis(index="time", columns="symbol").stack().rename("close").reset_index()
