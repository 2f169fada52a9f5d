"""What a bandit is paid for one arm of a pairs trade."""

import numpy as np

from .actions.pairs import BARS_LEFT, SIDE, SPREAD_STD
from .compile import allocating_kernel
from .plan import plan
from .state import Accounts, Conditions, Quotes, Rules
from .step import next_bar


@allocating_kernel
def pull(
    accounts: Accounts, arms: np.ndarray, conditions: Conditions, quotes: Quotes, rules: Rules
) -> np.ndarray:
    """Trade one window on each fresh account: the mean return of a trade on its gross exposure.

    It is after all costs, and zero with no trade. The bars must reach past the longest window.
    """
    actions, state, held = arms.reshape(-1, 1).copy(), accounts.action_state, accounts.holdings
    equity, exposure, side = accounts.equity.copy(), np.zeros(len(arms)), np.zeros(len(arms))
    for _ in range(len(quotes.days) - 1 - accounts.bar.max()):
        plan(accounts, actions, conditions, quotes, rules)
        next_bar(accounts, quotes, rules)
        is_busy = False
        for at in range(len(arms)):
            if side[at] == 0.0 and state[at, SIDE] != 0.0:  # A trade has been entered.
                close = quotes.close[accounts.bar[at]]
                for leg in range(2):
                    exposure[at] += abs(accounts.filled[at, leg]) * close[leg]
            actions[at, 0], side[at] = np.nan, state[at, SIDE]
            is_open = state[at, BARS_LEFT] > 0.0 and state[at, SPREAD_STD] > 0.0
            is_busy |= is_open or held[at, 0] != 0.0 or held[at, 1] != 0.0
        if not is_busy:
            break
    return np.where(exposure > 0.0, (accounts.equity - equity) / exposure, 0.0)
