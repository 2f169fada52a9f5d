"""Whether two runs of a feature agree."""

import numpy as np

TOLERANCE = 1e-6  # of the feature's standard deviation
ROUND_OFF = 1e-9


def differing_rows(some: np.ndarray, full: np.ndarray, tolerance: float) -> np.ndarray:
    """Both are (bars,) or (bars, symbols). `tolerance` is a share of the deviation of `full`."""
    known = full[len(full) // 2 :]
    known = known[~np.isnan(known)]
    std = known.std() if len(known) else 0.0
    same = np.isclose(some, full, rtol=1e-11, atol=tolerance * std, equal_nan=True)
    return np.flatnonzero(~same.all(axis=tuple(range(1, same.ndim))))
