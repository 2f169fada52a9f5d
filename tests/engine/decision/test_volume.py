"""What a bar's volume lets fill, by default and in both engines. Accounts start with 1,000."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from barstep.engine.data.bars import read_bars
from barstep.engine.settings import Costs
from barstep.engine.simulation.volumes import real_volumes
from barstep.workflows import backtest
from support import FREE, MARKET_DATA, NAN, needs_market_data, panel

DAYS = pd.date_range("2024-01-01", periods=5)


def buy(columns, engine, start=0, **costs):
    """Ask for 80 shares at 10."""
    bars, weights = panel(A={"close": [10] * 5} | columns), pd.DataFrame({"A": 0.8}, DAYS[[start]])
    settings = {"costs": FREE | costs, "account.cash": 1000}
    return backtest(weights, bars, start=DAYS[start], engine=engine, overrides=settings)


@pytest.mark.parametrize("engine", ["replay", "backtrader"])
@pytest.mark.parametrize(
    "columns, costs, held",
    [
        pytest.param({"volume": [99, 0, 0, 99, 99]}, {}, [0, 0, 80, 80], id="suspended"),
        pytest.param({"volume": [30] * 5}, {}, [30, 60, 80, 80], id="whole-volume"),
        pytest.param(
            {"volume": [1, 0, 1, 1, 1]}, {"volume_limit": 100}, [0, 80, 80, 80], id="lots"
        ),
        pytest.param({}, {}, [80] * 4, id="no-volume"),
        pytest.param({"volume": [0] * 5}, {}, [80] * 4, id="all-zeros"),
        pytest.param({"volume": [0, 0, 0, 0, 5]}, {}, [80] * 4, id="volumes-begin-later"),
        pytest.param({"volume": [5, NAN, 5, 5, 5]}, {}, [80] * 4, id="blank"),
        pytest.param({"volume": [3] * 5, "tick_volume": [3] * 5}, {}, [80] * 4, id="ticks"),
        pytest.param(
            {"volume": [3] * 5, "tick_volume": [3] * 5},
            {"volume_limit": 10},
            [30, 60, 80, 80],
            id="ticks-with-a-limit",
        ),
    ],
)
def test_a_purchase(columns, costs, held, engine):
    assert buy(columns, engine, **costs).holdings["A"].tolist()[1:] == approx(held)


@pytest.mark.parametrize("engine", ["replay", "backtrader"])
def test_a_run_that_starts_in_a_suspension_knows_the_volumes_before_it(engine):
    run = buy({"volume": [99, 0, 0, 99, 99]}, engine, start=1)
    assert run.fills["time"].tolist() == [DAYS[4]]


def test_a_run_says_when_many_orders_were_cut():
    def warnings(volume):
        return " ".join(buy({"volume": [volume] * 5}, "replay").metrics["warnings"])

    assert "2 of 3 orders were cut to the volume limit, in A" in warnings(30)
    assert "volume" not in warnings(80)


def test_among_stocks_a_suspended_one_is_told_from_a_currency():
    stock = {"close": [10, 11, 12], "volume": [5, 5, 5]}
    currency = {"close": [1.1, 1.2, 1.2], "high": [1.2] * 3, "low": [1.1] * 3, "volume": [0] * 3}
    suspended = {"close": [7, 7, 8], "volume": [0, 0, 5]}
    real = real_volumes(panel(A=stock, B=stock, C=stock, FX=currency, S=suspended), Costs())
    assert real.T.tolist()[3:] == [[False] * 3, [True] * 3]


@pytest.mark.parametrize("seed", range(5))
def test_later_bars_do_not_decide_whether_a_volume_is_real(seed):
    random = np.random.default_rng(seed)
    columns = {
        symbol: {
            "close": 10 + np.cumsum(random.random(12) < 0.2),
            "volume": random.choice([0, 0, 5, NAN], 12),
        }
        for symbol in "ABCDE"
    }
    whole = real_volumes(bars := panel(**columns), Costs())
    for stop in range(1, 12):
        np.testing.assert_array_equal(real_volumes(bars.cut(range(stop)), Costs()), whole[:stop])


@needs_market_data
def test_nothing_fills_on_the_suspended_days_of_the_csi_300():
    frame = pd.read_parquet(MARKET_DATA / "markets" / "csi300" / "bars.parquet")
    settings = {"read.jumps": "keep"}
    run = backtest("equal-weight", read_bars(frame), engine="replay", overrides=settings)
    volumes = run.fills.merge(frame, on=["time", "symbol"])["volume"]
    assert len(volumes) == len(run.fills) > 10_000
    assert volumes.min() > 0
