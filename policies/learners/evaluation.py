"""Scoring a checkpoint on the held-out tail."""

import numpy as np

from ...engine.simulation.market_data import MarketData
from ...engine.simulation.replay import Act
from ..settings import Learner

STRETCH = 512  # bars; a long tail is cut up and traded side by side


def score(act: Act, market_data: MarketData, rows: range, learner: Learner) -> float:
    """The yearly log return, with costs multiplied by `cost_aversion`.

    If the reward is the Sharpe or Sortino ratio, the score is that ratio.
    """
    stretches = -(-(len(rows) - 1) // STRETCH)
    length = (len(rows) - 1) // stretches
    accounts = market_data.new_accounts(stretches)
    accounts.bar[:] = rows[-1] - length * np.arange(1, stretches + 1)
    returns = np.empty((length, stretches))
    for step in range(length):
        before = np.maximum(accounts.equity, 1e-9)
        market_data.step(accounts, act(market_data.observe(accounts)))
        slipped = accounts.price - np.nan_to_num(market_data.quotes.fill_price[accounts.bar])
        costs = (accounts.fee + accounts.filled * slipped).sum(axis=1)
        returns[step] = (accounts.equity - (learner.cost_aversion - 1) * costs) / before - 1

    periods = market_data.setup.calendar.periods_per_year
    if learner.reward not in ("sharpe", "sortino"):
        return float(np.log1p(np.maximum(returns, -0.999)).mean() * periods)
    risky = returns - returns.mean() if learner.reward == "sharpe" else np.minimum(returns, 0)
    return float(returns.mean() / max(np.sqrt(np.mean(risky**2)), 1e-12) * np.sqrt(periods))
