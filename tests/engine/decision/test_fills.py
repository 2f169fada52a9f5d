"""Tiny bar tables, with results worked out by hand. Accounts start with 1,000."""

import numpy as np
import pytest
from pytest import approx

from barstep.engine.decision import Outcome
from support import NAN, panel, trade

SHARES = {"type": "shares", "max_shares": 100}


@pytest.mark.parametrize(
    "cash, action, shares, cash_left",
    [
        # At 100 plus 0.1%, a share costs 100.10.
        pytest.param(1000, 1.0, 9, 99.10, id="as-much-as-possible"),
        pytest.param(1000, 0.05, 5, 499.50, id="cash-to-spare"),
        pytest.param(1001, 1.0, 10, 0.0, id="exact-fit"),
        pytest.param(100, 0.01, 0, 100.0, id="cannot-afford-the-fee"),
        pytest.param(5000, np.float32(0.29), 29, 2097.10, id="float32-keeps-its-share"),
    ],
)
def test_whole_share_buys_leave_room_for_the_fee(cash, action, shares, cash_left):
    settings = {"account": {"cash": cash, "lot_size": 1}, "costs": {"commission": 0.001}}
    history = trade(panel(A=[100, 100]), [[action]], action=SHARES, **settings)
    assert history.holdings[1, 0] == shares
    assert history.cash[1] == approx(cash_left, abs=1e-9)


@pytest.mark.parametrize(
    "costs, buy_price, sell_price, fee",
    [
        pytest.param({"commission": 0.002}, 50, 50, 0.40, id="percentage"),
        pytest.param({"per_share": 0.03}, 50, 50, 0.12, id="per-share"),
        pytest.param({"per_share": 0.03, "min_commission": 1}, 50, 50, 1.0, id="minimum"),
        pytest.param({"slippage": 0.01}, 50.5, 49.5, 0, id="slippage"),
        pytest.param({"spread": 0.01}, 50.25, 49.75, 0, id="half-the-spread"),
        pytest.param({"impact": 0.1}, 51, 49, 0, id="impact"),  # 0.1 * sqrt(4 / 100)
    ],
)
def test_costs_of_four_shares_at_fifty(costs, buy_price, sell_price, fee):
    bars = panel(A={"close": [50] * 3, "volume": [100] * 3})
    history = trade(bars, [[0.04], [-0.04]], action=SHARES, costs=costs)
    assert history.price[:2, 0] == approx([buy_price, sell_price])
    assert history.fee[:2, 0] == approx([fee, fee])
    assert history.cash[2] == approx(1000 - 4 * (buy_price - sell_price) - 2 * fee)


def test_a_decision_fills_at_the_next_open_or_on_close_only_data_the_next_close():
    bars = panel(A={"open": [9, 11], "close": [10, 12]}, B=[10, 12])
    history = trade(bars, [[0.1, 0.1]])
    assert history.price[0].tolist() == [11, 12]
    assert history.equity.tolist() == [1000, 1010]


def test_a_rotation_sells_first_and_shrinks_the_buy_to_the_proceeds():
    bars = panel(
        A={"open": [10] * 3, "close": [10] * 3}, B={"open": [20, 20, 20.4], "close": [20] * 3}
    )
    history = trade(bars, [[1, 0], [0, 1]], costs={"commission": 0.001, "slippage": 0.01})
    held = 1000 / (10.1 * 1.001)
    assert history.filled[1] == approx([-held, held * 9.9 * 0.999 / (20.4 * 1.01 * 1.001)])
    assert history.outcome[1].tolist() == [Outcome.FILLED, Outcome.SHORT_OF_CASH]
    assert history.cash[2] == approx(0, abs=1e-9)


def test_buys_shrink_in_proportion_with_minimum_fees_counted():
    bars = panel(A=[10, 10], B=[10, 10])
    history = trade(bars, [[0.75, 0.25]], costs={"min_commission": 20})
    assert history.filled[0] == approx([72, 24])  # 960 is left after two fees


