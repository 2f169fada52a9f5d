"""What a learner is paid for the bar that has just closed."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .compile import kernel
from .sizing import full_weight
from .state import Accounts, Market, Quotes, Rules

ADAPTATION = 0.01  # the running ratios remember about a hundred bars
LEAST_VARIANCE = 0.01  # in scaled units: a spell in cash must not make the next reward huge


class RewardKind(IntEnum):
    VALUE = 0
    RETURN = 1
    LOG_RETURN = 2
    SHARPE = 3
    SORTINO = 4


class Reward(NamedTuple):
    kind: int
    scale: float  # brings a typical return near 1
    cost_aversion: float  # how many times its costs the learner is charged
    initial_cash: float


@kernel
def rewards(
    accounts: Accounts,
    equity_before: np.ndarray,
    moments: np.ndarray,
    market: Market,
    quotes: Quotes,
    rules: Rules,
    reward: Reward,
) -> np.ndarray:
    """One float32 reward a stream: an account if flat, else each symbol of each account.

    A symbol is paid its own profit after costs, as a return on the full weight. In a crowded
    account its money came from the other symbols, so it is paid only what it made above them.
    moments: (streams, 2), the running mean and second moment, updated in place.
    """
    holdings, filled, price, fee = accounts.holdings, accounts.filled, accounts.price, accounts.fee
    close, fill_price, borrow_fee = quotes.close, quotes.fill_price, accounts.borrow_fee
    count, symbols = holdings.shape
    paid = np.empty(len(moments), dtype=np.float32)
    profit, exposure = np.empty(symbols), np.empty(symbols)
    for account in range(count):
        bar = accounts.bar[account]
        all_gain = all_profit = all_exposure = 0.0
        for symbol in range(symbols):
            held, quantity = holdings[account, symbol], filled[account, symbol]
            before, quoted = close[bar - 1, symbol], fill_price[bar, symbol]
            quoted = before if math.isnan(quoted) else quoted
            gain = held * (close[bar, symbol] - before) - quantity * (quoted - before)
            gain -= borrow_fee[account, symbol]
            cost = quantity * (price[account, symbol] - quoted) + fee[account, symbol]
            profit[symbol] = gain - reward.cost_aversion * cost
            exposure[symbol] = abs(held) * before
            all_gain += gain
            all_profit += profit[symbol]
            all_exposure += exposure[symbol]

        base = reward.initial_cash if reward.kind == RewardKind.VALUE else equity_before[account]
        base = max(base, 1e-6 * reward.initial_cash)
        if rules.flat:
            profit[0], streams, hurdle = all_profit, 1, 0.0
        else:
            base *= full_weight(rules, int(market.live_count[bar - 1]))
            crowded = accounts.crowded[account] and all_exposure > 0.0
            streams, hurdle = symbols, all_gain / all_exposure if crowded else 0.0
        for own in range(streams):
            stream = account * streams + own
            gain = (profit[own] - hurdle * exposure[own]) / base
            if reward.kind == RewardKind.LOG_RETURN:
                gain = math.log1p(max(gain, -0.999))
            gain *= reward.scale
            if reward.kind >= RewardKind.SHARPE:
                gain, moments[stream, 0], moments[stream, 1] = _ratio_change(
                    gain, moments[stream, 0], moments[stream, 1], reward.kind == RewardKind.SORTINO
                )
            paid[stream] = gain
    return paid


@kernel
def _ratio_change(
    gain: float, mean: float, second: float, downside: bool
) -> tuple[float, float, float]:
    """Moody and Saffell's differential ratio: what one return adds to the running ratio."""
    square = min(gain, 0.0) ** 2 if downside else gain**2
    variance = max(second if downside else second - mean**2, LEAST_VARIANCE)
    change = (second * (gain - mean) - 0.5 * mean * (square - second)) / variance**1.5
    return change, mean + ADAPTATION * (gain - mean), second + ADAPTATION * (square - second)
