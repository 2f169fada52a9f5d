"""Margin and futures accounts, and costs by symbol, worked out by hand for both engines."""

import numpy as np
import pytest
from pytest import approx

from barstep.engine.decision import Halt
from barstep.engine.errors import DataError, SettingsError
from support import NAN, panel
from support.tables import rows_of, run_of

pytestmark = pytest.mark.parametrize("engine", ["replay", "backtrader"])
MARGIN = {"account.type": "margin", "account.loan_rate": 0, "risk.max_gross": 3}
FUTURES = {"account.type": "futures", "account.shorting": True, "risk.max_gross": 10}
A_TENTH_OF_A_PERCENT_A_DAY = 0.365


def test_a_loan_pays_interest_from_the_day_after_it_is_taken(engine):
    settings = MARGIN | {"account.loan_rate": A_TENTH_OF_A_PERCENT_A_DAY}
    run = run_of(panel(A=[10, 10, 10, 11]), {0: {"A": 1.5}}, engine, **settings)
    assert rows_of(run.fills, "quantity") == [(1, 150)]
    assert run.equity["cash"].tolist() == approx([1000, -500, -500.5, -501.0005])
    assert run.metrics["final_equity"] == approx(1650 - 501.0005)
    assert run.metrics["interest_paid"] == approx(1.0005)


def test_interest_runs_over_a_weekend(engine):
    settings = MARGIN | {"account.loan_rate": A_TENTH_OF_A_PERCENT_A_DAY}
    run = run_of(panel(A=[10] * 5 + [NAN, NAN, 10]), {3: {"A": 2.0}}, engine, **settings)
    assert run.equity["cash"].tolist() == approx([1000, -1000, -1003])


def test_the_proceeds_of_a_short_offset_the_loan_and_pay_the_borrow_fee(engine):
    settings = MARGIN | {"account.shorting": True, "account.loan_rate": 0.365, "costs.borrow": 0.73}
    run = run_of(panel(A=[10] * 3, B=[10] * 3), {0: {"A": 2.0, "B": -0.5}}, engine, **settings)
    assert (run.metrics["interest_paid"], run.metrics["borrow_paid"]) == approx((0.5, 1.0))


@pytest.mark.parametrize(
    "settings, earned",
    [
        pytest.param({}, [0, 1, 0.401], id="cash-earns-on-what-is-not-invested"),
        pytest.param(FUTURES, [0, 1, 1.001], id="futures-earn-on-all-the-equity"),
    ],
)
def test_cash_earns_its_rate(settings, earned, engine):
    settings = settings | {"account.cash_rate": A_TENTH_OF_A_PERCENT_A_DAY}
    run = run_of(panel(A=[10] * 3), {0: {"A": 0.6}}, engine, **settings)
    assert (-run.timeline["interest"]).tolist() == approx(earned)
    assert run.metrics["risk_free"] == approx(A_TENTH_OF_A_PERCENT_A_DAY)


def test_a_series_of_rates_pays_the_one_known_at_the_close_before(engine):
    bars = panel(A={"close": [10] * 4, "bills": [0.365, 0.73, -0.365, 0.9]})
    run = run_of(bars, {0: {"A": 0.0}}, engine, **{"account.cash_rate": "bills"})
    assert run.equity["equity"].tolist() == approx([1000, 1001, 1003.002, 1001.998998])


def test_rates_in_percent_are_refused(engine):
    bars = panel(A={"close": [10] * 3, "bills": [5.25] * 3})
    with pytest.raises(DataError, match=r"'bills', which is 5\.25.*0\.05 is 5%"):
        run_of(bars, {0: {"A": 0.0}}, engine, **{"account.cash_rate": "bills"})


@pytest.mark.parametrize("side", [1, -1])
def test_futures_settle_in_cash_and_longs_pay_a_positive_funding_rate(side, engine):
    bars = panel(
        A={
            "open": [100, 100, 101, 102],
            "close": [100, 101, 102, 99],
            "funding_rate": [0.5, 0.001, 0.0, -0.002],
        }
    )
    run = run_of(bars, {0: {"A": side * 4.0}}, engine, **FUTURES, **{"costs.borrow": 1})
    # 40 contracts: 40 x 101 x 0.001 is 4.04, and 40 x 99 x -0.002 is -7.92.
    assert (side * run.timeline["funding"]).tolist() == approx([0, 4.04, 0, -7.92])
    profit = np.array([0, 40 - 4.04, 80 - 4.04, -40 - 4.04 + 7.92])
    assert run.equity["equity"].tolist() == approx(1000 + side * profit)
    assert run.equity["cash"].tolist() == run.equity["equity"].tolist()
    assert (run.metrics["borrow_paid"], run.metrics["interest_paid"]) == (0, 0)


def test_only_a_futures_account_pays_funding(engine):
    bars = panel(A={"close": [10] * 3, "funding_rate": [0.01] * 3})
    assert run_of(bars, {0: {"A": 1.0}}, engine).metrics["final_equity"] == 1000


