"""The returns that an order placed at each close could have earned."""

import numpy as np
import pandas as pd

from ..data.bars import Bars
from ..decision import Quotes
from ..decision.state import PRICE_LIMIT


def can_enter(bars: Bars, quotes: Quotes, warm_up: int) -> np.ndarray:
    """Where a warm member trades at a close, and an order either way would fill in the next bar."""
    trades = ~np.isnan(quotes.fill_price) & bars.in_universe
    with np.errstate(all="ignore"):
        gap = np.abs(quotes.fill_price[1:] / quotes.close[:-1] - 1)
    entries = trades & bars.warm(warm_up)
    entries[:-1] &= trades[1:] & (gap < quotes.costs[PRICE_LIMIT])
    entries[-1] = False
    return entries


def later_returns(quotes: Quotes, horizon: int) -> np.ndarray:
    """From the next bar's open to the open `horizon` bars after it, less any funding.

    A holding that cannot be sold then is sold at its next open, or else at its last close, so
    suspensions and delistings count. Rows whose horizon passes the last bar are NaN.
    """
    exits = pd.DataFrame(quotes.fill_price).bfill().to_numpy()
    exits = np.where(np.isnan(exits), quotes.close[-1], exits)
    entries, returns = quotes.fill_price[1:-horizon], np.full(exits.shape, np.nan)
    gains = exits[1 + horizon :] - entries
    if len(quotes.funding_rate):
        paid = np.cumsum(quotes.funding_rate * quotes.close, axis=0)
        gains -= paid[horizon:-1] - paid[: -1 - horizon]
    returns[: len(entries)] = gains / entries
    return returns
