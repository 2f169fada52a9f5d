"""Whether the mean of a series differs from zero, when its terms overlap."""

import numpy as np
from scipy.fft import dct
from scipy.special import stdtr

LEVEL = 0.05
_LEAST_FREEDOM = 2


def t_test(series: np.ndarray, overlap: int) -> tuple[float, float] | tuple[None, None]:
    """The t-statistic and its two-sided p-value, or None for a series that is too short.

    The variance is the mean square of the series' slowest cosines (Lazarus, Lewis, Stock and
    Watson), and their number is the degrees of freedom. Only cosines much slower than the overlap
    are used. Newey and West's estimate is too small for long horizons.
    """
    count = len(series)
    freedom = int(min(0.4 * count ** (2 / 3), count / (3 * overlap)))
    if freedom < _LEAST_FREEDOM:
        return None, None
    slowest = np.asarray(dct(series, norm="ortho"))[1 : 1 + freedom]
    t = series.mean() / max(np.sqrt(np.mean(slowest**2) / count), 1e-12)
    return float(t), float(2 * stdtr(freedom, -abs(t)))
