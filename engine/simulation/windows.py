"""Observations that span several bars."""

import numpy as np

from ..decision import Conditions


def with_earlier_bars(
    latest: np.ndarray, trail: np.ndarray, bar: np.ndarray, conditions: Conditions, flat: bool
) -> np.ndarray:
    """Each row of `latest`, after the same numbers for each of the bars before it, oldest first."""
    count, earlier, _ = trail.shape
    rows = np.maximum(bar[:, None] + np.arange(-earlier, 0), 0)
    by_symbol, shared = conditions.features[rows], conditions.market_features[rows]
    by_symbol[..., 0] = trail[:, :, 1:]
    if flat:
        parts = [1 - trail[:, :, :1], by_symbol.reshape(count, earlier, -1), shared]
        past = np.concatenate(parts, axis=2)
    else:
        shared = np.broadcast_to(shared[:, :, None], (*by_symbol.shape[:3], shared.shape[2]))
        past = np.concatenate([by_symbol, shared], axis=3).swapaxes(1, 2)
    return np.concatenate([past.reshape(len(latest), -1), latest], axis=1)
