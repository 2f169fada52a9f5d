"""The size, price and fee of one order."""

import math

import numpy as np

from .compile import kernel
from .state import Outcome, Rules

ROUND_OFF = 1e-9


@kernel
def full_weight(rules: Rules, live_count: int) -> float:
    """The weight that the largest action asks for: `concentration` equal shares."""
    return min(rules.concentration / live_count, rules.max_weight)


@kernel
def round_down(quantity: float, lot: float) -> float:
    """Round towards zero to whole lots, without losing one to round-off."""
    if lot == 0.0:
        return quantity
    lots = abs(quantity) / lot
    return math.copysign(np.floor(lots + min(lots * 1e-12 + ROUND_OFF, 0.25)) * lot, quantity)


@kernel
def admit(
    quantity: float, holding: float, price: float, lot: float, min_notional: float, reinvests: bool
) -> tuple[float, int]:
    """An order as a venue would take it: its quantity, and OPEN or why it is skipped.

    `lot` is in units. A holding that reinvested dividends can be closed whole, odd part and all.
    """
    if not (reinvests and quantity == -holding):
        rounded = round_down(quantity, lot)
        if rounded == 0.0:
            return quantity, Outcome.BELOW_LOT_SIZE.value
        closes = abs(rounded + holding) <= ROUND_OFF * abs(holding)
        quantity = -holding if closes else rounded
    if abs(quantity) * price < min_notional * (1.0 - ROUND_OFF):
        return quantity, Outcome.BELOW_MIN_NOTIONAL.value
    return quantity, Outcome.OPEN.value


@kernel
def slipped_price(quantity: float, price: float, volume: float, rules: Rules) -> float:
    """`price` moved against the order. Impact grows with the root of its share of the volume."""
    slippage = rules.slippage
    if rules.impact > 0.0:
        share = abs(quantity) / volume if volume > abs(quantity) else 1.0
        slippage += rules.impact * math.sqrt(share)
    return price * (1.0 + math.copysign(slippage, quantity))


@kernel
def commission(quantity: float, price: float, shares_per_unit: float, rules: Rules) -> float:
    """The fee in cash. It never exceeds the trade's value, so a sale cannot overdraw."""
    value = abs(quantity) * price
    fee = value * rules.commission + abs(quantity) * shares_per_unit * rules.per_share
    return min(max(fee, rules.min_commission), value)


@kernel
def list_trades(quantities: np.ndarray, account: int, side: float, symbols: np.ndarray) -> int:
    """List in `symbols` an account's buys (side 1), sells (-1) or both (0), and count them.

    A learner trades all but at random, so a loop that branched on it would be twice as slow.
    """
    count = 0
    for symbol in range(quantities.shape[1]):
        quantity = quantities[account, symbol]
        symbols[count] = symbol
        count += (quantity != 0.0) & (quantity * side >= 0.0)
    return count
