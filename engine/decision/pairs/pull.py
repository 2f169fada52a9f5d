"""What a bandit is paid for an arm."""

import numpy as np

from ..compile import allocating_kernel
from ..plan import plan
from ..state import Accounts, Market, Quotes, Rules
from ..step import next_bar
from .trade import BARS_LEFT, DEVIATION, SIDE


@allocating_kernel
def pull(
    accounts: Accounts, arms: np.ndarray, market: Market, quotes: Quotes, rules: Rules
) -> np.ndarray:
    """Trade one window on each fresh account: the mean return of a trade on its gross exposure.

    It is after all costs, and zero with no trade. The bars must reach past the longest window.
    """
    actions, state, held = arms.reshape(-1, 1).copy(), accounts.pair, accounts.holdings
    equity, exposure, side = accounts.equity.copy(), np.zeros(len(arms)), np.zeros(len(arms))
    for _ in range(len(quotes.days) - 1 - accounts.bar.max()):
        plan(accounts, actions, market, quotes, rules)
        next_bar(accounts, quotes, rules)
        is_busy = False
        for at in range(len(arms)):
            for leg in range(2 if side[at] == 0.0 and state[at, SIDE] != 0.0 else 0):
                exposure[at] += abs(accounts.filled[at, leg]) * quotes.close[accounts.bar[at], leg]
            actions[at, 0], side[at] = np.nan, state[at, SIDE]
            is_open = state[at, BARS_LEFT] > 0.0 and state[at, DEVIATION] > 0.0
            is_busy |= is_open or held[at, 0] != 0.0 or held[at, 1] != 0.0
        if not is_busy:
            break
    return np.where(exposure > 0.0, (accounts.equity - equity) / exposure, 0.0)
