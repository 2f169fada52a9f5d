"""The fast backtest: one account stepped through market data by array index."""

from collections.abc import Callable

import numpy as np

from ..decision import Accounts
from ..decision.history import History, play, play_by_bar
from ..system.progress import Progress, silent
from .market_data import MarketData

Act = Callable[[np.ndarray], np.ndarray]


def replay(
    market_data: MarketData,
    rows: range,
    actions: Act | np.ndarray,
    progress: Progress = silent,
    account: Accounts | None = None,
) -> History:
    """Trade `rows` of market data, starting in cash unless given an `account` at the first of them.

    `actions` is a policy's function of the observation, or a table with a row for each of `rows`.
    """
    account = account or market_data.new_accounts(bar=rows.start)
    history = market_data.new_history(len(rows))
    arrays = (account, market_data.conditions, market_data.quotes, market_data.rules)
    if isinstance(actions, np.ndarray):
        history.actions[:] = actions
        play(history, 0, len(rows), *arrays)
        return history
    which, latest = np.arange(1), market_data.new_observations(1)
    for row in play_by_bar(history, *arrays, which, latest):
        history.actions[row] = actions(market_data.shown(latest.copy(), account, which)).ravel()
        if row % 1024 == 0:
            progress("Backtesting", row / len(rows))
    return history
