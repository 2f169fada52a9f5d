"""Orders to fills: the volume limit, slippage, commission, and buys cut to the cash there is."""

import math

import numpy as np

from .compile import kernel
from .sizing import commission, list_trades, round_down, slipped_price
from .state import Accounts, Outcome, Quotes, Rules


@kernel
def fill(accounts: Accounts, quotes: Quotes, rules: Rules) -> None:
    """Execute the OPEN orders in each account's bar, sells before buys.

    Sets `filled`, `price`, `fee` and `outcome`, and moves cash and holdings. A fee taken from
    what is bought makes `filled` smaller, and `fee` is its value in cash.
    """
    _fit_to_bar(accounts, quotes, rules)
    _book(accounts, quotes, rules, -1.0)
    fit_buys_to_cash(accounts, quotes, rules)
    _book(accounts, quotes, rules, 1.0)


@kernel
def _fit_to_bar(accounts: Accounts, quotes: Quotes, rules: Rules) -> None:
    """Set `filled` to the part of each order that the bar and the holding allow."""
    holdings, orders, outcome = accounts.holdings, accounts.orders, accounts.outcome
    filled, fee, waiting = accounts.filled, accounts.fee, accounts.waiting
    fill_price, volume = quotes.fill_price, quotes.volume
    lot_size, shares_per_unit = quotes.lot_size, quotes.shares_per_unit
    count, symbols = holdings.shape
    sent = np.empty(symbols, dtype=np.uint32)
    for account in range(count):
        bar = accounts.bar[account]
        for symbol in range(symbols):
            is_open = outcome[account, symbol] == Outcome.OPEN.value
            filled[account, symbol], fee[account, symbol] = orders[account, symbol] * is_open, 0.0
        for at in range(list_trades(filled, account, 0.0, sent)):
            symbol: int = sent[at]
            quantity, result = orders[account, symbol], Outcome.FILLED.value
            if not rules.shorting and quantity < -holdings[account, symbol]:
                quantity, result = -holdings[account, symbol], Outcome.NOT_HELD.value
            if math.isnan(fill_price[bar, symbol]):
                quantity, result = 0.0, Outcome.NO_BAR.value
                waiting[account, symbol] = True
            elif not math.isinf(rules.volume_limit):
                most = rules.volume_limit * volume[bar, symbol]
                if abs(quantity) > most:
                    lot = lot_size[symbol] / shares_per_unit[bar, symbol]
                    quantity = round_down(math.copysign(most, quantity), lot)
                    result = Outcome.VOLUME_LIMIT.value
                    waiting[account, symbol] = True
            filled[account, symbol], outcome[account, symbol] = quantity, result


@kernel
def fit_buys_to_cash(accounts: Accounts, quotes: Quotes, rules: Rules) -> None:
    """Shrink the buys in `filled`, all by one factor, until cash covers them and their fees."""
    filled, outcome, waiting = accounts.filled, accounts.outcome, accounts.waiting
    fill_price, volume, shares_per_unit = quotes.fill_price, quotes.volume, quotes.shares_per_unit
    lot_size, min_notional = quotes.lot_size, quotes.min_notional
    buys = np.empty(filled.shape[1], dtype=np.uint32)
    for account in range(len(filled)):
        bar, cash = accounts.bar[account], max(accounts.cash[account], 0.0)
        count = list_trades(filled, account, 1.0, buys)
        # Try the whole order. A cost proportional to size then gives the share at once;
        # any other still rises with size, so halving steps find it.
        proportional = rules.min_commission == 0.0 and rules.impact == 0.0
        share, step = 0.0, 1.0
        while share < 1.0 and step > 1e-14:
            needed = 0.0
            for at in range(count):
                symbol: int = buys[at]
                quantity = filled[account, symbol] * (share + step)
                price = slipped_price(quantity, fill_price[bar, symbol], volume[bar, symbol], rules)
                fee = commission(quantity, price, shares_per_unit[bar, symbol], rules)
                needed += quantity * price + (0.0 if rules.fee_in_asset else fee)
            if needed <= cash * (1.0 + 1e-12):
                share += step
            elif proportional:
                share = cash / needed
                break
            step /= 2.0
        if share == 1.0:
            continue
        for at in range(count):
            symbol = buys[at]
            lot = lot_size[symbol] / shares_per_unit[bar, symbol]
            quantity = round_down(filled[account, symbol] * share, lot)
            too_small = quantity * fill_price[bar, symbol] < min_notional[symbol]
            filled[account, symbol] = 0.0 if too_small else quantity
            if outcome[account, symbol] == Outcome.VOLUME_LIMIT.value:
                waiting[account, symbol] = False
            outcome[account, symbol] = Outcome.SHORT_OF_CASH.value


@kernel
def _book(accounts: Accounts, quotes: Quotes, rules: Rules, side: float) -> None:
    """Price and book the sells (side -1) or the buys (side 1) in `filled`."""
    holdings, filled = accounts.holdings, accounts.filled
    prices, fees = accounts.price, accounts.fee
    fill_price, volume, shares_per_unit = quotes.fill_price, quotes.volume, quotes.shares_per_unit
    chosen = np.empty(filled.shape[1], dtype=np.uint32)
    for account in range(len(filled)):
        bar, paid = accounts.bar[account], 0.0
        for at in range(list_trades(filled, account, side, chosen)):
            symbol: int = chosen[at]
            quantity = filled[account, symbol]
            price = slipped_price(quantity, fill_price[bar, symbol], volume[bar, symbol], rules)
            fee = commission(quantity, price, shares_per_unit[bar, symbol], rules)
            if rules.fee_in_asset and side > 0.0:
                filled[account, symbol] = quantity = quantity - fee / price
            prices[account, symbol], fees[account, symbol] = price, fee
            holdings[account, symbol] += quantity
            paid += quantity * price + fee
        # Buys were fitted to the cash, so only round-off can take it lower.
        cash = accounts.cash[account]
        accounts.cash[account] = max(cash - paid, min(cash, 0.0))
