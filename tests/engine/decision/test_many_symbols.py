"""Compiled loops take many symbols at once, which a market of a few never tries."""

from dataclasses import replace

import numpy as np
import pytest

from barstep.engine.data.bars import read_bars
from barstep.engine.decision import Outcome
from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.replay import replay
from support import NAN, market_data_of, smooth_market
from support.money import assert_same_money

COUNT, BARS = 150, 60
FRICTIONS = {"commission": 0.001, "price_limit": 0.006, "volume_limit": 0.05}
SETTINGS = {
    "cash": {
        "account": {"cash": 1e6, "lot_size": 1, "min_notional": 300, "settle_after_days": 4},
        "action": {"band": 0.2},
        "risk": {"max_weight": 0.015, "stop_loss": 0.04},
    },
    "futures": {
        "account": {"cash": 3e5, "type": "futures", "shorting": True, "maintenance_margin": 0.199},
        "risk": {"max_gross": 5, "max_net": 0, "target_volatility": 0.3, "volatility_window": 10},
    },
}


def history_of(settings, order):
    """The same market and actions, with the symbols in the given order."""
    random, names = np.random.default_rng(0), [f"S{number:03}" for number in range(COUNT)]
    frame = smooth_market(BARS, names)
    frame = frame[random.random(len(frame)) > 0.1]
    bars = read_bars(
        frame.replace({"symbol": dict(zip(np.array(names)[order], names, strict=True))})
    )
    members = np.repeat(random.random((BARS // 10, COUNT)) < 0.8, 10, axis=0)
    actions = np.where(
        random.random((BARS, COUNT)) < 0.3, random.uniform(-1, 1, (BARS, COUNT)), NAN
    )
    setup = market_data_of(bars, costs=FRICTIONS, **settings).setup
    bars = replace(bars, members=np.ascontiguousarray(members[:, order]))
    market_data = MarketData.assemble(setup, bars, [], np.full(BARS, NAN))
    return replay(market_data, range(BARS), actions[:, order])


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_a_symbol_trades_the_same_wherever_its_column_is(settings):
    order = np.random.default_rng(1).permutation(COUNT)
    plain, shuffled = history_of(settings, np.arange(COUNT)), history_of(settings, order)
    held_back = {
        Outcome.NO_BAR,
        Outcome.VOLUME_LIMIT,
        Outcome.PRICE_LIMIT,
        Outcome.OUTSIDE_UNIVERSE,
    }
    assert held_back <= set(plain.outcome.ravel())
    np.testing.assert_array_equal(shuffled.outcome, plain.outcome[:, order])
    assert_same_money(shuffled.holdings, plain.holdings[:, order], plain.equity)
