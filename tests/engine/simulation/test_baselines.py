from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import DataError
from barstep.engine.simulation.baselines import (
    baseline_reads_from,
    baseline_start,
    baseline_weights,
)
from barstep.workflows import backtest
from support import FREE, NAN, market_data_of, panel, smooth_market

SHORTING = {"shorting": True}
FUTURES = {"type": "futures", "shorting": True}


def run(name, data, **options):
    return backtest(name, data, engine="replay", overrides={"costs": FREE}, **options)


def test_equal_weight_rebalances_on_the_first_bar_of_each_month_even_on_hourly_bars():
    result = run("equal-weight", smooth_market(1500, freq="h"))
    assert sorted(set(result.orders.time.astype(str))) == ["2020-01-01", "2020-02-01", "2020-03-01"]
    decided = result.orders.set_index(["time", "symbol"]).quantity.loc["2020-02-01"]
    values = (result.holdings.loc["2020-02-01 00:00"] + decided) * result.closes.loc[
        "2020-02-01 00:00"
    ]
    assert values.to_numpy() == approx([result.equity.equity["2020-02-01 00:00"] / 4] * 4)


def test_equal_weight_takes_in_a_listing_at_the_next_month():
    result = run("equal-weight", panel(A=[10] * 40, B=[NAN] * 10 + [10] * 30))
    assert result.weights.loc["2024-02-01"].tolist() == [1, 0]
    assert result.weights.loc["2024-02-02"].tolist() == [0.5, 0.5]


def test_buy_and_hold_buys_once_even_through_a_gap():
    result = run("buy-and-hold", panel(A=[10, 10, 10, 10, 30] + [30] * 40, B=[5, NAN] + [5] * 43))
    assert result.fills.symbol.tolist() == ["A", "B"]
    assert result.metrics["total_return"] == approx(1.0)


def test_min_variance_matches_the_closed_form_on_past_returns():
    frame = smooth_market(300)
    result = run("min-variance", frame, start="2021-02-01")
    returns = frame.pivot(index="time", columns="symbol", values="close").pct_change()
    inverse = np.linalg.inv(returns.loc[:"2021-02-01"].tail(252).cov()).sum(axis=1)
    values = result.orders.quantity[:4].to_numpy() * result.closes.iloc[0].to_numpy()
    assert values / 100_000 == approx(inverse / inverse.sum(), abs=1e-4)


def weights_of(name, bars, first=0, **settings):
    market_data = market_data_of(bars, exact_weights=True, **settings)
    table = baseline_weights(name, market_data, range(first, len(bars)))
    return pd.DataFrame(table, pd.DatetimeIndex(bars.times[first:]), bars.symbols).dropna()


def zigzag(swing, drift, bars=400):
    """Closes whose returns are `drift` plus and minus `swing` in turn."""
    return 100 * np.cumprod(1 + drift + swing * (-1) ** np.arange(bars))


@pytest.mark.parametrize("name", ["equal-weight", "buy-and-hold", "min-variance", "trend"])
def test_a_symbol_outside_the_universe_might_as_well_not_exist(name):
    bars = read_bars(smooth_market(330))
    members = np.tile([True, False, True, True], (len(bars), 1))
    found = weights_of(name, replace(bars, members=members), 270, account=SHORTING)
    assert (found.pop("B") == 0).all()
    expected = weights_of(name, bars.only("ACD"), 270, account=SHORTING)
    pd.testing.assert_frame_equal(found, expected)
    assert found.abs().sum(axis=1).to_numpy() == approx(1.0)


def test_equal_weight_takes_in_a_new_member_at_its_next_rebalancing():
    bars = panel(A=[10] * 40, B=[10] * 40, C=[10] * 40)
    members = np.ones((40, 3), dtype=bool)
    members[:10, 1] = members[20:, 2] = False
    weights = weights_of("equal-weight", replace(bars, members=members))
    assert weights.to_numpy().tolist() == [[0.5, 0, 0.5], [0.5, 0.5, 0]]


def test_a_schedule_takes_the_place_of_the_month():
    bars, weekly = panel(A=[10] * 20, B=[10] * 20), {"every": "1w"}
    # The bars start on a Monday, and the run on Wednesday.
    assert weights_of("equal-weight", bars, 2, action=weekly).index.day.tolist() == [3, 8, 15]
    assert weights_of("buy-and-hold", bars, 2, action=weekly).index.day.tolist() == [3]


@pytest.mark.filterwarnings("ignore:The covariance matrix is not positive definite")
def test_min_variance_matches_skfolio_with_more_symbols_than_returns():
    from skfolio.optimization import MeanRisk

    random = np.random.default_rng(0)
    returns = random.normal(0, 0.01, (60, 1)) + random.normal(0, 0.01, (60, 80))
    closes = np.vstack([np.ones(80), np.cumprod(1 + returns, axis=0)])
    bars = panel(**{f"S{number:02}": close for number, close in enumerate(closes.T)})
    found = weights_of("min-variance", bars, 60).to_numpy()[0]
    assert found == approx(MeanRisk().fit(returns * 100).weights_, abs=1e-3)


