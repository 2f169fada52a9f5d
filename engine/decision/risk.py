"""The risk controls. They override the policy and the no-trade band."""

import math

from .compile import inlined, plus
from .state import Accounts, Conditions, Halt, Quotes, Rules


@inlined
def apply_halts(accounts: Accounts, account: int, conditions: Conditions, rules: Rules) -> None:
    """Update an account's halt, and want nothing while it lasts.

    A turbulence halt ends at the re-entry level. A drawdown halt, or ruin, is for good.
    Where a symbol is not trading, an order to close it takes the place of any that was carried.
    """
    bar, halt = accounts.bar[account], accounts.halt[account]
    if accounts.equity[account] <= accounts.peak[account] * (1.0 - rules.max_drawdown):
        halt = Halt.DRAWDOWN.value
    elif halt != Halt.DRAWDOWN.value:
        if conditions.turbulence[bar] > rules.halt_above:
            halt = Halt.TURBULENCE.value
        elif conditions.turbulence[bar] <= rules.reenter_below:
            halt = Halt.NONE.value
    accounts.halt[account] = halt
    if halt != Halt.NONE.value:
        for symbol in range(accounts.wanted.shape[1]):
            accounts.waiting[account, symbol] = True
            if conditions.tradable[bar, symbol]:
                accounts.wanted[account, symbol] = 0.0
            else:
                accounts.orders[account, symbol] = -accounts.holdings[account, symbol]


@inlined
def growth(held: float, carried: float) -> float:
    """The units of exposure that a carried order will add; negative if it takes some away."""
    return abs(held + carried) - abs(held)


@inlined
def _kept(held: float, want: float) -> float:
    """The units of a holding that stay when it moves to `want`."""
    return min(abs(held), abs(want)) if held * want > 0.0 else 0.0


@inlined
def limit_exposure(
    accounts: Accounts, account: int, conditions: Conditions, quotes: Quotes, rules: Rules
) -> None:
    """Hold each weight and the gross exposure to their limits, costs and cash buffer included.

    Additions shrink first, in proportion; holdings are cut only if they alone break the limit.
    Room is kept for what the carried orders add between them.
    """
    bar, equity = accounts.bar[account], max(accounts.equity[account], 0.0)
    holdings, wanted = accounts.holdings[account], accounts.wanted[account]
    close, tradable = quotes.close[bar], conditions.tradable[bar]
    largest, carried = rules.max_weight * equity, accounts.orders[account]
    kept = added = released = stuck = promised = 0.0
    for symbol in range(len(holdings)):
        held, asked, price = holdings[symbol], wanted[symbol], close[symbol]
        want = 0.0 if (asked < 0.0) & (not rules.shorting) else asked
        want = math.copysign(largest / price, want) if abs(want) * price > largest else want
        wanted[symbol] = want = want if tradable[symbol] else held
        stays, moving = _kept(held, want), price if tradable[symbol] else 0.0
        stuck = plus(stuck, abs(held) * (price - moving))
        promised = plus(promised, growth(held, carried[symbol]) * price)
        kept = plus(kept, stays * moving)
        added = plus(added, (abs(want) - stays) * moving)
        released = plus(released, (abs(held) - stays) * moving)

    cost_rate = (1.0 + rules.slippage) * (1.0 + rules.commission) - 1.0
    allowed = max(rules.max_gross * equity - stuck, 0.0)
    room = allowed - kept - released * cost_rate - rules.cash_buffer * equity
    room -= max(promised, 0.0)
    if added * (1.0 + cost_rate) <= room + 1e-12 * equity:  # Round-off must not decide a tie.
        return
    keep_share = allowed / kept if kept > allowed * (1.0 + 1e-9) else 1.0
    # Scraps of cash would otherwise become a stream of tiny orders.
    scraps = 0.25 * rules.band * allowed / conditions.live_count[bar]
    add_share = room / (added * (1.0 + cost_rate)) if room > scraps else 0.0
    for symbol in range(len(holdings)):
        held, want = holdings[symbol], wanted[symbol]
        stays = _kept(held, want)
        size = stays * keep_share + (abs(want) - stays) * add_share
        wanted[symbol] = math.copysign(size, want) if tradable[symbol] else held
