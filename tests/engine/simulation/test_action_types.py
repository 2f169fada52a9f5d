from typing import get_args

import numpy as np
import pytest

from barstep.engine.settings import Action
from barstep.engine.simulation.actions import ACTION_TYPES
from barstep.engine.simulation.actions.trades import Cash
from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.setup import Setup
from support import fitted_market_data, market_data_of, panel, smooth_market, trade


def test_the_settings_offer_exactly_the_registered_types():
    assert get_args(Action.model_fields["type"].annotation) == tuple(ACTION_TYPES)


@pytest.mark.parametrize("name", ACTION_TYPES)
def test_a_type_describes_itself_consistently(name):
    action_type, setup = ACTION_TYPES[name], market_data_of(panel(A=[1, 1], B=[1, 1])).setup
    assert action_type.is_discrete == (action_type.choices(setup) is not None)
    assert set(action_type.settings) <= Action.model_fields.keys()
    assert all(column < action_type.state_size for column in action_type.series.values())


def test_the_engine_asks_the_registered_type(monkeypatch):
    class LateCash(Cash):
        def warm_up(self, setup):
            return 2

    monkeypatch.setitem(ACTION_TYPES, "cash", LateCash())
    history = trade(panel(A=[10] * 5), [[1]] * 4, action={"type": "cash", "max_cash": 50})
    assert history.holdings[:, 0].tolist() == [0, 0, 0, 5, 10]


@pytest.mark.parametrize(
    "layout, action, observations, inputs, outputs",
    [
        # Four symbols, each with a holding and two features; one market feature; cash if flat.
        ("per-symbol", "weights", 4, 3 + 1, 1),
        ("per-symbol", "discrete", 4, 3 + 1, 1),
        ("flat", "weights", 1, 1 + 4 * 3 + 1, 4),
        ("flat", "discrete", 1, 1 + 4 * 3 + 1, 1),
    ],
)
def test_the_widths(layout, action, observations, inputs, outputs):
    settings = {"learner": {"layout": layout, "window": 2}, "action": {"type": action}}
    market_data = fitted_market_data(smooth_market(100), **settings)
    setup, seen = market_data.setup, market_data.observe(market_data.new_accounts(bar=50))
    assert seen.shape == (observations, 2 * inputs) == (market_data.streams, setup.size)
    assert (len(setup.inputs), setup.outputs) == (inputs, outputs)
    assert market_data.outputs == observations * outputs


def test_a_per_symbol_policy_is_as_wide_as_the_symbols_that_it_trades():
    trained = market_data_of(panel(A=[1, 1]))
    wider = MarketData.prepare(trained.setup, panel(A=[1, 1], B=[1, 1], C=[1, 1]))
    assert (wider.setup.outputs, wider.outputs) == (1, 3)
    assert wider.observe(wider.new_accounts()).shape == (3, 1)


def test_a_repeated_symbol_is_refused_before_it_can_widen_an_observation():
    with pytest.raises(ValueError, match="listed twice"):
        Setup(symbols=("A", "A"), calendar=panel(A=[1, 1]).calendar, layout="flat")


def test_an_inputs_role_does_not_depend_on_its_label():
    frame = smooth_market(100, symbols=("A", "B")).rename(columns={"mine": "my holding"})
    features = [{"column": "my holding"}, "market_return"]
    setup = fitted_market_data(frame, features=features, learner={"layout": "flat"}).setup
    assert [(entry.role, entry.symbol) for entry in setup.inputs] == [
        ("cash", None),
        ("holding", "A"),
        ("feature", "A"),
        ("holding", "B"),
        ("feature", "B"),
        ("feature", None),
    ]
    assert setup.input_labels[:3] == ["cash", "A holding", "A column(my holding)"]
    assert np.flatnonzero(setup.inputs_of(setup.features[0])).tolist() == [2, 4]
