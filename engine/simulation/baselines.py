"""The baselines, as tables of target weights. NaN leaves a holding as it is."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.bars import Bars
from ..errors import DataError
from .market_data import MarketData
from .setup import Setup

LEAST_RETURNS = 60
_INHERITED = ("account", "costs", "risk", "turbulence_levels")


def baseline_setup(bars: Bars, like: Setup | None = None, **settings: Any) -> Setup:
    """The setup in which a table of target weights trades all the symbols of `bars`.

    It takes the account, costs and risk controls of `like`, except for those in `settings`.
    """
    inherited = {name: getattr(like, name) for name in _INHERITED} if like else {}
    return Setup(
        symbols=bars.symbols, calendar=bars.calendar, exact_weights=True, **inherited | settings
    )


def baseline_weights(name: str, market_data: MarketData, rows: range) -> np.ndarray:
    """A baseline's targets, (rows, symbols). Each row uses nothing after its own bar."""
    weigh, monthly = _BASELINES[name]
    months = market_data.bars.times[rows.start : rows.stop].astype("datetime64[M]")
    firsts = np.unique(months, return_index=True)[1] if monthly else [0]
    weights = np.full((len(rows), len(market_data.bars.symbols)), np.nan)
    for first in firsts:
        weights[first] = weigh(market_data, rows[first])
    return weights


def _live(market_data: MarketData, row: int) -> np.ndarray:
    idle = market_data.quotes.idle_days[row] > market_data.rules.settle_after_days
    return (market_data.quotes.close[row] > 0) & ~idle


def _equal(market_data: MarketData, row: int) -> np.ndarray:
    live = _live(market_data, row)
    return live / max(live.sum(), 1)


def _nothing(market_data: MarketData, row: int) -> np.ndarray:
    return np.zeros(len(market_data.bars.symbols))


def _least_variance(market_data: MarketData, row: int) -> np.ndarray:
    """Long only, on up to a year of returns, over the symbols listed for all of it."""
    from skfolio.optimization import MeanRisk

    if row < LEAST_RETURNS:
        raise DataError(
            f"Too little history: min-variance needs {LEAST_RETURNS} bars before its start, but "
            f"has {row}. Start later, or give more bars."
        )
    window = min(max(round(market_data.bars.calendar.periods_per_year), LEAST_RETURNS), row)
    close = market_data.quotes.close[row - window : row + 1]
    chosen = _live(market_data, row) & (close[0] > 0) & (close != close[0]).any(axis=0)
    weights = chosen.astype(float)
    if chosen.sum() > 1:
        returns = close[1:, chosen] / close[:-1, chosen] - 1
        # The solver's tolerances are absolute, and minute returns are tiny.
        solved = np.asarray(MeanRisk().fit(returns / returns.std()).weights_)
        weights[chosen] = np.where(solved > 1e-4, solved, 0.0)
    return weights / max(weights.sum(), 1e-12)


_BASELINES: dict[str, tuple[Callable[[MarketData, int], np.ndarray], bool]] = {
    "equal-weight": (_equal, True),
    "buy-and-hold": (_equal, False),
    "min-variance": (_least_variance, True),
    "cash": (_nothing, False),
}
BASELINES = tuple(_BASELINES)
