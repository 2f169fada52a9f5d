"""Orders to fills: the volume limit, slippage, commission, and buys cut to the cash there is."""

import math

from .compile import inlined, kernel, plus
from .sizing import ROUND_OFF, commission, round_down, slipped_price
from .state import Accounts, Outcome, Quotes, Rules


@kernel
def fill(accounts: Accounts, quotes: Quotes, rules: Rules) -> None:
    """Execute the OPEN orders in each account's bar, sells before buys.

    Sets `filled`, `price`, `fee` and `outcome`, and moves cash and holdings. A fee taken from
    what is bought makes `filled` smaller, and `fee` is its value in cash. An order whose symbol
    does not trade in the bar is left as NO_BAR, for the next plan to carry.
    """
    for account in range(len(accounts.bar)):
        _fit_to_bar(accounts, account, quotes, rules)
        _fit_to_volume(accounts, account, quotes, rules)
        fit_buys_to_cash(accounts, account, quotes, rules)
        _apply_fills(accounts, account, rules)


@inlined
def _fit_to_bar(accounts: Accounts, account: int, quotes: Quotes, rules: Rules) -> None:
    """Set `filled` to the part of each order that the holding allows, where there is a bar."""
    holdings, orders = accounts.holdings[account], accounts.orders[account]
    filled, outcome = accounts.filled[account], accounts.outcome[account]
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


@inlined
def _fit_to_volume(accounts: Accounts, account: int, quotes: Quotes, rules: Rules) -> None:
    bar, filled = accounts.bar[account], accounts.filled[account]
    volume, has_volume, excess = quotes.volume[bar], quotes.has_volume[bar], 0.0
    for symbol in range(len(filled)):
        over = max(abs(filled[symbol]) - rules.volume_limit * volume[symbol], 0.0)
        excess = plus(excess, over * has_volume[symbol])
    for symbol in range(0 if excess == 0.0 else len(filled)):
        most = rules.volume_limit * volume[symbol]
        if has_volume[symbol] and abs(filled[symbol]) > most:
            lot = quotes.lot_size[symbol] / quotes.shares_per_unit[bar, symbol]
            filled[symbol] = round_down(math.copysign(most, filled[symbol]), lot)
            accounts.outcome[account, symbol] = Outcome.VOLUME_LIMIT.value
            accounts.waiting[account, symbol] = True


@kernel
def fit_buys_to_cash(accounts: Accounts, account: int, quotes: Quotes, rules: Rules) -> None:
    """Price an account's `filled`, with its buys all shrunk by one factor if they have to be.

    The cash, with what the sells bring in, must cover them and their fees. What buys back a short
    is never shrunk: it pays a debt, and an account that could not do so would stay short for ever.
    """
    raised, needed = _price(accounts, account, quotes, rules, 1.0)
    cash = max(accounts.cash[account] + raised, 0.0)
    if needed <= cash * (1.0 + 1e-12):
        return
    # A cost that is not proportional to size still rises with it, so halving steps find the share.
    share, step = cash / needed, 0.0
    if rules.min_commission > 0.0 or rules.impact > 0.0:
        share, step = 0.0, 0.5
    elif rules.shorting:
        owed = _price(accounts, account, quotes, rules, 0.0)[1]
        share = (cash - owed) / (needed - owed) if cash > owed else 0.0
    while step > 1e-14:
        if _price(accounts, account, quotes, rules, share + step)[1] <= cash * (1.0 + 1e-12):
            share += step
        step /= 2.0
    _shrink_buys(accounts, account, quotes, share)
    _price(accounts, account, quotes, rules, 1.0)


@inlined
def _covering(quantity: float, held: float) -> float:
    """The part of a trade that buys back a short."""
    return max(min(quantity, -held), 0.0)


@inlined
def _price(
    accounts: Accounts, account: int, quotes: Quotes, rules: Rules, share: float
) -> tuple[float, float]:
    """Set `price` and `fee` for that share of each trade, beyond what it buys back of a short.

    Gives the sells' and the buys' cash.
    """
    bar, filled = accounts.bar[account], accounts.filled[account]
    prices, fees = accounts.price[account], accounts.fee[account]
    fill_price, shares_per_unit = quotes.fill_price[bar], quotes.shares_per_unit[bar]
    holdings, volume, raised, needed = accounts.holdings[account], quotes.volume[bar], 0.0, 0.0
    for symbol in range(len(filled)):
        asked, quoted = filled[symbol], fill_price[symbol]
        quantity = asked * share + _covering(asked, holdings[symbol]) * (1.0 - share)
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
    holdings = accounts.holdings[account]
    for symbol in range(len(filled)):
        asked, result = filled[symbol], outcome[symbol]
        covering = _covering(asked, holdings[symbol])
        lot = quotes.lot_size[symbol] / shares_per_unit[symbol]
        quantity = round_down(asked * share + covering * (1.0 - share), lot)
        too_small = quantity * fill_price[symbol] < quotes.min_notional[symbol]
        is_cut = asked > covering
        filled[symbol] = max(0.0 if too_small else quantity, covering) if is_cut else asked
        waiting[symbol] &= not (is_cut & (result == Outcome.VOLUME_LIMIT.value))
        outcome[symbol] = Outcome.SHORT_OF_CASH.value if is_cut else result


@inlined
def _apply_fills(accounts: Accounts, account: int, rules: Rules) -> None:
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
    cash = accounts.cash[account] + raised
    # Unless a short was bought back, buys were fitted to the cash: only round-off takes it lower.
    is_overdrawn = rules.shorting and paid > max(cash, 0.0) * (1.0 + ROUND_OFF)
    accounts.cash[account] = cash - paid if is_overdrawn else max(cash - paid, min(cash, 0.0))
