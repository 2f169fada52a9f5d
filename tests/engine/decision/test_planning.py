import numpy as np
import pytest
from pytest import approx

from barstep.engine.decision import Halt
from barstep.engine.errors import SettingsError
from support import NAN, market_data_of, panel, trade


def flat_prices(symbols, bars=3):
    return panel(**{f"S{number}": [10] * bars for number in range(symbols)})


@pytest.mark.parametrize(
    "settings, actions, orders",
    [
        # Four symbols at 10, and 1,000 in cash.
        ({"action": {"concentration": 2}}, [1, 0, -1, -1], [50, 25, 0, 0]),
        ({"action": {"concentration": 2}}, [1, 1, 0, 1], [200 / 7, 200 / 7, 100 / 7, 200 / 7]),
        ({"action": {"concentration": 2}}, [7, -7, -1, -1], [50, 0, 0, 0]),
        ({"action": {}, "risk": {"max_weight": 0.2}}, [1, -0.8, -1, -0.2], [20, 20 / 3, 0, 20]),
        ({"action": {}, "risk": {"max_gross": 0.4}}, [0, 0, 0, 0], [10] * 4),
        ({"action": {}, "account": {"cash_buffer": 0.2}}, [0, 0, 0, 0], [20] * 4),
        ({"action": {}, "account": {"shorting": True}}, [1, -1, 0, 0], [50, -50, 0, 0]),
        ({"action": {"type": "shares", "max_shares": 10}}, [1, 0.39, -1, 0], [10, 3, 0, 0]),
        ({"action": {"type": "cash", "max_cash": 200}}, [1, 0.25, -1, 0], [20, 5, 0, 0]),
        ({"action": {"type": "discrete"}}, [1, 0, 2, 1], [25, 0, 0, 25]),
        ({"action": {"type": "discrete", "max_cash": 70}, "layout": "flat"}, [7], [0, 0, 0, 7]),
        ({"action": {"type": "discrete"}, "layout": "flat"}, [0], [0, 0, 0, 0]),
    ],
)
def test_actions_become_orders(settings, actions, orders):
    assert trade(flat_prices(4), [actions], **settings).orders[0] == approx(orders)


def test_the_last_discrete_choice_sells_the_last_symbol():
    settings = {"action": {"type": "discrete", "max_cash": 70}, "layout": "flat"}
    assert market_data_of(flat_prices(2), **settings).setup.choices == 5
    assert trade(flat_prices(2), [[3], [4]], **settings).orders[1] == approx([0, -7])


def test_the_band_skips_small_changes_but_never_an_exit():
    targets = [[0.5, 0.4], [0.45, 0.25], [0.5, 0]]
    history = trade(flat_prices(2, 4), targets, exact_weights=True, action={"band": 0.2})
    assert history.orders[1:3].ravel() == approx([0, -15, 0, -25])


def test_an_action_a_rounding_error_above_the_least_is_an_exit():
    actions = [[-0.5], [np.nextafter(np.float32(-1), 0)]]
    history = trade(panel(A=[10, 1, 1]), actions, action={"band": 0.2})
    assert history.holdings[:, 0].tolist() == [0, 25, 0]


def test_the_band_does_not_let_cash_pile_up():
    # Each shortfall is inside the band of 50, but together they leave 100 idle.
    targets = [[0.4, 0.2, 0.2, 0.2], [0.3, 0.24, 0.235, 0.225]]
    history = trade(flat_prices(4), targets, exact_weights=True, action={"band": 0.2})
    assert history.orders[1] == approx([-10, 4, 3.5, 0])


def test_a_later_listing_does_not_change_the_full_weight_before_it():
    history = trade(panel(A=[10] * 3, B=[NAN, NAN, 10]), [[1, 1]], action={"concentration": 1})
    assert history.orders[0].tolist() == [100, 0]


def test_a_holding_that_grows_past_the_largest_weight_is_cut_back():
    history = trade(panel(A=[10, 10, 20, 20]), [[0.5]], risk={"max_weight": 0.5})
    assert history.holdings[3, 0] * 20 == approx(750)


def test_gross_exposure_is_cut_back_when_a_short_goes_wrong():
    history = trade(panel(A=[10, 10, 12, 12]), [[-1]], account={"shorting": True})
    assert history.holdings[3, 0] * 12 == approx(-800)


def test_a_cash_account_cannot_be_levered():
    with pytest.raises(SettingsError, match="cash account"):
        market_data_of(flat_prices(1), risk={"max_gross": 1.5})


def test_turbulence_sells_above_its_level_and_waits_for_reentry():
    bars = panel(A={"close": [10] * 7, "vix": [10, 29.99, 30.01, 25, 20.01, 20, 10]})
    risk = {"turbulence": 0.9, "reentry": 0.5, "turbulence_series": "vix"}
    history = trade(bars, [[1]], risk=risk, turbulence_levels=[(0.5, 20), (0.9, 30)])
    assert (history.halt == Halt.TURBULENCE).tolist() == [0, 0, 1, 1, 1, 0, 0]
    assert history.orders[:, 0].tolist() == [100, 0, -100, 0, 0, 100, 0]


def test_a_drawdown_halt_is_for_good():
    history = trade(panel(A=[10, 10, 12, 9.7, 9.5, 15, 15]), [[1]] * 7, risk={"max_drawdown": 0.2})
    assert history.holdings[:, 0].tolist() == [0, 100, 100, 100, 100, 0, 0]
    assert history.halt[-1] == Halt.DRAWDOWN


def test_a_ruined_account_stops_with_finite_numbers():
    history = trade(panel(A=[10, 10, 50, 60, 60]), [[-1]] * 5, account={"shorting": True})
    assert history.halt[2] == Halt.DRAWDOWN
    assert np.isfinite(history.equity).all()
    assert (history.orders[2:] >= 0).all()
