"""A few symbols of a wide market, so that the same work covers many more dates."""

from dataclasses import replace

import numpy as np

from ...engine.simulation.market_data import MarketData

MOST_SYMBOLS = 64  # in one training account


def is_live(market_data: MarketData, rows: slice | np.ndarray) -> np.ndarray:
    """Where a symbol can be bought, shaped (rows, symbols)."""
    return market_data.conditions.tradable[rows] & market_data.bars.in_universe[rows]


def random_subset(market_data: MarketData, rows: range, random: np.random.Generator) -> MarketData:
    """`MOST_SYMBOLS` of the symbols, with their share of the account. Features stay as they are.

    Symbols that are never live on `rows` are taken last.
    """
    setup, bars, whole = market_data.setup, market_data.bars, market_data.conditions
    is_ever_live = is_live(market_data, slice(rows.start, rows.stop)).any(axis=0)
    draws = random.random(len(bars.symbols)) - is_ever_live
    columns = np.sort(draws.argsort()[:MOST_SYMBOLS])
    share, largest = len(columns) / len(bars.symbols), setup.risk.max_weight
    bars = bars.only(bars.symbols[column] for column in columns)
    setup = setup.changed(
        symbols=bars.symbols,
        account=setup.account.changed(cash=setup.account.cash * share),
        risk=setup.risk.changed(max_weight=largest and largest / share),
    )
    subset = MarketData.without_features(setup, bars, whole.turbulence)
    conditions = subset.conditions._replace(
        features=whole.features.take(columns, axis=1), market_features=whole.market_features
    )
    return replace(subset, conditions=conditions)
