"""Cointegration: its p-values, and the search for pairs that have it."""

import math
from itertools import combinations

import numpy as np
import pandas as pd

from .data.bars import Bars
from .decision.actions.cointegration import engle_granger
from .errors import DataError

LEAST_BARS = 30
MOST_SYMBOLS = 500


def p_value(statistic: float) -> float:
    """MacKinnon's p-value for two series and a constant. statsmodels' function is too slow."""
    from statsmodels.tsa import adfvalues as tables

    if not tables.tau_min_c[1] <= statistic <= tables.tau_max_c[1]:
        return float(not statistic < 0)
    terms = (tables.tau_c_smallp if statistic <= tables.tau_star_c[1] else tables.tau_c_largep)[1]
    score = sum(term * statistic**power for power, term in enumerate(terms.tolist()))
    return 0.5 * math.erfc(-score / math.sqrt(2))


def cointegration(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The Engle-Granger statistic of two series of prices, and its p-value."""
    first, second = np.array(first, dtype=np.float64), np.array(second, dtype=np.float64)
    if not LEAST_BARS <= len(first) == len(second):
        raise DataError(f"The test needs two series of one length, at least {LEAST_BARS}.")
    statistic = engle_granger(first, second)[0]
    return statistic, p_value(statistic)


def critical_statistic(confidence: float) -> float:
    from scipy.optimize import brentq

    return float(brentq(lambda statistic: p_value(statistic) - (1 - confidence), -18.0, 0.9))  # pyright: ignore[reportArgumentType]


def ranked_pairs(bars: Bars) -> pd.DataFrame:
    """Each pair on the bars that both have. `adjusted` is Holm's p-value, for the number tested."""
    from statsmodels.stats.multitest import multipletests

    if len(bars.symbols) > MOST_SYMBOLS:
        raise DataError(
            f"A scan takes {MOST_SYMBOLS} symbols, not {len(bars.symbols):,}. Give fewer."
        )
    closes, rows = np.ascontiguousarray(bars.columns["close"].T), []
    for (a, first), (b, second) in combinations(zip(bars.symbols, closes, strict=True), 2):
        if (count := int((both := ~np.isnan(first + second)).sum())) >= LEAST_BARS:
            statistic, _, slope, _ = engle_granger(first[both], second[both])
            rows.append((a, b, count, slope, statistic, p_value(statistic)))
    if not rows:
        raise DataError(f"No two symbols share {LEAST_BARS} bars. Give more symbols or dates.")
    table = pd.DataFrame(rows, columns=["first", "second", "bars", "hedge", "statistic", "p_value"])
    table["adjusted"] = multipletests(table["p_value"], method="holm")[1]
    return table.sort_values("statistic", ignore_index=True)
