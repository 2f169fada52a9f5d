"""Changing any data after a date changes nothing up to that date."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from barstep.engine.data.bars import read_bars
from barstep.engine.data.fundamentals.ratios import RATIOS
from barstep.engine.features import feature_names
from barstep.engine.simulation.baselines import BASELINES
from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.replay import replay
from barstep.workflows import backtest, train
from support import busy_policy, fitted_market_data, rough_market, smooth_market

OFFERED = [name for name in feature_names() if name not in RATIOS]


def other_futures(frame, date):
    """The same past with no future, with other prices, and with other symbols."""
    past, future = frame[frame.time <= date], frame[frame.time > date]
    prices = ["open", "high", "low", "close", "adj_close"]
    factor = np.random.default_rng(0).uniform(0.3, 3, len(future))
    changed = future.assign(**{name: future[name] * factor for name in [*prices, "volume", "mine"]})
    yield past
    yield pd.concat([past, changed])
    yield pd.concat([past, future.replace({"symbol": {"A": "NEW"}})])


def test_observations_of_every_feature_offered():
    frame, date = rough_market(900), "2023-02-01"
    setup = fitted_market_data(
        frame[frame.time < "2023"], features=[*OFFERED, {"column": "mine"}]
    ).setup
    policy = busy_policy(setup)

    def observed(frame):
        market_data, seen = MarketData.prepare(setup, read_bars(frame)), []
        rows = market_data.bars.rows("2022-09-01", date)
        history = replay(
            market_data, rows, lambda inputs: (seen.append(inputs), policy.act(inputs))[1]
        )
        own = [market_data.bars.symbols.index(symbol) for symbol in "ABCD"]
        return np.array(seen)[:, own], history.orders[:, own], history.filled[:, own]

    expected = observed(frame)
    assert np.count_nonzero(expected[2]) > 50
    for other in other_futures(frame, date):
        for found, wanted in zip(observed(other), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("date", ["2021-01-05", "2021-03-15"])  # in B's gap; after D's last bar
@pytest.mark.parametrize("trader", ["policy", *(name for name in BASELINES if name != "cash")])
def test_orders_fills_and_equity(trader, date, policy):
    frame = rough_market(600)
    overrides = {"risk": {"turbulence": 0.95, "turbulence_window": 40}, "costs.volume_limit": 0.2}
    overrides["read.jumps"] = "keep"
    start = "2020-10-01"
    if trader == "trend":  # It needs a year of bars.
        start, overrides["account.shorting"] = "2020-12-31", True

    def until_date(frame):
        run = backtest(
            policy if trader == "policy" else trader, frame, start=start, overrides=overrides
        )
        orders = run.orders[["time", "symbol", "quantity"]]
        return [
            table[table.time <= date] for table in (orders, run.fills, run.equity.reset_index())
        ]

    expected = until_date(frame)
    assert len(expected[1]) > 3
    for other in other_futures(frame, date):
        for found, wanted in zip(until_date(other), expected, strict=True):
            pd.testing.assert_frame_equal(found, wanted, check_exact=True)


def test_the_policy_depends_on_nothing_after_its_training_dates(
    experiment, policy, prices, tmp_path
):
    frame = pd.read_csv(prices, parse_dates=["time"])
    probe = np.eye(4, dtype=np.float32)
    for number, other in enumerate(other_futures(frame, "2020-12-31")):
        again = train(experiment | {"data": other}, tmp_path / f"{number}.zip")
        assert (again.setup, again.training) == (policy.setup, policy.training)
        np.testing.assert_array_equal(again.act(probe), policy.act(probe))


@pytest.mark.parametrize("layout", ["per-symbol", "flat"])
def test_the_order_of_symbols_changes_nothing(layout, policy):
    frames = dict(list(smooth_market(500, ["BTC", "ETH", "ADA"]).groupby("symbol", sort=False)))
    runs = []
    for order in (["BTC", "ETH", "ADA"], ["ADA", "BTC", "ETH"]):
        data = {symbol: frames[symbol] for symbol in order}
        setup = fitted_market_data(data, symbols=order, learner={"layout": layout}).setup
        stand_in = replace(busy_policy(setup), training=policy.training)
        runs.append(backtest(stand_in, data))
    assert len(runs[0].orders) > 100
    pd.testing.assert_frame_equal(runs[0].orders, runs[1].orders, check_exact=True)
