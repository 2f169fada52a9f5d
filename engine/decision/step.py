"""Moving simulated accounts through time."""

import numpy as np

from .compile import kernel
from .fill import fill
from .ledger import charge_financing, mark, pay_funding, settle
from .state import Accounts, Quotes, Rules


@kernel
def next_bar(accounts: Accounts, quotes: Quotes, rules: Rules) -> None:
    """Move each account to its next bar, fill its orders there and value it at the close."""
    for account in range(len(accounts.bar)):
        accounts.bar[account] += 1
    charge_financing(accounts, quotes, rules)
    fill(accounts, quotes, rules)
    pay_funding(accounts, quotes)
    settle(accounts, quotes, rules)
    mark(accounts, quotes)


def reopen(accounts: Accounts, which: np.ndarray, bars: np.ndarray | int, cash: float) -> None:
    """Start the accounts at indices `which` afresh, holding only `cash`."""
    for array in accounts:
        array[which] = 0
    accounts.bar[which] = bars
    accounts.cash[which] = accounts.equity[which] = accounts.peak[which] = cash
