"""Net exposure, the volatility target, stops and schedules, by hand for both engines."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import SettingsError
from barstep.workflows import backtest
from support import NAN, panel, smooth_market
from support.tables import rows_of, run_of

pytestmark = pytest.mark.parametrize("engine", ["replay", "backtrader"])
FUTURES = {"account.type": "futures", "account.shorting": True, "risk.max_gross": 4}
SHORTING = {"account.shorting": True}


@pytest.mark.parametrize(
    "max_net, weights, held",
    [
        pytest.param(0, (0.6, 0.3, -0.3), (20, 10, -30), id="the-longs-shrink-together"),
        pytest.param(0, (0.2, -0.6, -0.2), (20, -15, -5), id="so-do-the-shorts"),
        pytest.param(0.15, (0.6, 0.3, -0.3), (30, 15, -30), id="a-little-is-allowed"),
        pytest.param(0.7, (0.6, 0.3, -0.3), (60, 30, -30), id="within-the-limit"),
        pytest.param(0, (0.5, 0.5, 0), (0, 0, 0), id="nothing-to-hedge-with"),
    ],
)
def test_the_larger_side_shrinks_to_the_limit_on_net_exposure(max_net, weights, held, engine):
    bars, targets = (
        panel(A=[10] * 3, B=[10] * 3, C=[10] * 3),
        dict(zip("ABC", weights, strict=True)),
    )
    run = run_of(bars, {0: targets}, engine, **FUTURES, **{"risk.max_net": max_net})
    assert run.holdings.iloc[-1].tolist() == approx(held)


def test_a_neutral_book_is_evened_out_once_it_has_drifted(engine):
    bars = panel(A=[10, 10, 10.4, 12.5, 12.5], B=[10] * 5)
    run = run_of(bars, {0: {"A": 0.5, "B": -0.5}}, engine, **FUTURES, **{"risk.max_net": 0})
    assert run.holdings["A"].tolist() == approx([0, 50, 50, 50, 40])


@pytest.mark.parametrize(
    "limit",
    [
        {"risk.max_gross": 2},
        {"risk.max_gross": 2, "account.type": "margin"},
        {"risk.max_gross": 2, "risk.max_net": 0},
        {"risk.max_gross": 2, "risk.max_weight": 0.099},
    ],
    ids=["gross", "margin", "net", "weight"],
)
def test_a_book_at_its_limit_trades_no_dust(limit, engine):
    symbols = [f"S{number:02}" for number in range(20)]
    bars = read_bars(smooth_market(250, symbols).assign(volume=1e9))
    weights = pd.DataFrame([[0.099, -0.099] * 10], bars.times[:1], symbols)
    run = backtest(weights, bars, engine=engine, overrides=SHORTING | limit)
    later = run.fills[run.fills["time"] > bars.times[1]]
    before = (
        run.holdings.shift().stack().loc[list(zip(later["time"], later["symbol"], strict=True))]
    )
    assert len(later) < 0.1 * bars.present.size
    assert (later["quantity"].abs().to_numpy() > 0.04 * before.abs().to_numpy()).all()
    gross = (run.holdings * run.closes).abs().sum(axis=1) / run.equity["equity"]
    assert gross.max() < 2.2


def zigzag(moves):
    """Closes that rise and fall by turns, each by its move."""
    return 10 * np.cumprod(1 + np.r_[0, np.array(moves) * (-1) ** np.arange(len(moves))])


def test_the_book_is_scaled_to_the_target_volatility(engine):
    # A moves 1% a bar, and the target is 2% a bar.
    settings = FUTURES | {"risk.target_volatility": 0.02 * 365**0.5, "risk.volatility_window": 10}
    closes = zigzag([0.01] * 20)
    run = run_of(panel(A=closes), {0: {"A": 0.5}}, engine, **settings)
    assert rows_of(run.fills, "quantity") == [(11, approx(2000 / closes[10]))]


def test_the_volatility_target_counts_a_hedge_and_stops_at_the_gross_limit(engine):
    settings = FUTURES | {"risk.target_volatility": 0.02 * 365**0.5, "risk.volatility_window": 10}
    a, b = zigzag([0.03] * 30), zigzag([0.01] * 30)
    run = run_of(panel(A=a, B=b), {0: {"A": 0.1, "B": -0.1}}, engine, **settings)
    assert run.fills["quantity"].tolist()[:2] == approx([-1000 / b[10], 1000 / a[10]])
    run = run_of(panel(A=zigzag([0.001] * 60)), {0: {"A": 0.1}}, engine, **settings)
    assert run.fills["quantity"].iloc[0] == approx(400, rel=1e-3)
    assert any("risk.max_gross kept" in text for text in run.metrics["warnings"])


def test_a_rise_in_volatility_resizes_the_book_between_decisions(engine):
    settings = FUTURES | {"risk.target_volatility": 0.01 * 365**0.5, "risk.volatility_window": 10}
    closes = zigzag([0.01] * 15 + [0.04, 0.01])
    run = run_of(panel(A=closes), {0: {"A": 1.0}}, engine, **settings)
    # Nine moves of 1% and one of 4% have a root mean square of 1.58%.
    equity = run.equity["equity"].iloc[16]
    assert run.holdings["A"].iloc[17] == approx(equity / 2.5**0.5 / closes[16])


@pytest.mark.parametrize(
    "risk, weight, closes, exit_bar",
    [
        pytest.param({"stop_loss": 0.1}, 0.5, [10, 10, 9.1, 9, 8, 8], 4, id="long"),
        pytest.param({"stop_loss": 0.1}, -0.5, [10, 10, 10.9, 11, 12, 12], 4, id="short"),
        pytest.param({"stop_loss": 0.1}, 0.5, [10, 10, 15, 9.1, 9.1, 9.1], None, id="no-trail"),
        pytest.param({"trailing_stop": 0.1}, 0.5, [10, 10, 15, 13.6, 13.5, 9], 5, id="trailing"),
        pytest.param({"trailing_stop": 0.1}, -0.5, [10, 10, 8, 8.7, 8.8, 9], 5, id="trail-short"),
        pytest.param({"stop_loss": 0.1}, 0.5, [10, 10, 9, NAN, 12, 12], 4, id="through-a-gap"),
    ],
)
def test_a_stop_closes_at_the_open_after_the_close_that_reached_it(
    risk, weight, closes, exit_bar, engine
):
    run = run_of(panel(A=closes, B=[1] * 6), {0: {"A": weight}}, engine, risk=risk, **SHORTING)
    exits = [(exit_bar, -100 * weight)] if exit_bar else []
    assert rows_of(run.fills, "quantity") == [(1, 100 * weight), *exits]
    assert run.metrics["stops"] == len(exits)


def test_a_stop_loss_is_measured_from_the_average_entry(engine):
    # 20 at an open of 10 and 10 at an open of 22 average 14, so the stop is at 12.6.
    bars = panel(A={"open": [9, 10, 22, 20, 13, 12], "close": [10, 20, 20, 12.7, 12.6, 12]})
    run = run_of(bars, {0: {"A": 0.2}, 1: {"A": 0.5}}, engine, risk={"stop_loss": 0.1})
    assert rows_of(run.fills, "quantity") == [(1, 20), (2, approx(10)), (5, approx(-30))]


def test_a_stopped_side_stays_shut_for_the_cooldown_but_the_other_is_open(engine):
    bars, risk = panel(A=[10, 10, 8, 8, 8, 8, 8, 8]), {"stop_loss": 0.1, "stop_cooldown": 2}
    weights = {0: {"A": 0.5}} | {row: {"A": 0.4} for row in range(2, 7)}
    run = run_of(bars, weights, engine, risk=risk)
    assert run.holdings["A"].tolist() == approx([0, 50, 50, 0, 0, 0, 45, 45])
    run = run_of(bars, {0: {"A": 0.5}, 3: {"A": -0.4}}, engine, risk=risk, **SHORTING)
    assert run.holdings["A"].tolist() == approx([0, 50, 50, 0, -45, -45, -45, -45])


def test_a_weekly_schedule_trades_the_latest_target_after_each_monday(engine):
    weights = {2: {"A": 0.1}, 3: {"A": 0.2}, 5: {"A": 0.3}, 14: {"A": 0.4}, 15: {"A": 0.5}}
    run = run_of(panel(A=[10] * 20), weights, engine, **{"action.every": "1w"})
    assert rows_of(run.fills, "quantity") == [(3, 10), (8, 20), (15, 10)]


def test_a_stop_does_not_wait_for_the_schedule(engine):
    settings = {"action.every": "1w", "risk.stop_loss": 0.1}
    run = run_of(panel(A=[10, 10, 8, 8, 8]), {0: {"A": 0.5}}, engine, **settings)
    assert rows_of(run.fills, "quantity") == [(1, 50), (3, -50)]


@pytest.mark.parametrize("every, message", [("1h", "but the bars are 1d"), ("weekly", "like 5m")])
def test_a_schedule_must_be_an_interval_no_shorter_than_the_bars(every, message, engine):
    with pytest.raises(SettingsError, match=f"action.every.*{message}"):
        run_of(panel(A=[10] * 3), {0: {"A": 0.5}}, engine, **{"action.every": every})