def test_a_fee_never_exceeds_the_sale():
    history = trade(panel(A=[100, 100, 0.01]), [[1], [0]], costs={"min_commission": 5})
    assert history.cash[2] == approx(0, abs=1e-9)


def test_the_volume_limit_spreads_a_purchase_over_bars():
    bars = panel(A={"close": [10] * 5, "volume": [0, 300, 0, 600, 600]})
    history = trade(bars, [[0.8]], costs={"volume_limit": 0.1})
    assert history.filled[:4, 0] == approx([30, 0, 50, 0])
    assert history.outcome[0, 0] == Outcome.VOLUME_LIMIT


def test_an_order_below_the_minimum_after_rounding_is_skipped_with_its_reason():
    account = {"lot_size": 0.001, "min_notional": 5}
    history = trade(panel(A=[1010] * 3), [[0.00502]], account=account)
    assert history.orders[:, 0] == approx([0.004, 0, 0])  # 4.04, and no retry
    assert history.outcome[0, 0] == Outcome.BELOW_MIN_NOTIONAL
    assert not history.filled.any()


def test_lots_leave_no_round_off_behind():
    history = trade(panel(A=[100] * 4), [[0.01], [0.03], [0]], account={"lot_size": 0.1})
    assert history.filled[:3, 0] == approx([0.1, 0.2, -0.3])
    assert history.holdings[3, 0] == 0


def test_nothing_fills_in_a_gap_and_orders_do_not_pile_up():
    bars = panel(A=[10, *[NAN] * 30, 20, 25], B=[1] * 33)
    history = trade(bars, [[0.01, 0]] * 33, action=SHARES)
    assert history.outcome[0, 0] == Outcome.NO_BAR
    # One order from before the gap, and one from the first close after it.
    assert np.flatnonzero(history.filled[:, 0]).tolist() == [30, 31]
    assert history.filled[30:32, 0].tolist() == [1, 1]
    assert history.price[30:32, 0].tolist() == [20, 25]


def test_a_holding_that_ends_is_settled_at_its_last_close_after_the_wait():
    bars = panel(A=[10, 10, 8, *[NAN] * 5], B=[1] * 8)
    history = trade(bars, [[0.5, 0]], account={"settle_after_days": 3})
    assert history.holdings[:, 0].tolist() == [0, 50, 50, 50, 50, 50, 0, 0]
    assert (history.cash[-1], history.equity[-1]) == (900, 900)


@pytest.mark.parametrize(
    "columns",
    [
        pytest.param({"dividend": [0, 0, 1, 0]}, id="raw"),
        pytest.param({"adj_close": [9, 9, 9, 9]}, id="adjusted"),
    ],
)
def test_a_dividend_counts_once(columns):
    # 100 shares fall from 10 to 9 as they pay 1 each.
    bars = panel(A={"close": [10, 10, 9, 9]} | columns)
    history = trade(bars, [[1], [0], [-1], [0]], action=SHARES | {"max_shares": 100})
    assert history.equity == approx([1000] * 4)
    assert history.cash[1] == approx(0)


def test_share_actions_and_per_share_fees_use_traded_prices():
    bars = panel(A={"close": [100, 100], "adj_close": [25, 25]})
    history = trade(bars, [[0.02]], action=SHARES, costs={"per_share": 0.5})
    assert history.cash[1] == approx(1000 - 2 * 100 - 2 * 0.5)


def test_a_short_gains_from_a_fall_and_pays_to_borrow():
    settings = {"account": {"shorting": True}, "costs": {"borrow": 0.365}}
    history = trade(panel(A=[10, 10, 8, 8]), [[-0.5]], **settings)
    assert history.holdings[1, 0] == -50
    assert history.equity == approx([1000, 1000, 1100 - 0.5, 1100 - 0.5 - 0.4])
