"""Windows, their buffer and encoder, and the features that stand for many."""

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces

from barstep.engine.features.compute import raw_values
from barstep.engine.features.registry import definition_of
from barstep.engine.simulation.replay import replay
from barstep.policies.encoders import WindowBuffer, plain_order
from support import fitted_market_data, rough_market, smooth_market


@pytest.mark.parametrize("layout", ["flat", "per-symbol"])
def test_a_window_is_the_last_observations_side_by_side(layout):
    seen = {1: [], 4: []}
    for window, kept in seen.items():
        market_data = fitted_market_data(
            rough_market(), learner={"layout": layout, "window": window}
        )
        if window == 1:
            features = market_data.setup.features
        market_data = type(market_data).prepare(
            market_data.setup.changed(features=features), market_data.bars
        )
        actions = iter(np.random.default_rng(0).uniform(-1, 1, (100, 4)))
        replay(
            market_data, range(200, 300), lambda o, kept=kept, a=actions: kept.append(o) or next(a)
        )
    for at in range(3, 100):
        np.testing.assert_allclose(seen[4][at], np.hstack(seen[1][at - 3 : at + 1]), atol=1e-6)
    assert seen[4][0][0, 0] == (layout == "flat")  # all cash, before the start


def test_the_buffer_keeps_each_bar_once_and_gives_back_whole_windows():
    bars = np.random.default_rng(0).normal(size=(40, 2, 3)).astype(np.float32)
    ends = [*range(5, 15), *range(30, 40)]  # An episode ends half-way.
    windows = np.array([bars[end - 5 : end].swapaxes(0, 1).reshape(2, 15) for end in ends])
    box = spaces.Box(-99, 99, (1,))
    buffer = WindowBuffer(20, spaces.Box(-9, 9, (15,)), box, "cpu", n_envs=2, window=5)
    for step, window in enumerate(windows):
        buffer.add(
            window,
            np.array([2 * step, 2 * step + 1]),
            np.zeros(2),
            np.zeros(2),
            torch.zeros(2),
            torch.zeros(2),
        )
    assert sum(map(len, buffer._bars)) == 2 * (20 + 2 * 4)
    for batch in buffer.get(7):
        expected = windows.reshape(40, 15)[batch.actions.long().ravel()]
        np.testing.assert_array_equal(batch.observations, expected)


def test_the_plain_order_groups_by_kind():
    setup = fitted_market_data(
        smooth_market(symbols="AB"), features=["price", "volume"], learner={"layout": "flat"}
    ).setup
    assert [setup.input_labels[at] for at in plain_order(setup)] == [
        *("cash", "A price", "B price", "A holding", "B holding", "A volume", "B volume")
    ]


def test_changes_and_covariances_match_pandas():
    frame = smooth_market(symbols="AB")
    requests = [{"name": "volume", "change": 7}, {"name": "covariances", "window": 30}]
    market_data = fitted_market_data(frame, features=requests)
    change, *covariances = raw_values(market_data.setup.features, market_data.bars)
    np.testing.assert_allclose(change[:, 0], frame["volume"][:400].pct_change(7))
    returns = frame.pivot(index="time", columns="symbol", values="close").pct_change()
    np.testing.assert_allclose(
        [own[-1] for own in covariances], returns[-30:].cov().to_numpy()[np.triu_indices(2)]
    )


def test_thinned_indicators_are_unlike_each_other_on_their_first_bars():
    frame = smooth_market(1200, "A")
    market_data = fitted_market_data(frame, features=[{"name": "indicators", "bars": 600}])
    early = market_data.bars.frame("A")[:600]
    table = pd.DataFrame(
        {f.label: definition_of(f).evaluate(f, early)[150:] for f in market_data.setup.features}
    )
    assert table.shape[1] > 8
    assert (table.corr().abs().to_numpy() - np.eye(table.shape[1])).max() <= 0.7
