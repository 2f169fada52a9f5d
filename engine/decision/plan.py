"""Action to orders, at the close: targets, risk limits, the no-trade band, then lots.

Each stage is a pass over all accounts that refines `wanted`, the holdings in units.
"""

import math

import numpy as np

from .compile import kernel
from .observe import remember
from .pair import want_pair
from .risk import apply_halts, limit_exposure
from .sizing import admit, full_weight, list_trades
from .state import Accounts, ActionKind, Market, Outcome, Quotes, Rules

# Runtimes differ in the last float32 digit, which must not decide an exit or a tie.
NEGLIGIBLE = 1e-4
DUST = 1e-7  # of equity: what round-off leaves over is not worth an order


@kernel
def plan(
    accounts: Accounts, actions: np.ndarray, market: Market, quotes: Quotes, rules: Rules
) -> None:
    """Set `orders` and `outcome` from float64 `actions`, using nothing after each account's bar.

    actions: (accounts, symbols), or (accounts, 1) for a flat discrete policy. A NaN weight means
    "carry on": keep the holding, or go on towards a target that could not yet be reached.
    """
    wanted = np.empty_like(accounts.holdings)
    if accounts.trail.shape[1]:
        remember(accounts, market, quotes, rules)
    if rules.action == ActionKind.PAIRS.value:
        _want_pair(market.arms, wanted, accounts, actions, market, quotes, rules)
    elif rules.action <= ActionKind.EXACT_WEIGHTS.value:
        _want_weights(wanted, accounts, actions, market, quotes, rules)
    else:
        _want_trades(wanted, accounts, actions, market, quotes, rules)
    if rules.band > 0.0:
        _keep_within_band(wanted, accounts, market, quotes, rules)
    apply_halts(wanted, accounts, market, rules)
    limit_exposure(wanted, accounts, market, quotes, rules)
    _place_orders(wanted, accounts, quotes)


@kernel
def _want_pair(
    arms: np.ndarray | None,
    wanted: np.ndarray,
    accounts: Accounts,
    actions: np.ndarray,
    market: Market,
    quotes: Quotes,
    rules: Rules,
) -> None:
    # numba drops a branch on an argument that is None, so other policies never compile this one.
    if arms is not None:
        want_pair(wanted, accounts, arms, actions, market, quotes, rules)


@kernel
def _want_weights(
    wanted: np.ndarray,
    accounts: Accounts,
    actions: np.ndarray,
    market: Market,
    quotes: Quotes,
    rules: Rules,
) -> None:
    holdings, targets, waiting = accounts.holdings, accounts.targets, accounts.waiting
    close, tradable = quotes.close, market.tradable
    count, symbols = holdings.shape
    moves = np.empty(symbols, dtype=np.bool_)
    for account in range(count):
        bar, equity = accounts.bar[account], accounts.equity[account]
        full = full_weight(rules, int(market.live_count[bar]))
        room = (rules.max_gross - rules.cash_buffer) * equity
        asked = 0.0
        for symbol in range(symbols):
            action = actions[account, symbol]
            due = waiting[account, symbol]
            if not math.isnan(action):
                due = True
                if rules.action == ActionKind.WEIGHTS.value:
                    action = min(max(action, -1.0), 1.0)
                    action = action if rules.shorting else (action + 1.0) / 2.0
                    action *= full * (abs(action) > NEGLIGIBLE)
                targets[account, symbol] = action
            moves[symbol] = due and tradable[bar, symbol]
            waiting[account, symbol] = due and not tradable[bar, symbol]
            if moves[symbol]:
                asked += abs(targets[account, symbol]) * equity
            else:
                room -= abs(holdings[account, symbol]) * close[bar, symbol]
        room = max(room, 0.0)
        accounts.crowded[account] = asked > room
        budget = equity * room / asked if asked > room else equity
        for symbol in range(symbols):
            if moves[symbol]:
                wanted[account, symbol] = targets[account, symbol] * budget / close[bar, symbol]
            else:
                wanted[account, symbol] = holdings[account, symbol]


