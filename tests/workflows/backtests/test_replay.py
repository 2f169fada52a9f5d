import numpy as np
import pandas as pd
import pytest

from barstep.engine.errors import DataError
from barstep.workflows import backtest, replay
from support import FREE, NAN, panel
from support.money import assert_same_equity

BARS = panel(
    A={"open": [10, 10, 12, 12, 15], "close": [10, 11, 12, 14, 15]}, B=[20, 20, 20, 25, 20]
)
DAYS = pd.date_range("2024-01-01", periods=5)
PLAIN = {"costs": FREE, "account": {"cash": 1000}}


def test_weights_are_decided_at_a_close_and_filled_at_the_next_open():
    weights = pd.DataFrame({"B": [NAN, 0.5], "A": [0.5, 0.0]}, DAYS[[0, 2]])
    result = replay(weights, BARS, overrides=PLAIN)
    # 50 of A at 10, sold at 12. Then 550 / 20 = 27.5 of B, which has no open and fills at 25.
    assert result["equity"].tolist() == pytest.approx([1000, 1050, 1100, 1100, 962.5])
    assert result["cash"].tolist() == pytest.approx([1000, 500, 500, 412.5, 412.5])
    assert result.index.equals(DAYS)


def test_a_run_starts_at_the_first_weights_or_takes_up_the_latest():
    weights = pd.DataFrame({"A": [0.2, 0.6]}, DAYS[[1, 2]]).iloc[::-1]
    assert replay(weights, BARS).index[0] == DAYS[1]
    late = replay(weights, BARS, start=DAYS[3], overrides=PLAIN)
    assert late["cash"].tolist() == pytest.approx([1000, 1000 - 600 / 14 * 15])


@pytest.mark.parametrize("trader", ["weights", "policy", "equal-weight"])
def test_a_replay_has_the_equity_of_the_backtest(trader, policy, prices):
    days = pd.bdate_range("2021-01-01", "2022-03-01")[::3]
    shares = np.random.default_rng(0).dirichlet(np.ones(4), len(days))
    trader = {"weights": pd.DataFrame(shares, days, list("ABCD")), "policy": policy}.get(
        trader, trader
    )
    options = {"start": "2021-02-01", "overrides": {"risk.turbulence": 0.8}}
    if trader is not policy:
        options["overrides"]["risk.turbulence_window"] = 40
    run, result = backtest(trader, prices, **options), replay(trader, prices, **options)
    assert run.metrics["halted_bars"] > 0
    assert_same_equity(result, run.equity)


def test_a_policys_training_bars_are_marked(policy, prices):
    marked = replay(policy, prices, start="2020-12-30", end="2021-01-04")["in_sample"]
    assert marked.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "weights, message",
    [
        (pd.DataFrame({"AA": [0.5]}, DAYS[:1]), "name AA, which the data does not hold"),
        (pd.DataFrame({"A": [0.5]}), "need a DatetimeIndex"),
        (pd.DataFrame({"A": [0.5]}, DAYS[:1] + pd.Timedelta("16h")), "16:00:00, which is no bar"),
        (pd.DataFrame({"A": [0.5, 0.2]}, DAYS[[0, 0]]), "repeat a symbol or a time"),
        (pd.DataFrame({"A": ["half"]}, DAYS[:1]), "must all be numbers"),
        (pd.DataFrame({"A": [-0.5]}, DAYS[:1]), "are short"),
        (pd.DataFrame({"A": [60], "B": [40]}, DAYS[:1]), "add up to 100"),
        (pd.DataFrame({"A": [NAN]}, DAYS[:1]), "no weights"),
    ],
)
def test_weights_that_cannot_be_traded_as_given_are_refused(weights, message):
    with pytest.raises(DataError, match=message):
        replay(weights, BARS)
