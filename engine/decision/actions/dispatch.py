"""The choice of an action type's kernel. A cached kernel cannot look one up in a registry."""

import numpy as np

from ..compile import inlined
from ..state import Accounts, ActionKind, Conditions, Quotes, Rules
from .pairs import want_pair
from .trades import want_trades
from .weights import want_weights


@inlined
def want_holdings(
    accounts: Accounts,
    account: int,
    actions: np.ndarray,
    parameters: np.ndarray | None,
    conditions: Conditions,
    quotes: Quotes,
    rules: Rules,
) -> None:
    """Set one account's `wanted` from its `actions`."""
    # numba drops a branch on an argument that is None, so only the action types that have
    # parameters compile the kernels in this one.
    if parameters is not None:
        if rules.action == ActionKind.PAIRS.value:
            want_pair(accounts, account, actions[0], parameters, conditions, quotes, rules)
    elif rules.sets_weights:
        want_weights(accounts, account, actions, conditions, quotes, rules)
    else:
        want_trades(accounts, account, actions, conditions, quotes, rules)
