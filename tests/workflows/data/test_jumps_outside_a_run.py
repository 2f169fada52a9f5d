"""A jump refuses a run only if a decision or a holding would feel it."""

import pandas as pd
import pytest

from barstep.engine.errors import DataError
from barstep.workflows import backtest, make_vec_env
from support.sessions import stock_market, with_split

CLEAN = stock_market().drop(columns=["split", "dividend"])
SPLIT = with_split(CLEAN, "BBB", "2020-09-01", 2).drop(columns="split")
REFUSAL = "BBB goes .* probably a 2-for-1 split"


def test_a_jump_before_the_start_matters_only_to_what_reads_it():
    run = backtest("buy-and-hold", SPLIT, start="2020-10", report=False)
    clean = backtest("buy-and-hold", CLEAN, start="2020-10", report=False)
    assert run.metrics["total_return"] == pytest.approx(clean.metrics["total_return"])
    control = {"risk.turbulence": 0.99, "risk.turbulence_window": 60}
    with pytest.raises(DataError, match=REFUSAL):
        backtest("buy-and-hold", SPLIT, start="2020-10", overrides=control)
    with pytest.raises(DataError, match=REFUSAL):
        backtest("min-variance", SPLIT, start="2020-10")


def test_training_is_refused_only_if_a_feature_reaches_back_to_the_jump():
    experiment = {"data": SPLIT, "train": {"start": "2020-10", "end": "2021-02"}}
    make_vec_env(experiment | {"features": [{"name": "return", "window": 5}]})
    with pytest.raises(DataError, match=REFUSAL):
        make_vec_env(experiment | {"features": [{"name": "return", "window": 60}]})


def test_a_jump_in_a_symbol_without_a_target_is_a_warning():
    day = pd.to_datetime(["2020-03-02"])
    run = backtest(pd.DataFrame({"AAA": [0.5]}, day), SPLIT, report=False)
    assert any("2-for-1" in warning for warning in run.metrics["warnings"])
    with pytest.raises(DataError, match=REFUSAL):
        backtest(pd.DataFrame({"BBB": [0.5]}, day), SPLIT)