@pytest.mark.parametrize("name", ["min-variance", "trend"])
def test_a_suspension_is_not_taken_for_low_risk(name):
    suspended = zigzag(0.01, 0.001)
    suspended[20:360] = NAN
    bars = panel(A=zigzag(0.02, 0.001), B=suspended, C=zigzag(-0.02, 0.001))
    assert weights_of(name, bars, 366).iloc[0].tolist() == approx([0.5, 0, 0.5], abs=1e-3)


TRENDS = {
    "CALM": zigzag(0.01, 0.001),
    "DOWN": zigzag(0.02, -0.001),
    "FLAT": [100.0] * 400,
    "NEW": np.r_[[NAN] * 100, zigzag(0.01, 0.001, 300)],
    "WILD": zigzag(0.04, 0.002),
}


@pytest.mark.parametrize("engine", ["replay", "backtrader"])
@pytest.mark.parametrize(
    "overrides, expected",
    [
        # Swings of 1%, 2% and 4% make sizes of 4, 2 and 1 sevenths.
        pytest.param({"account": SHORTING}, [4 / 7, -2 / 7, 0, 0, 1 / 7], id="long-and-short"),
        pytest.param({}, [4 / 7, 0, 0, 0, 1 / 7], id="the-shorts-stay-in-cash"),
        # That book makes 0.8/7% plus or minus 4/7% a day: a volatility of 11.13% a year.
        pytest.param(
            {"account": FUTURES, "risk": {"max_gross": 3, "target_volatility": 0.2226}},
            [8 / 7, -4 / 7, 0, 0, 2 / 7],
            id="levered-to-its-volatility",
        ),
        pytest.param(
            {"account": FUTURES, "risk": {"max_gross": 1.4, "target_volatility": 0.2226}},
            [0.8, -0.4, 0, 0, 0.2],
            id="levered-to-its-limit",
        ),
    ],
)
def test_trend_takes_the_side_of_the_year_at_equal_risk(engine, overrides, expected):
    overrides = overrides | {"costs": FREE}
    result = backtest(
        "trend", panel(**TRENDS), start="2025", engine=engine, overrides=overrides, report=False
    )
    first = result.orders[result.orders.time == "2025-01-01"].set_index("symbol").quantity
    values = (first * result.closes.iloc[0]).fillna(0)
    assert values.to_numpy() / 100_000 == approx(expected, rel=0.01)
    assert sorted(set(result.orders.time.astype(str)))[-1] == "2025-02-01"


def test_trend_looks_back_a_year_of_elapsed_time_and_weighs_recent_returns_most():
    frame = smooth_market(600)
    frame = frame[frame.time.dt.day_of_week < 3]  # so 252 bars are far more than a year
    close = frame.pivot(index="time", columns="symbol", values="close")
    for time, found in weights_of("trend", read_bars(frame), 160, account=SHORTING).iterrows():
        year = close[close[: time - pd.Timedelta(days=365)].index[-1] : time]
        returns = year.pct_change().dropna()
        memory = {"halflife": pd.Timedelta(days=np.log(2) * 60 * 365 / 261), "times": returns.index}
        variance = (returns**2).ewm(**memory).mean() - returns.ewm(**memory).mean() ** 2
        expected = np.sign(year.iloc[-1] - year.iloc[0]) / np.sqrt(variance.iloc[-1])
        assert found.to_numpy() == approx(expected.to_numpy() / expected.abs().sum())


@pytest.mark.parametrize(
    "name, start, read",
    [("equal-weight", 0, 390), ("min-variance", 60, 25), ("trend", 365, 25), ("cash", 0, 390)],
)
def test_each_baseline_knows_the_history_that_it_needs(name, start, read):
    bars = panel(**TRENDS)
    assert (baseline_start(name, bars), baseline_reads_from(name, bars, 390)) == (start, read)
    members = np.arange(400)[:, None] >= np.full(5, 30)
    assert baseline_start(name, replace(bars, members=members)) == max(start, 30)


@pytest.mark.parametrize(
    "name, bars, message",
    [
        ("trend", 400, "trend needs 365 days .* has 10 bars. Start at 2024-12-31, or give more"),
        ("trend", 100, "trend needs 365 days .* has 10 bars. Give more bars"),
        ("min-variance", 100, "needs 60 bars .* has 10 bars. Start at 2024-03-01"),
    ],
)
def test_too_little_history_is_refused_with_the_first_start_that_works(name, bars, message):
    with pytest.raises(DataError, match=message):
        run(name, panel(A=zigzag(0.01, 0, bars)), start="2024-01-11")


def test_trend_waits_for_its_year_and_says_when_it_cannot_sell_short():
    result = run("trend", panel(**TRENDS))
    assert str(result.equity.index[0].date()) == "2024-12-31"
    assert any("holds only its longs" in warning for warning in result.metrics["warnings"])
    both = backtest("trend", panel(**TRENDS), overrides={"account": SHORTING}, report=False)
    assert not any("only its longs" in warning for warning in both.metrics["warnings"])
