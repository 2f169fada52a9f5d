"""What folds share is what each would have computed, and what they hand on is not lost."""

from dataclasses import replace

import numpy as np
import pytest

from barstep.engine.data.bars import read_bars
from barstep.engine.features.compute import checked_features, raw_values
from barstep.engine.features.families import expanded
from barstep.engine.features.turbulence import measure_turbulence
from barstep.engine.settings import Risk
from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.replay import replay
from barstep.engine.simulation.setup import Setup
from barstep.engine.validation import store
from barstep.engine.validation.fold_data import FoldData
from barstep.engine.validation.store import FoldMeasures, Store
from barstep.engine.validation.walk import FoldPolicy, walk
from support import rough_market

REQUESTS = [
    {"name": "return", "window": 5},
    {"name": "volatility", "window": 10, "cross": "rank"},
    {"name": "rsi"},
    {"name": "market_return"},
]
RISK = Risk(turbulence_window=20)


@pytest.fixture(scope="module")
def bars():
    bars = read_bars(rough_market(700))
    members = np.ones(bars.present.shape, bool)
    members[400:500, 0] = False
    return replace(bars, members=members)


@pytest.fixture(scope="module")
def features(bars):
    return tuple(checked_features(REQUESTS, bars))


@pytest.mark.parametrize(
    "stop, symbols",
    [
        pytest.param(600, "ABCD", id="all"),
        pytest.param(100, "ABD", id="before-a-listing"),
        pytest.param(600, "ABC", id="without-one-that-ended"),
        pytest.param(600, "AC", id="some"),
    ],
)
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_training_gets_the_values_of_its_own_bars(
    bars, features, tmp_path, stop, symbols, is_remote
):
    stored, own = Store.of(bars, tmp_path), bars.cut(range(stop)).select(symbols)
    measures = FoldMeasures(bars if is_remote else stored, stored.turbulence(RISK)[:stop])
    for found, fresh in zip(
        measures.raw_values(features, own), raw_values(features, own), strict=True
    ):
        np.testing.assert_array_equal(found, fresh)
    first = stop - 50
    np.testing.assert_allclose(
        measures.turbulence(own, RISK, first)[first:], measure_turbulence(own, RISK)[first:]
    )


@pytest.mark.parametrize("first", [302, 320, 500])
def test_so_do_the_broad_sets_after_a_member_has_ended(bars, tmp_path, first):
    """D's last bar is row 300."""
    sets = [
        {"name": "price_volume", "cross": "zscore"},
        {"name": "trend", "cross": "decorrelate"},
        {"name": "return", "interval": "1w", "cross": "rank"},
    ]
    for number, symbols in enumerate(["ABCD", "ABC"]):
        own = bars.cut(range(600)).select(symbols)
        features = checked_features(expanded(sets, own, first), own)
        (folder := tmp_path / str(number)).mkdir()
        found = FoldMeasures(Store.of(bars, folder), np.zeros(600)).raw_values(features, own, first)
        for shared, fresh in zip(found, raw_values(features, own, first), strict=True):
            np.testing.assert_array_equal(shared[first:], fresh[first:])


@pytest.mark.parametrize(
    "settings, happens",
    [
        pytest.param({"window": 4}, lambda h: h.filled.any(), id="window"),
        pytest.param(
            {"risk": {"stop_loss": 0.03, "trailing_stop": 0.05, "stop_cooldown": 9}},
            lambda h: (h.holdings[1:, 1] == 0).sum() > 30,
            id="stops",
        ),
        pytest.param(
            {
                "account": {"type": "margin", "maintenance_margin": 0.245, "cash_rate": 0.03},
                "risk": {"max_gross": 4},
                "action": {"concentration": 40},
                "exact_weights": True,
            },
            lambda h: (h.halt == 3).any(),
            id="margin-calls",
        ),
        pytest.param({"layout": "cross-section"}, lambda h: h.filled.any(), id="last-targets"),
    ],
)
def test_short_folds_trade_as_one_run_does(bars, features, tmp_path, settings, happens):
    setup = Setup(symbols=bars.symbols, calendar=bars.calendar, features=features[:2], **settings)

    def act(seen):
        if setup.layout == "cross-section":
            return 0.9 * seen[:, :1] + 0.02 * seen[:, 1:2] * (1 + seen[:, 4:5])
        return 2 + seen[:, 1:2] if setup.exact_weights else np.tanh(seen[:, 1:2] + seen[:, -1:])

    whole = replay(MarketData.prepare(setup, bars), range(240, 600), act)
    assert happens(whole)
    data, folds = FoldData(Store.of(bars, tmp_path)), []
    for first in range(240, 599, 3):
        market_data = data.market_data(setup, rows := range(first, min(first + 4, 600)))
        assert len(market_data.bars) == 240
        folds.append(FoldPolicy(act, market_data, range(240 - len(rows), 240)))
    np.testing.assert_allclose(walk(folds)["equity"], whole.equity, rtol=1e-9)


def test_each_feature_is_computed_once_for_all_folds(bars, features, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(store, "raw_values", lambda f, b: asked.extend(f) or raw_values(f, b))
    stored = Store.of(bars, tmp_path)
    for stop in (300, 400, 500):
        fitted = tuple(feature.changed(mean=stop / 1e4) for feature in features)
        list(FoldMeasures(stored, np.zeros(stop)).raw_values(fitted, bars.cut(range(stop))))
        setup = Setup(symbols=bars.symbols, calendar=bars.calendar, features=fitted)
        FoldData(stored).market_data(setup, range(stop, stop + 100))
    assert [feature.label for feature in asked] == [feature.label for feature in features]


def test_a_delay_is_of_the_features_and_not_of_what_can_be_traded(bars, features):
    setup = Setup(
        symbols=bars.symbols, calendar=bars.calendar, features=features, layout="cross-section"
    )
    fold = FoldPolicy(None, MarketData.prepare(setup, bars), range(700))
    now, late = fold.market_data.conditions, fold.delayed().market_data.conditions
    np.testing.assert_array_equal(late.features[..., :3], now.features[..., :3])
    np.testing.assert_array_equal(late.features[1:, :, 3:], now.features[:-1, :, 3:])
    np.testing.assert_array_equal(late.market_features[1:], now.market_features[:-1])
