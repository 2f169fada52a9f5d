from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from barstep.workflows import backtest, train
from support import QUICK, smooth_market
from support.traps import frame_of


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    experiment = {"data": smooth_market(), "features": [{"column": "mine"}], "learner": QUICK}
    return train(experiment, tmp_path_factory.mktemp("policy") / "policy.zip")


@pytest.mark.parametrize(
    "act, is_ignored",
    [
        # An observation is a holding, then the feature, whose mean size is about 0.8.
        pytest.param(lambda seen: 0.003 * seen[:, 1:], True, id="moves-by-0.0024"),
        pytest.param(lambda seen: 0.012 * seen[:, 1:], False, id="moves-by-0.0096"),
        pytest.param(lambda seen: np.where(seen[:, :1] > 0, -1, 1), True, id="busy-but-blind"),
    ],
)
def test_a_backtest_measures_importance_as_a_validation_does(policy, act, is_ignored):
    run = backtest(replace(policy, act=act), smooth_market(), engine="replay")
    assert any("ignores its inputs" in line for line in run.metrics["warnings"]) == is_ignored


def test_a_policy_that_only_holds_has_no_edge_where_rebalancing_pays(policy):
    shocks = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 8)))
    prices = np.exp(0.5 * shocks.ewm(alpha=0.1, adjust=False).mean().to_numpy()[100:])
    frame = frame_of(prices[::2], prices[1::2], mine=np.ones((950, 8)))
    holding = replace(policy, act=lambda seen: np.ones((len(seen), 1)))
    changes = {"read.jumps": "keep"}
    metrics = backtest(holding, frame, start=2001, engine="replay", overrides=changes).metrics
    assert metrics["gain_t"] > 3
    assert (metrics["verdict"], "only holds" in metrics["reason"]) == ("no edge", True)


def test_nor_has_a_baseline_that_earns_interest_and_funding():
    account = {"type": "futures", "cash_rate": 0.1}
    frame = smooth_market().assign(funding_rate=-0.001)
    metrics = backtest(
        "equal-weight", frame, engine="replay", overrides={"account": account}
    ).metrics
    assert metrics["funding_paid"] < -10_000
    assert metrics["alpha"] == pytest.approx(-metrics["cost_per_year"], abs=0.002)
