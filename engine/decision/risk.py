"""The risk controls. They override the policy and the no-trade band."""

import math

import numpy as np

from .compile import kernel
from .state import Accounts, Halt, Market, Quotes, Rules


@kernel
def apply_halts(wanted: np.ndarray, accounts: Accounts, market: Market, rules: Rules) -> None:
    """Update each account's halt, and want nothing while it lasts.

    A turbulence halt ends at the re-entry level. A drawdown halt, or ruin, is for good.
    """
    count, symbols = wanted.shape
    for account in range(count):
        bar, equity = accounts.bar[account], accounts.equity[account]
        halt = accounts.halt[account]
        if equity <= accounts.peak[account] * (1.0 - rules.max_drawdown):
            halt = Halt.DRAWDOWN.value
        elif halt != Halt.DRAWDOWN.value:
            if market.turbulence[bar] > rules.halt_above:
                halt = Halt.TURBULENCE.value
            elif market.turbulence[bar] <= rules.reenter_below:
                halt = Halt.NONE.value
        accounts.halt[account] = halt
        if halt != Halt.NONE.value:
            for symbol in range(symbols):
                accounts.waiting[account, symbol] = True
                if market.tradable[bar, symbol]:
                    wanted[account, symbol] = 0.0


@kernel
def _kept(held: float, want: float) -> float:
    """The units of a holding that stay when it moves to `want`."""
    return min(abs(held), abs(want)) if held * want > 0.0 else 0.0


@kernel
def limit_exposure(
    wanted: np.ndarray, accounts: Accounts, market: Market, quotes: Quotes, rules: Rules
) -> None:
    """Hold each weight and the gross exposure to their limits, costs and cash buffer included.

    Additions shrink first, in proportion; holdings are cut only if they alone break the limit.
    """
    holdings, close, tradable = accounts.holdings, quotes.close, market.tradable
    count, symbols = wanted.shape
    cost_rate = (1.0 + rules.slippage) * (1.0 + rules.commission) - 1.0
    for account in range(count):
        bar, equity = accounts.bar[account], max(accounts.equity[account], 0.0)
        largest = rules.max_weight * equity
        kept = added = released = stuck = 0.0
        for symbol in range(symbols):
            held, want, price = (
                holdings[account, symbol],
                wanted[account, symbol],
                close[bar, symbol],
            )
            if not tradable[bar, symbol]:
                stuck += abs(held) * price
                continue
            if want < 0.0 and not rules.shorting:
                want = 0.0
            elif abs(want) * price > largest:
                want = math.copysign(largest / price, want)
            wanted[account, symbol] = want
            stays = _kept(held, want)
            kept += stays * price
            added += (abs(want) - stays) * price
            released += (abs(held) - stays) * price

        allowed = max(rules.max_gross * equity - stuck, 0.0)
        room = allowed - kept - released * cost_rate - rules.cash_buffer * equity
        if added * (1.0 + cost_rate) <= room:
            continue
        keep_share = allowed / kept if kept > allowed * (1.0 + 1e-9) else 1.0
        # Scraps of cash would otherwise become a stream of tiny orders.
        scraps = 0.25 * rules.band * allowed / market.live_count[bar]
        add_share = room / (added * (1.0 + cost_rate)) if room > scraps else 0.0
        for symbol in range(symbols):
            if tradable[bar, symbol]:
                want = wanted[account, symbol]
                stays = _kept(holdings[account, symbol], want)
                size = stays * keep_share + (abs(want) - stays) * add_share
                wanted[account, symbol] = math.copysign(size, want)
