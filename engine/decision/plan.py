"""Action to orders, at the close: targets, risk limits, the no-trade band, then lots.

Each stage refines an account's `wanted`, the holdings in units. Until the last stage, `orders`
holds only those that are carried: they wait for a symbol that is not trading.
"""

import math

import numpy as np

from .compile import inlined, kernel, plus
from .observe import remember
from .pairs.trade import want_pair
from .risk import apply_halts, growth, limit_exposure
from .sizing import ROUND_OFF, admit, full_weight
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
    if accounts.trail.shape[1]:
        remember(accounts, market, quotes, rules)
    _carry_orders(accounts, market, quotes, rules)
    _want_pair(market.arms, accounts, actions, market, quotes, rules)
    for account in range(len(accounts.bar)):
        if rules.action <= ActionKind.EXACT_WEIGHTS.value:
            _want_weights(accounts, account, actions[account], market, quotes, rules)
        elif rules.action != ActionKind.PAIRS.value:
            _want_trades(accounts, account, actions[account], market, quotes, rules)
        if rules.band > 0.0:
            _keep_within_band(accounts, account, market, quotes, rules)
        apply_halts(accounts, account, market, rules)
        limit_exposure(accounts, account, market, quotes, rules)
        _place_orders(accounts, account, market, quotes)


@inlined
def _carry_orders(accounts: Accounts, market: Market, quotes: Quotes, rules: Rules) -> None:
    """Keep each order that found no bar, until its symbol trades or is taken to have ended."""
    for account in range(len(accounts.bar)):
        bar, orders = accounts.bar[account], accounts.orders[account]
        outcome, waiting = accounts.outcome[account], accounts.waiting[account]
        unfilled = 0
        for symbol in range(len(orders)):
            found_no_bar = outcome[symbol] == Outcome.NO_BAR.value
            order = orders[symbol]
            orders[symbol] = order if found_no_bar else 0.0
            unfilled += found_no_bar
        for symbol in range(len(orders) if unfilled else 0):
            has_ended = quotes.idle_days[bar, symbol] > rules.settle_after_days
            if orders[symbol] != 0.0 and (has_ended or market.tradable[bar, symbol]):
                orders[symbol], waiting[symbol] = 0.0, True


@inlined
def _want_pair(
    arms: np.ndarray | None,
    accounts: Accounts,
    actions: np.ndarray,
    market: Market,
    quotes: Quotes,
    rules: Rules,
) -> None:
    # numba drops a branch on an argument that is None, so other policies never compile this one.
    if arms is not None:
        want_pair(accounts, arms, actions, market, quotes, rules)


@inlined
def _want_weights(
    accounts: Accounts,
    account: int,
    actions: np.ndarray,
    market: Market,
    quotes: Quotes,
    rules: Rules,
) -> None:
    bar, equity = accounts.bar[account], accounts.equity[account]
    holdings, wanted = accounts.holdings[account], accounts.wanted[account]
    targets, waiting = accounts.targets[account], accounts.waiting[account]
    close, tradable, moves = quotes.close[bar], market.tradable[bar], accounts.scratch[account]
    full, carried = full_weight(rules, int(market.live_count[bar])), accounts.orders[account]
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


@inlined
def _want_trades(
    accounts: Accounts,
    account: int,
    actions: np.ndarray,
    market: Market,
    quotes: Quotes,
    rules: Rules,
) -> None:
    bar, holdings, wanted = (
        accounts.bar[account],
        accounts.holdings[account],
        accounts.wanted[account],
    )
    if rules.action == ActionKind.DISCRETE.value:
        choices, actions = actions, accounts.scratch[account]
        for symbol in range(len(holdings)):
            choice = choices[0] - 2 * symbol if rules.flat else choices[symbol]
            actions[symbol] = 1.0 if choice == 1 else -1.0 if choice == 2 else 0.0
    in_shares = rules.action == ActionKind.SHARES.value
    unit = quotes.shares_per_unit[bar] if in_shares else quotes.close[bar]
    # A float32 action of 0.29 is a hair under it, and still means 29 shares of 100.
    most = rules.max_shares * (1.0 + 1e-7) if in_shares else rules.max_cash
    if math.isinf(most):
        most = accounts.equity[account] / market.live_count[bar]
    tradable = market.tradable[bar]
    for symbol in range(len(holdings)):
        amount = min(max(actions[symbol], -1.0), 1.0) * most
        change = (np.trunc(amount) if in_shares else amount) / unit[symbol]
        trades = tradable[symbol] & (not math.isnan(actions[symbol]))
        wanted[symbol] = holdings[symbol] + (change if trades else 0.0)