@kernel
def _want_trades(
    wanted: np.ndarray,
    accounts: Accounts,
    actions: np.ndarray,
    market: Market,
    quotes: Quotes,
    rules: Rules,
) -> None:
    holdings, tradable = accounts.holdings, market.tradable
    close, shares_per_unit = quotes.close, quotes.shares_per_unit
    count, symbols = holdings.shape
    for account in range(count):
        bar = accounts.bar[account]
        amount = rules.max_cash
        if math.isinf(amount):
            amount = accounts.equity[account] / market.live_count[bar]
        for symbol in range(symbols):
            if rules.action == ActionKind.DISCRETE.value:
                choice = (
                    actions[account, 0] - 2 * symbol if rules.flat else actions[account, symbol]
                )
                action = 1.0 if choice == 1 else -1.0 if choice == 2 else 0.0
            else:
                action = actions[account, symbol]
            wanted[account, symbol] = holdings[account, symbol]
            if math.isnan(action) or not tradable[bar, symbol]:
                continue
            action = min(max(action, -1.0), 1.0)
            if rules.action == ActionKind.SHARES.value:
                # A float32 action of 0.29 is a hair under it, and still means 29 shares of 100.
                shares = math.trunc(action * rules.max_shares * (1.0 + 1e-7))
                wanted[account, symbol] += shares / shares_per_unit[bar, symbol]
            else:
                wanted[account, symbol] += action * amount / close[bar, symbol]


@kernel
def _keep_within_band(
    wanted: np.ndarray, accounts: Accounts, market: Market, quotes: Quotes, rules: Rules
) -> None:
    """Drop changes that are small beside both the position and an equal share. Exits stay.

    Cash has a band too. Sales alone would pile it up while each buy stayed too small to make,
    so once too much lies idle, the holdings furthest below their targets are topped up.
    """
    holdings, close = accounts.holdings, quotes.close
    count, symbols = holdings.shape
    asked, shortfall = np.empty(symbols), np.empty(symbols)
    by_weight = rules.action <= ActionKind.EXACT_WEIGHTS.value
    for account in range(count):
        bar = accounts.bar[account]
        equal_share = accounts.equity[account] * min(
            rules.max_gross / market.live_count[bar], rules.max_weight
        )
        for symbol in range(symbols):
            held, want = holdings[account, symbol], wanted[account, symbol]
            size = max(max(abs(held), abs(want)) * close[bar, symbol], equal_share)
            small = abs(want - held) * close[bar, symbol] < rules.band * size
            wanted[account, symbol], asked[symbol] = held if small & (want != 0.0) else want, want
        idle = furthest = 0.0
        for symbol in range(symbols):
            short = (abs(asked[symbol]) - abs(wanted[account, symbol])) * close[bar, symbol]
            shortfall[symbol], idle, furthest = short, idle + short, max(furthest, short)
        while by_weight and idle > rules.band * equal_share and furthest > 0.0:
            least, furthest = furthest * (1.0 - NEGLIGIBLE), 0.0  # Ties go together.
            for symbol in range(symbols):
                if shortfall[symbol] >= least:
                    wanted[account, symbol] = asked[symbol]
                    idle, shortfall[symbol] = idle - shortfall[symbol], 0.0
                furthest = max(furthest, shortfall[symbol])


@kernel
def _place_orders(wanted: np.ndarray, accounts: Accounts, quotes: Quotes) -> None:
    holdings, orders, outcome = accounts.holdings, accounts.orders, accounts.outcome
    close, shares_per_unit = quotes.close, quotes.shares_per_unit
    lot_size, min_notional, reinvests = quotes.lot_size, quotes.min_notional, quotes.reinvests
    count, symbols = holdings.shape
    traded = np.empty(symbols, dtype=np.uint32)
    for account in range(count):
        bar = accounts.bar[account]
        dust = DUST * accounts.equity[account]
        for symbol in range(symbols):
            change = wanted[account, symbol] - holdings[account, symbol]
            counts = (wanted[account, symbol] == 0.0) | (abs(change) * close[bar, symbol] > dust)
            orders[account, symbol], outcome[account, symbol] = change * counts, Outcome.NONE.value
        for at in range(list_trades(orders, account, 0.0, traded)):
            symbol: int = traded[at]
            orders[account, symbol], outcome[account, symbol] = admit(
                orders[account, symbol],
                holdings[account, symbol],
                close[bar, symbol],
                lot_size[symbol] / shares_per_unit[bar, symbol],
                min_notional[symbol],
                reinvests[symbol],
            )
