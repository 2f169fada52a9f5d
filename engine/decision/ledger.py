"""What happens to an account between fills: borrow fees, settlement and valuation."""

from .compile import kernel
from .state import Accounts, Quotes, Rules


@kernel
def charge_borrow(accounts: Accounts, quotes: Quotes, rules: Rules) -> None:
    """Charge short holdings for the calendar time since the bar before, at its close."""
    if not rules.shorting:
        return
    holdings, borrow_fee, close = accounts.holdings, accounts.borrow_fee, quotes.close
    count, symbols = holdings.shape
    for account in range(count):
        bar = accounts.bar[account]
        rate = rules.borrow * (quotes.days[bar] - quotes.days[bar - 1]) / 365.0
        for symbol in range(symbols):
            fee = max(-holdings[account, symbol], 0.0) * close[bar - 1, symbol] * rate
            borrow_fee[account, symbol] = fee
            accounts.cash[account] -= fee


@kernel
def settle(accounts: Accounts, quotes: Quotes, rules: Rules) -> None:
    """Turn into cash, at its last close, a holding that has had no bar for too long.

    Waiting is the only way to tell an end from a gap without reading the future.
    """
    holdings, idle_days = accounts.holdings, quotes.idle_days
    count, symbols = holdings.shape
    for account in range(count):
        bar = accounts.bar[account]
        for symbol in range(symbols):
            if idle_days[bar, symbol] > rules.settle_after_days:
                accounts.cash[account] += holdings[account, symbol] * quotes.close[bar, symbol]
                holdings[account, symbol] = 0.0


@kernel
def mark(accounts: Accounts, quotes: Quotes) -> None:
    """Value each account at the close of its bar."""
    holdings, close = accounts.holdings, quotes.close
    count, symbols = holdings.shape
    for account in range(count):
        bar, equity = accounts.bar[account], accounts.cash[account]
        for symbol in range(symbols):
            equity += holdings[account, symbol] * close[bar, symbol]
        accounts.equity[account] = equity
        accounts.peak[account] = max(accounts.peak[account], equity)