@inlined
def _keep_within_band(
    accounts: Accounts, account: int, market: Market, quotes: Quotes, rules: Rules
) -> None:
    """Drop changes that are small beside both the position and an equal share. Exits stay.

    Cash has a band too. Sales alone would pile it up while each buy stayed too small to make,
    so once too much lies idle, the holdings furthest below their targets are topped up.
    A risk limit changes the band only where it binds.
    """
    bar, holdings, wanted = (
        accounts.bar[account],
        accounts.holdings[account],
        accounts.wanted[account],
    )
    close, shortfall = quotes.close[bar], accounts.scratch[account]  # NaN where the change stays
    equity, gross = accounts.equity[account], rules.scale_gross
    gross = min(gross, rules.max_gross) if accounts.crowded[account] else gross
    equal_share = equity * min(gross / market.live_count[bar], rules.scale_weight)
    idle = 0.0
    for symbol in range(len(holdings)):
        held, want, price = holdings[symbol], wanted[symbol], close[symbol]
        size = max(max(abs(held), abs(want)) * price, equal_share)
        dropped = (abs(want - held) * price < rules.band * size) & (want != 0.0)
        short = (abs(want) - abs(held)) * price
        shortfall[symbol], idle = short if dropped else math.nan, plus(idle, short * dropped)
    while rules.action <= ActionKind.EXACT_WEIGHTS.value and idle > rules.band * equal_share:
        furthest = 0.0
        for short in shortfall:
            furthest = short if short > furthest else furthest
        if furthest == 0.0:
            break
        for symbol in range(len(holdings)):
            if shortfall[symbol] >= furthest * (1.0 - NEGLIGIBLE):  # Ties go together.
                idle, shortfall[symbol] = idle - shortfall[symbol], math.nan
    # A holding whose target is beyond the largest weight would else be topped up on every bar.
    largest = rules.max_weight * equity if rules.max_weight < rules.scale_weight else math.inf
    for symbol in range(len(holdings)):
        held, want, price = holdings[symbol], wanted[symbol], close[symbol]
        is_beyond = (abs(want) * price > largest * (1.0 + ROUND_OFF)) & (held * want > 0.0)
        is_at_limit = is_beyond & (abs(held) * price > largest * (1.0 - rules.band))
        wanted[symbol] = want if math.isnan(shortfall[symbol]) & (not is_at_limit) else held


@inlined
def _place_orders(accounts: Accounts, account: int, market: Market, quotes: Quotes) -> None:
    bar, holdings, wanted = (
        accounts.bar[account],
        accounts.holdings[account],
        accounts.wanted[account],
    )
    orders, outcome = accounts.orders[account], accounts.outcome[account]
    close, shares_per_unit = quotes.close[bar], quotes.shares_per_unit[bar]
    dust, tradable = DUST * accounts.equity[account], market.tradable[bar]
    for symbol in range(len(holdings)):
        held, want, price = holdings[symbol], wanted[symbol], close[symbol]
        carried = orders[symbol]
        change = want - held if tradable[symbol] else carried
        counts = (change != 0.0) & ((want == 0.0) | (carried != 0.0) | (abs(change) * price > dust))
        lot = quotes.lot_size[symbol] / shares_per_unit[symbol]
        quantity, result = admit(
            change, held, price, lot, quotes.min_notional[symbol], quotes.reinvests[symbol]
        )
        orders[symbol] = quantity if counts else 0.0
        outcome[symbol] = result if counts else Outcome.NONE.value
