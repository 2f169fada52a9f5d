from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import FeatureError
from barstep.engine.features.compute import checked_features, raw_values
from support import NAN, panel, rough_market

MINE = {"name": "column", "column": "mine", "trusted": True, "cross": "decorrelate"}


def decorrelated(bars, request=MINE, first=0):
    return raw_values(checked_features([request], bars), bars, first)[0]


def walks(count, bars=260):
    random = np.random.default_rng(0)
    steps = random.normal(0, 0.01, (count, bars)) + random.normal(0, 0.01, bars)
    return np.exp(steps.cumsum(axis=1))


@pytest.mark.parametrize(
    "signals, expected",
    [
        # Three copies of one market: the shrunk matrix has 1 on its diagonal, and 0.2 elsewhere.
        pytest.param([1, 1, 1], [1 / 1.4] * 3, id="what-they-share-counts-less"),
        pytest.param([1, -1, 0], [1 / 0.8, -1 / 0.8, 0], id="where-they-differ-counts-more"),
        pytest.param([1, -1, NAN], [1 / 0.8, -1 / 0.8, NAN], id="a-missing-value-has-no-view"),
    ],
)
def test_copies_of_one_market(signals, expected):
    (close,) = walks(1)
    columns = ({"close": close, "mine": np.r_[0.0, [signal] * 259]} for signal in signals)
    values = decorrelated(panel(**dict(zip("ABC", columns, strict=True))))
    assert np.isnan(values[:252]).all()
    assert values[252] == approx(expected, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize("count", [5, 260], ids=["few-symbols", "more-symbols-than-returns"])
def test_it_is_the_inverse_of_the_shrunk_correlations(count):
    closes, signals = walks(count), np.random.default_rng(1).normal(size=count)
    bars = panel(**{f"S{at:03}": {"close": closes[at], "mine": signals[at]} for at in range(count)})
    moves = np.log(closes[:, -250:] / closes[:, -253:-3])
    moves /= np.linalg.norm(moves, axis=1, keepdims=True)
    expected = np.linalg.inv(0.2 * moves @ moves.T + 0.8 * np.eye(count)) @ signals
    assert decorrelated(bars)[-1] == approx(expected, abs=1e-5)


def test_a_bar_needs_only_the_members_and_their_warm_up():
    bars, request = read_bars(rough_market(450)), {"name": "scaled_return", "window": 21}
    request["cross"] = "decorrelate"
    assert checked_features([request], bars)[0].warm_up == 252
    whole = decorrelated(bars, request)
    # C is listed at row 120, and D ends at row 300.
    assert np.isfinite(whole[[290, 320, 400]]).tolist() == [
        [True, True, False, True],
        [True, True, False, False],
        [True, True, True, False],
    ]
    np.testing.assert_array_equal(decorrelated(bars, request, first=400)[400:], whole[400:])
    np.testing.assert_array_equal(decorrelated(bars.cut(range(90, 401)), request)[-1], whole[400])
    members = np.tile([True, False, True, True], (len(bars), 1))
    without = decorrelated(replace(bars, members=members), request)[:, [0, 2, 3]]
    np.testing.assert_array_equal(without, decorrelated(bars.only("ACD"), request))


def test_it_takes_no_group():
    with pytest.raises(FeatureError, match="cross: rank or cross: zscore"):
        decorrelated(read_bars(rough_market()), MINE | {"group": "sector"})
