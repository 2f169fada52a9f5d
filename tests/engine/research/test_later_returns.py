from dataclasses import replace

import numpy as np
import pytest

from barstep.engine.research.later_returns import can_enter, later_returns
from support import NAN, market_data_of, panel

STEADY = [50.0] * 6


def bars_of(columns):
    return panel(A=columns, B=dict.fromkeys(columns, STEADY))


@pytest.mark.parametrize(
    ("columns", "horizon", "expected"),
    [
        pytest.param(
            {"open": [90, 100, 110, 99, 120, 60], "close": [95, 105, 100, 105, 110, 70]},
            2,
            [99 / 100, 120 / 110, 60 / 99, NAN, NAN, NAN],
            id="from-the-next-open",
        ),
        pytest.param(
            {"close": [90, 100, 110, 99, 120, 60]},
            1,
            [110 / 100, 99 / 110, 120 / 99, 60 / 120, NAN, NAN],
            id="closes-only",
        ),
        pytest.param(
            {"close": [90, 100, 100, 100, 70, 77], "volume": [1, 1, 0, 0, 1, 1]},
            1,
            [70 / 100, NAN, NAN, 77 / 70, NAN, NAN],
            id="sold-after-a-suspension",
        ),
        pytest.param(
            {"open": [90, 100, 80, NAN, NAN, NAN], "close": [90, 100, 60, NAN, NAN, NAN]},
            2,
            [60 / 100, 60 / 80, NAN, NAN, NAN, NAN],
            id="delisted",
        ),
    ],
)
def test_returns_by_hand(columns, horizon, expected):
    quotes = market_data_of(bars_of(columns)).quotes
    np.testing.assert_allclose(1 + later_returns(quotes, horizon)[:, 0], expected)


def test_a_futures_account_pays_funding_on_the_bars_that_it_holds():
    bars = panel(A={"close": [100.0] * 5, "funding_rate": [0.001, 0.002, 0.004, 0.008, 0.016]})
    quotes = market_data_of(bars, account={"type": "futures"}).quotes
    np.testing.assert_allclose(later_returns(quotes, 2)[:, 0], [-0.006, -0.012, NAN, NAN, NAN])


@pytest.mark.parametrize(
    ("columns", "member", "warm_up", "expected"),
    [
        pytest.param({"close": STEADY}, "111111", 2, "001110", id="warm-up"),
        pytest.param({"close": STEADY}, "011100", 0, "011000", id="membership"),
        pytest.param({"close": [50, 50, NAN, 50, 50, 50]}, "111111", 0, "100110", id="gap"),
        pytest.param({"close": [50, 55, 55, 49.5, 50, 50]}, "111111", 0, "010110", id="limits"),
    ],
)
def test_only_what_could_be_traded_is_sampled(columns, member, warm_up, expected):
    bars = replace(bars_of(columns), members=np.array([[flag == "1", True] for flag in member]))
    quotes = market_data_of(bars, costs={"price_limit": 0.095}).quotes
    assert "".join(str(int(flag)) for flag in can_enter(bars, quotes, warm_up)[:, 0]) == expected
