"""What happens to an account between fills: borrow fees, settlement and valuation."""

from .compile import kernel, plus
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

    Waiting is the only way to tell an end from a gap without reading the future. So if the symbol
    has a bar again, the settlement is undone at its own price, and the holder bears the move.
    That can overdraw the cash, which the limit on gross exposure then mends.
    """
    for account in range(len(accounts.bar)):
        bar, holdings = accounts.bar[account], accounts.holdings[account]
        idle_days, settled, changes = quotes.idle_days[bar], accounts.settled[account], 0
        for symbol in range(len(holdings)):
            held, gone = holdings[symbol], settled[symbol]
            changes += (held if idle_days[symbol] > rules.settle_after_days else gone) != 0.0
        for symbol in range(len(holdings) if changes else 0):
            has_ended = idle_days[symbol] > rules.settle_after_days
            quantity = -holdings[symbol] if has_ended else settled[symbol]
            accounts.cash[account] -= quantity * quotes.close[bar - 1, symbol]
            holdings[symbol] += quantity
            settled[symbol] -= quantity


@kernel
def mark(accounts: Accounts, quotes: Quotes) -> None:
    """Value each account at the close of its bar."""
    for account in range(len(accounts.bar)):
        holdings, close = accounts.holdings[account], quotes.close[accounts.bar[account]]
        value = 0.0
        for symbol in range(len(holdings)):
            value = plus(value, holdings[symbol] * close[symbol])
        accounts.equity[account] = equity = accounts.cash[account] + value
        accounts.peak[account] = max(accounts.peak[account], equity)
