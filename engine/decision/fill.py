"""Orders to fills: the volume limit, slippage, commission, and buys cut to the cash there is."""

import math

from .compile import inlined, kernel, plus
from .sizing import commission, round_down, slipped_price
from .state import Accounts, Outcome, Quotes, Rules


@kernel
def fill(accounts: Accounts, quotes: Quotes, rules: Rules) -> None:
    """Execute the OPEN orders in each account's bar, sells before buys.

    Sets `filled`, `price`, `fee` and `outcome`, and moves cash and holdings. A fee taken from
    what is bought makes `filled` smaller, and `fee` is its value in cash.
    """
    for account in range(len(accounts.bar)):
        _fit_to_bar(accounts, account, quotes, rules)
        if not math.isinf(rules.volume_limit):
            _fit_to_volume(accounts, account, quotes, rules)
        fit_buys_to_cash(accounts, account, quotes, rules)
        _book(accounts, account, rules)


@inlined
def _fit_to_bar(accounts: Accounts, account: int, quotes: Quotes, rules: Rules) -> None:
    """Set `filled` to the part of each order that the holding allows, where there is a bar."""
    holdings, orders = accounts.holdings[account], accounts.orders[account]
    filled = accounts.filled[account]
    outcome, waiting = accounts.outcome[account], accounts.waiting[account]
    fill_price = quotes.fill_price[accounts.bar[account]]
    for symbol in range(len(holdings)):
        quantity, held, result = orders[symbol], holdings[symbol], outcome[symbol]
        is_open = (result == Outcome.OPEN.value) & (quantity != 0.0)
        no_bar = math.isnan(fill_price[symbol])
        not_held = (not rules.shorting) & (quantity < -held)
        ending = Outcome.NOT_HELD.value if not_held else Outcome.FILLED.value
        ending = Outcome.NO_BAR.value if no_bar else ending
        quantity = -held if not_held else quantity
        filled[symbol] = quantity if is_open & (not no_bar) else 0.0
        outcome[symbol] = ending if is_open else result
        waiting[symbol] |= is_open & no_bar


@inlined
def _fit_to_volume(accounts: Accounts, account: int, quotes: Quotes, rules: Rules) -> None:
    bar, filled = accounts.bar[account], accounts.filled[account]
    for symbol in range(len(filled)):
        most = rules.volume_limit * quotes.volume[bar, symbol]
        if abs(filled[symbol]) > most:
            lot = quotes.lot_size[symbol] / quotes.shares_per_unit[bar, symbol]
            filled[symbol] = round_down(math.copysign(most, filled[symbol]), lot)
            accounts.outcome[account, symbol] = Outcome.VOLUME_LIMIT.value
            accounts.waiting[account, symbol] = True


@kernel
def fit_buys_to_cash(accounts: Accounts, account: int, quotes: Quotes, rules: Rules) -> None:
    """Price an account's `filled`, with its buys all shrunk by one factor if they have to be.

    The cash, with what the sells bring in, must cover them and their fees.
    """
    raised, needed = _price(accounts, account, quotes, rules, 1.0)
    cash = max(accounts.cash[account] + raised, 0.0)
    if needed <= cash * (1.0 + 1e-12):
        return
    # A cost that is not proportional to size still rises with it, so halving steps find the share.
    share, step = cash / needed, 0.0
    if rules.min_commission > 0.0 or rules.impact > 0.0:
        share, step = 0.0, 0.5
    while step > 1e-14:
        if _price(accounts, account, quotes, rules, share + step)[1] <= cash * (1.0 + 1e-12):
            share += step
        step /= 2.0
    _shrink_buys(accounts, account, quotes, share)
    _price(accounts, account, quotes, rules, 1.0)


@inlined
def _price(
    accounts: Accounts, account: int, quotes: Quotes, rules: Rules, share: float
) -> tuple[float, float]:
    """Set `price` and `fee` for that share of each trade. Gives the sells' and the buys' cash."""
    bar, filled = accounts.bar[account], accounts.filled[account]
    prices, fees = accounts.price[account], accounts.fee[account]
    fill_price, shares_per_unit = quotes.fill_price[bar], quotes.shares_per_unit[bar]
    volume, raised, needed = quotes.volume[bar], 0.0, 0.0
    for symbol in range(len(filled)):
        quantity, quoted = filled[symbol] * share, fill_price[symbol]
        price = slipped_price(quantity, quoted if quantity != 0.0 else 0.0, volume[symbol], rules)
        fee = commission(quantity, price, shares_per_unit[symbol], rules)
        prices[symbol], fees[symbol] = price, fee
        bought, sold = max(quantity, 0.0) * price, max(-quantity, 0.0) * price
        raised = plus(raised, sold - (fee if quantity < 0.0 else 0.0))
        needed = plus(
            needed, bought + (fee if (quantity > 0.0) & (not rules.fee_in_asset) else 0.0)
        )
    return raised, needed


@inlined
def _shrink_buys(accounts: Accounts, account: int, quotes: Quotes, share: float) -> None:
    bar, filled = accounts.bar[account], accounts.filled[account]
    outcome, waiting = accounts.outcome[account], accounts.waiting[account]
    fill_price, shares_per_unit = quotes.fill_price[bar], quotes.shares_per_unit[bar]
    for symbol in range(len(filled)):
        asked, result = filled[symbol], outcome[symbol]
        quantity = round_down(asked * share, quotes.lot_size[symbol] / shares_per_unit[symbol])
        too_small = quantity * fill_price[symbol] < quotes.min_notional[symbol]
        filled[symbol] = min(asked, 0.0) + (0.0 if too_small else max(quantity, 0.0))
        waiting[symbol] &= not ((asked > 0.0) & (result == Outcome.VOLUME_LIMIT.value))
        outcome[symbol] = Outcome.SHORT_OF_CASH.value if asked > 0.0 else result


@inlined
def _book(accounts: Accounts, account: int, rules: Rules) -> None:
    holdings, filled = accounts.holdings[account], accounts.filled[account]
    price, fee = accounts.price[account], accounts.fee[account]
    if rules.fee_in_asset:
        for symbol in range(len(filled)):
            if filled[symbol] > 0.0:
                filled[symbol] -= fee[symbol] / price[symbol]
    raised = paid = 0.0
    for symbol in range(len(filled)):
        cost = filled[symbol] * price[symbol] + fee[symbol]
        raised, paid = plus(raised, max(-cost, 0.0)), plus(paid, max(cost, 0.0))
        holdings[symbol] += filled[symbol]
    # Buys were fitted to the cash, so only round-off can take it lower.
    cash = accounts.cash[account] + raised
    accounts.cash[account] = max(cash - paid, min(cash, 0.0))
