"""Orders to fills: the volume limit, slippage, commission, and buys cut to the cash there is."""

import math

import numpy as np

from .compile import kernel
from .sizing import commission, round_down, slipped_price
from .state import Accounts, Outcome, Quotes, Rules


@kernel
def fill(accounts: Accounts, quotes: Quotes, rules: Rules) -> None:
    """Execute the OPEN orders in each account's bar, sells before buys.

    Sets `filled`, `price`, `fee` and `outcome`, and moves cash and holdings.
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
    for account in range(count):
        bar = accounts.bar[account]
        for symbol in range(symbols):
            filled[account, symbol] = fee[account, symbol] = 0.0
            if outcome[account, symbol] != Outcome.OPEN.value:
                continue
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
    filled, outcome = accounts.filled, accounts.outcome
    fill_price, volume, shares_per_unit = quotes.fill_price, quotes.volume, quotes.shares_per_unit
    count, symbols = filled.shape
    for account in range(count):
        bar, cash = accounts.bar[account], max(accounts.cash[account], 0.0)
        needed = _cash_needed(1.0, filled, account, fill_price, volume, shares_per_unit, bar, rules)
        if needed <= cash * (1.0 + 1e-12):
            continue
        share = cash / needed
        if rules.min_commission > 0.0 or rules.impact > 0.0:
            # The cost is no longer proportional to the size, but it still rises with it.
            share, step = 0.0, 0.5
            for _ in range(48):
                trial = share + step
                needed = _cash_needed(
                    trial, filled, account, fill_price, volume, shares_per_unit, bar, rules
                )
                share, step = trial if needed <= cash else share, step / 2.0
        for symbol in range(symbols):
            if filled[account, symbol] > 0.0:
                lot = quotes.lot_size[symbol] / shares_per_unit[bar, symbol]
                quantity = round_down(filled[account, symbol] * share, lot)
                too_small = quantity * fill_price[bar, symbol] < quotes.min_notional[symbol]
                filled[account, symbol] = 0.0 if too_small else quantity
                if outcome[account, symbol] == Outcome.VOLUME_LIMIT.value:
                    accounts.waiting[account, symbol] = False
                outcome[account, symbol] = Outcome.SHORT_OF_CASH.value


@kernel
def _cash_needed(
    share: float,
    filled: np.ndarray,
    account: int,
    fill_price: np.ndarray,
    volume: np.ndarray,
    shares_per_unit: np.ndarray,
    bar: int,
    rules: Rules,
) -> float:
    needed = 0.0
    for symbol in range(filled.shape[1]):
        quantity = filled[account, symbol] * share
        if quantity > 0.0:
            price = slipped_price(quantity, fill_price[bar, symbol], volume[bar, symbol], rules)
            fee = commission(quantity, price, shares_per_unit[bar, symbol], rules)
            needed += quantity * price + fee
    return needed


@kernel
def _book(accounts: Accounts, quotes: Quotes, rules: Rules, side: float) -> None:
    """Price and book the sells (side -1) or the buys (side 1) in `filled`."""
    holdings, filled, prices, fees = (
        accounts.holdings,
        accounts.filled,
        accounts.price,
        accounts.fee,
    )
    fill_price, volume, shares_per_unit = quotes.fill_price, quotes.volume, quotes.shares_per_unit
    count, symbols = filled.shape
    for account in range(count):
        bar, paid = accounts.bar[account], 0.0
        for symbol in range(symbols):
            quantity = filled[account, symbol]
            if quantity * side > 0.0:
                price = slipped_price(quantity, fill_price[bar, symbol], volume[bar, symbol], rules)
                fee = commission(quantity, price, shares_per_unit[bar, symbol], rules)
                prices[account, symbol], fees[account, symbol] = price, fee
                holdings[account, symbol] += quantity
                paid += quantity * price + fee
        # Buys were fitted to the cash, so only round-off can take it lower.
        cash = accounts.cash[account]
        accounts.cash[account] = max(cash - paid, min(cash, 0.0))
