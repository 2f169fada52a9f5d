"""Features and account to observation."""

import numpy as np

from .compile import kernel
from .sizing import full_weight
from .state import Accounts, Market, Quotes, Rules


@kernel
def observe(accounts: Accounts, market: Market, quotes: Quotes, rules: Rules) -> np.ndarray:
    """What the policy sees at the close of each account's bar, as a new float32 array.

    Per symbol, (accounts * symbols, inputs): holding, its features, the market features.
    Flat, (accounts, inputs): cash, each symbol's holding and features, the market features.
    Cash is a fraction of equity; a holding is a fraction of the full weight.
    """
    holdings, close = accounts.holdings, quotes.close
    features, market_features = market.features, market.market_features
    count, symbols = holdings.shape
    own, shared = features.shape[2], market_features.shape[1]
    if rules.flat:
        shape = (count, 1 + symbols * (1 + own) + shared)
    else:
        shape = (count * symbols, 1 + own + shared)
    observations = np.empty(shape, dtype=np.float32)
    out = observations.reshape(-1)
    for account in range(count):
        bar, equity = accounts.bar[account], accounts.equity[account]
        per_equity = 1.0 / equity if equity > 0.0 else 0.0
        per_full = per_equity / full_weight(rules, int(market.live_count[bar]))
        # A symbol's inputs start `stride` after the last one's. Unsigned, they need no sign check.
        stride = np.uint64(1 + own if rules.flat else 1 + own + shared)
        first = np.uint64(account * (len(out) // count))
        if rules.flat:
            out[first] = accounts.cash[account] * per_equity
            first += np.uint64(1)
        for symbol in range(symbols):
            weight = holdings[account, symbol] * close[bar, symbol] * per_full
            out[first + np.uint64(symbol) * stride] = weight
        for feature in range(own):
            at = first + np.uint64(1 + feature)
            for symbol in range(symbols):
                out[at + np.uint64(symbol) * stride] = features[bar, symbol, feature]
        for feature in range(shared):
            at = first + np.uint64(1 + own + feature)
            for symbol in range(symbols - 1 if rules.flat else 0, symbols):
                out[at + np.uint64(symbol) * stride] = market_features[bar, feature]
    return observations


@kernel
def remember(accounts: Accounts, market: Market, quotes: Quotes, rules: Rules) -> None:
    """Add this bar to each account's trail, and let the oldest go."""
    trail = accounts.trail
    for account in range(len(trail)):
        bar, equity = accounts.bar[account], accounts.equity[account]
        per_equity = 1.0 / equity if equity > 0.0 else 0.0
        per_full = per_equity / full_weight(rules, int(market.live_count[bar]))
        for age in range(trail.shape[1] - 1):
            for column in range(trail.shape[2]):
                trail[account, age, column] = trail[account, age + 1, column]
        trail[account, -1, 0] = 1.0 - accounts.cash[account] * per_equity
        trail[account, -1, 1:] = accounts.holdings[account] * quotes.close[bar] * per_full
