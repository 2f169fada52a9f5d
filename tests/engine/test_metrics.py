import numpy as np
import pandas as pd
import pytest
import quantstats
from pytest import approx

from barstep.engine.calendars import infer_calendar, usual_step
from barstep.engine.metrics import against, daily_returns, performance
from barstep.engine.trades import round_trips, trade_statistics


def curve(values, freq):
    equity = pd.Series(values, pd.date_range("2021-01-01", periods=len(values), freq=freq), float)
    times = equity.index.to_numpy()
    return equity, infer_calendar(times, usual_step(times))


@pytest.mark.parametrize(
    "values, freq, cagr",
    [
        (1.006 ** np.arange(27), "W", 0.365),
        (np.geomspace(1, 2, 253), "B", 1.0),
        (np.geomspace(1, 2, 366), "D", 1.0),
        (np.geomspace(1, 2, 8760), "h", 1.0),
        (np.geomspace(1, 2, 13), "MS", 1.0),
    ],
)
def test_yearly_growth_follows_the_calendar(values, freq, cagr):
    assert performance(*curve(values, freq))["cagr"] == approx(cagr, abs=1e-3)


def test_hourly_sharpe_counts_8760_periods():
    returns = 0.0001 + 0.01 * np.tile([1, -1], 5000)
    figures = performance(*curve(np.cumprod(np.r_[1, 1 + returns]), "h"))
    assert figures["sharpe"] == approx(0.936, abs=1e-3)


def test_the_first_loss_counts_in_the_drawdown():
    equity, calendar = curve([100, 90, 75, 80], "D")
    assert performance(equity, calendar)["max_drawdown"] == approx(-0.25)
    assert quantstats.stats.max_drawdown(daily_returns(equity, calendar)) == approx(-0.25)


def test_figures_match_quantstats():
    equity, calendar = curve(np.exp(np.random.default_rng(0).normal(0, 0.01, 700).cumsum()), "B")
    returns, stats = daily_returns(equity, calendar), quantstats.stats
    assert performance(equity, calendar, risk_free=0.03) == approx(
        {
            "total_return": stats.comp(returns),
            "cagr": stats.cagr(returns),
            "volatility": stats.volatility(returns),
            "sharpe": stats.sharpe(returns, rf=0.03),
            "sortino": stats.sortino(returns, rf=0.03),
            "max_drawdown": stats.max_drawdown(returns),
        }
    )


def test_an_idle_account_has_no_ratios():
    equity, calendar = curve([5] * 9, "D")
    figures = performance(equity, calendar) | against(equity, equity, calendar)
    assert [figures[key] for key in ("total_return", "sharpe", "sortino", "beta")] == [
        0,
        *[None] * 3,
    ]


def test_round_trips_by_hand():
    day = pd.date_range("2024-01-01", periods=6)
    fills = pd.DataFrame(
        [
            (day[0], "A", 10, 10, 1),
            (day[0], "B", 1, 50, 0),
            (day[1], "A", -4, 12, 1),
            (day[2], "A", -9, 11, 3),  # closes 6, and opens a short of 3
            (day[4], "A", 3, 13, 1),
            (day[4], "C", 1, 1, 0),  # still open
        ],
        columns=["time", "symbol", "quantity", "price", "fee"],
    )
    settled = pd.DataFrame({"time": [day[5]], "symbol": ["B"], "quantity": [-1], "price": [45]})
    trips = round_trips(fills, settled)
    assert trips.profit.tolist() == approx([48 + 66 - 100 - 4, 33 - 39 - 2, -5])
    figures = trade_statistics(fills, trips)
    assert (figures["win_rate"], figures["profit_factor"]) == approx((1 / 3, 10 / 13))
    assert figures["mean_days_held"] == 3
