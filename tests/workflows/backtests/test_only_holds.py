from dataclasses import replace

import numpy as np
import pytest

from barstep.workflows import backtest, train
from support import QUICK, smooth_market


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