@pytest.mark.parametrize(
    "settings, weight, closes, opens, left",
    [
        # 300 shares and a loan of 2,000. At 8.8, 640 is under a quarter of 2,640. At 8.9 it is not.
        pytest.param(MARGIN, 3.0, 8.8, 8.5, 550, id="margin"),
        # 800 contracts short. At 10.8, 360 is under 5% of 8,640.
        pytest.param(FUTURES, -8.0, 10.8, 11.0, 200, id="futures"),
    ],
)
def test_below_its_maintenance_margin_an_account_is_liquidated_at_the_next_price(
    settings, weight, closes, opens, left, engine
):
    bars = panel(A={"open": [10, 10, 10, opens], "close": [10, 10, closes, 10]})
    run = run_of(bars, {0: {"A": weight}}, engine, **settings)
    assert rows_of(run.fills, "quantity", "price") == [
        (1, approx(100 * weight), 10),
        (3, approx(-100 * weight), opens),
    ]
    assert run.metrics["final_equity"] == approx(left)
    assert run.timeline["halt"].tolist() == [0, 0, Halt.MARGIN_CALL, 0]
    assert any("liquidated once, on 2024-01-03" in text for text in run.metrics["warnings"])


def test_just_above_the_maintenance_margin_the_book_is_only_cut_to_its_limit(engine):
    run = run_of(panel(A=[10, 10, 8.9, 8.9]), {0: {"A": 3.0}}, engine, **MARGIN)
    assert run.holdings["A"].iloc[-1] == approx(3 * 670 / 8.9)
    assert not run.timeline["halt"].any()


def test_a_liquidated_account_trades_again_but_a_ruined_one_does_not(engine):
    liquidated = run_of(panel(A=[10, 10, 8, 8, 8]), {0: {"A": 3.0}}, engine, **MARGIN)
    assert liquidated.holdings["A"].tolist() == approx([0, 300, 300, 0, 150])
    settings = MARGIN | {"account.loan_rate": 0.365}
    ruined = run_of(
        panel(A=[10, 10, 6, 6, 12, 12]), {0: {"A": 3.0}, 4: {"A": 1}}, engine, **settings
    )
    assert ruined.holdings["A"].tolist() == approx([0, 300, 300, 0, 0, 0])
    assert ruined.equity["equity"].tolist()[2:] == approx([-202] * 4)


@pytest.mark.parametrize(
    "weights, settings, message",
    [
        ({"A": 1.5}, {}, r"add up to 1\.5.*margin or futures"),
        ({"A": 1.5}, {"account.shorting": True, "risk.max_gross": 2}, "cannot borrow"),
        ({"A": 1.0}, {"risk.max_gross": 1.5}, r"max_gross is 1\.5, but a cash account"),
        ({"A": 1.0}, {"account.shorting": True, "risk.max_gross": 3}, "reaches 2 at most"),
        ({"A": 1.0}, {"risk.max_net": 1.5}, r"max_net is 1\.5, but a cash account"),
        ({"A": 1.0}, MARGIN | {"risk.max_gross": 4}, "liquidated at 4 times"),
        ({"A": 1.0}, {"account.maintenance_margin": 0.3}, "maintenance_margin.*account.type"),
        ({"A": 1.0}, FUTURES | {"risk.max_gross": 11}, "less than or equal to 10"),
    ],
)
def test_leverage_that_the_account_cannot_give_is_an_error(weights, settings, message, engine):
    with pytest.raises((DataError, SettingsError), match=message):
        run_of(panel(A=[10] * 3), {0: weights}, engine, **settings)


def test_each_symbol_pays_its_own_costs(engine):
    costs = {
        "costs.commission": {"A": 0.01, "default": 0.002},
        "costs.slippage": {"B": 0.01, "default": 0},
        "costs.min_commission": {"C": 5},
    }
    bars = panel(A=[10] * 3, B=[10] * 3, C=[10] * 3)
    run = run_of(bars, {0: dict.fromkeys("ABC", 0.2)}, engine, **costs)
    assert run.fills["price"].tolist() == approx([10, 10.1, 10])
    assert run.fills["fee"].tolist() == approx([2, 0.404, 5])


@pytest.mark.parametrize(
    "costs, message",
    [
        ({"AA": 0.001}, "costs.commission names AA, which the data does not hold"),
        ({"A": 0.5}, r"costs\.commission\.A is 0\.5.*0\.001 is 0\.1%"),
    ],
)
def test_a_mistake_in_costs_by_symbol_is_named(costs, message, engine):
    with pytest.raises(SettingsError, match=message):
        run_of(panel(A=[10] * 3), {0: {"A": 1.0}}, engine, **{"costs.commission": costs})


def test_a_buy_waits_out_a_limit_up_and_a_sale_a_limit_down(engine):
    prices = [10, 11, 11, 12.1, 10.89, 10.89]
    weights = {0: {"A": 0.55}, 3: {"A": 0.0}}
    run = run_of(panel(A=prices), weights, engine, **{"costs.price_limit": 0.095})
    assert rows_of(run.orders, "outcome") == [
        (0, "price limit"),
        (1, "filled"),
        (3, "price limit"),
        (4, "filled"),
    ]
    assert rows_of(run.fills, "quantity") == [(2, approx(50)), (5, approx(-50))]


def test_one_may_buy_at_a_limit_down_and_sell_at_a_limit_up(engine):
    weights = {0: {"A": 0.5}, 1: {"A": 0.0}}
    run = run_of(panel(A=[10, 9, 9.9]), weights, engine, **{"costs.price_limit": 0.095})
    assert rows_of(run.fills, "quantity") == [(1, 50), (2, -50)]


def test_a_dividend_is_no_limit_down(engine):
    bars = panel(A={"close": [10, 10, 9, 9], "adj_close": [9, 9, 9, 9]})
    run = run_of(bars, {0: {"A": 0.9}, 1: {"A": 0.0}}, engine, **{"costs.price_limit": 0.095})
    assert run.orders["outcome"].tolist() == ["filled", "filled"]
