"""Actions that are target weights."""

import math

import numpy as np

from ..compile import inlined, plus
from ..risk import growth
from ..sizing import NEGLIGIBLE, full_weight
from ..state import Accounts, ActionKind, Conditions, Quotes, Rules


@inlined
def want_weights(
    accounts: Accounts,
    account: int,
    actions: np.ndarray,
    conditions: Conditions,
    quotes: Quotes,
    rules: Rules,
) -> None:
    """Targets that add up to more than there is room for all shrink in proportion."""
    bar, equity = accounts.bar[account], accounts.equity[account]
    holdings, wanted = accounts.holdings[account], accounts.wanted[account]
    targets, waiting = accounts.targets[account], accounts.waiting[account]
    close, tradable, moves = quotes.close[bar], conditions.tradable[bar], accounts.scratch[account]
    full, carried = full_weight(rules, int(conditions.live_count[bar])), accounts.orders[account]
    asked = staying = promised = 0.0
    for symbol in range(len(holdings)):
        action, target = actions[symbol], targets[symbol]
        is_given = not math.isnan(action)
        if rules.action == ActionKind.WEIGHTS.value:
            action = min(max(action, -1.0), 1.0)
            action = action if rules.shorting else (action + 1.0) / 2.0
            action *= full * (abs(action) > NEGLIGIBLE)
        targets[symbol] = target = action if is_given else target
        is_due = is_given | waiting[symbol]
        waiting[symbol] = is_due & (not tradable[symbol])
        moves[symbol] = is_due & tradable[symbol]
        asked = plus(asked, abs(target) * equity * moves[symbol])
        staying = plus(staying, abs(holdings[symbol]) * close[symbol] * (1.0 - moves[symbol]))
        promised = plus(promised, growth(holdings[symbol], carried[symbol]) * close[symbol])
    staying += max(promised, 0.0)
    room = max((rules.max_gross - rules.cash_buffer) * equity - staying, 0.0)
    accounts.crowded[account] = asked > room
    budget = equity * room / asked if asked > room else equity
    for symbol in range(len(holdings)):
        want, held = targets[symbol] * budget / close[symbol], holdings[symbol]
        wanted[symbol] = want if moves[symbol] else held
