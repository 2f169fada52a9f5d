"""Features across the universe: ranks, z-scores, and users' functions of the whole panel."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import DataError, FeatureError
from barstep.engine.features import register_feature, registry
from barstep.engine.features.checks.audit import check_unchanged
from barstep.engine.features.checks.coverage import checked_coverage
from barstep.engine.features.checks.probe import probe_bars
from barstep.engine.features.compute import checked_features, raw_values
from barstep.engine.features.families import expanded
from barstep.engine.simulation.fitting import fit
from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.setup import Setup
from support import NAN, panel, smooth_market

SYMBOLS, COUNT = "ABCDEFGHI", 160
FRAME = smooth_market(COUNT, SYMBOLS)
FRAME = FRAME[~((FRAME.symbol == "B") & FRAME.groupby("symbol").cumcount().between(100, 110))]
MEMBERS = (np.arange(COUNT)[:, None] + 23 * np.arange(9)) // 40 % 4 != 0
MEMBERS[:, -1] = False  # I is never a member.
SECTORS = np.array(list("xyxyxyxzx"))


def with_members(frame, members=MEMBERS, sectors=SECTORS):
    return replace(read_bars(frame), members=members, groups={"sector": sectors})


BARS = with_members(FRAME)
SET = {"name": "price_volume", "windows": [5, 12], "long_window": 24}
EVERYTHING = [
    SET,
    SET | {"cross": "rank"},
    {"name": "return", "window": 3, "cross": "zscore", "group": "sector"},
    {"name": "column", "column": "mine", "cross": "rank", "group": "sector", "trusted": True},
    {"name": "stoch", "cross": "rank"},
    {"name": "return", "interval": "1w", "cross": "rank"},
    {"name": "beta", "window": 3, "interval": "1w"},
    {"name": "relative"},
    *({"name": f"market_{name}"} for name in ("return", "volatility", "breadth", "dispersion")),
]


def relative(bars, window=5):
    returns = bars["close"].pct_change(window, fill_method=None)
    return returns.sub(returns.where(bars.members).median(axis=1), axis=0)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_DEFINITIONS", dict(registry._DEFINITIONS))
    register_feature("relative", scope="panel")(relative)


def values_of(bars, *requests):
    return list(raw_values(checked_features(requests, bars), bars))


def fitted(bars, requests=EVERYTHING, **settings):
    draft = Setup(symbols=bars.symbols, calendar=bars.calendar, **settings)
    return fit(draft, requests, bars, 0, 0.0).market_data


def shown(market_data, rows=slice(None), columns=slice(None)):
    conditions = market_data.conditions
    return np.r_[
        conditions.features[rows, columns].ravel(), conditions.market_features[rows].ravel()
    ]


def test_ranks_and_z_scores_by_hand():
    bars = panel(A=[1, 3], B=[1, 1], C=[1, 3], D=[1, 9], E=[1, 100])
    bars = replace(bars, members=np.tile([True] * 4 + [False], (2, 1)))
    ranks, scores = values_of(bars, *({"name": "price", "cross": c} for c in ("rank", "zscore")))
    # Ranks 2.5, 1, 2.5 and 4 of four. The mean is 4, and the deviation 3.
    np.testing.assert_array_equal(ranks, [[0, 0, 0, 0, NAN], [0, -0.375, 0, 0.375, NAN]])
    np.testing.assert_allclose(scores, [[0, 0, 0, 0, NAN], [-1 / 3, -1, -1 / 3, 5 / 3, NAN]])


def test_a_member_with_no_bar_counts_for_five_bars():
    bars = panel(A=[1] * 9, B=[2] * 9, C=[3] + [NAN] * 7 + [3])
    (ranks,) = values_of(bars, {"name": "price", "cross": "rank"})
    np.testing.assert_allclose(ranks[:, 1], [0] * 6 + [0.25] * 2 + [0])
    np.testing.assert_allclose(ranks[:, 2], [1 / 3] * 6 + [NAN] * 2 + [1 / 3])


@pytest.mark.parametrize("group", [None, "sector"])
@pytest.mark.parametrize("name", ["return", "up_share", "midpoint_gap", "rsi"])
def test_cross_sections_equal_pandas(name, group):
    request = {"name": name} | ({"window": 2} if name == "rsi" else {})
    crossed = (request | {"cross": cross, "group": group} for cross in ("rank", "zscore"))
    raw, ranks, scores = values_of(BARS, request, *crossed)
    is_recent = np.arange(COUNT)[:, None] - BARS.latest_row <= 5
    table = pd.DataFrame(raw.astype(float)).where(is_recent).T
    groups = table.groupby(SECTORS if group else np.zeros(9))
    expected = (groups.rank() - 0.5) / groups.transform("count") - 0.5
    np.testing.assert_allclose(ranks, expected.T, atol=1e-7)
    std = groups.transform("std", ddof=0).replace(0, np.inf)
    np.testing.assert_allclose(scores, ((table - groups.transform("mean")) / std).T, atol=1e-6)
    assert np.isfinite(ranks).sum() > 400


def test_a_wide_market_is_ranked_and_scaled_like_a_narrow_one():
    random, shape = np.random.default_rng(0), (300, 150)  # several blocks, and wide vectors
    signal = np.where(random.random(shape) < 0.1, NAN, random.normal(size=shape).round(1))
    bars = probe_bars(shape[0], 86_400, tuple(f"S{at:03}" for at in range(shape[1])), [])
    bars = replace(
        bars, columns=bars.columns | {"mine": signal}, members=random.random(shape) < 0.8
    )
    request = {"name": "column", "column": "mine", "trusted": True, "cross": "rank"}
    table = pd.DataFrame(signal).where(bars.members)
    ranks = (table.rank(axis=1) - 0.5).div(table.count(axis=1), axis=0).to_numpy()
    expected = np.nan_to_num((ranks - np.nanmean(ranks)) / np.nanstd(ranks))
    for found in fitted(bars, [request] * 20).conditions.features.T[1:]:
        np.testing.assert_allclose(found.T, expected, atol=1e-6)


def test_nothing_that_is_shown_or_fitted_depends_on_a_non_member():
    without = with_members(FRAME[FRAME.symbol != "I"], MEMBERS[:, :-1], SECTORS[:-1])
    wide, narrow = fitted(BARS), fitted(without)
    scalers = [[(f.mean, f.scale) for f in data.setup.features] for data in (wide, narrow)]
    np.testing.assert_allclose(*scalers, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(shown(wide, columns=slice(8)), shown(narrow), atol=1e-6)
    assert not wide.conditions.features[~MEMBERS].any()


@pytest.mark.parametrize("stop", [61, 103, 140])
def test_later_bars_and_members_change_nothing_before_them(stop):
    market_data = MarketData.prepare(fitted(BARS).setup, BARS)
    later = np.arange(COUNT)[:, None] >= stop
    factors = np.where(later, np.random.default_rng(0).uniform(0.5, 2, MEMBERS.shape), 1)
    columns = {name: values * factors for name, values in BARS.columns.items()}
    for bars in (BARS.cut(range(stop)), replace(BARS, columns=columns, members=MEMBERS ^ later)):
        other = MarketData.prepare(market_data.setup, bars)
        np.testing.assert_array_equal(shown(other, slice(stop)), shown(market_data, slice(stop)))


def test_the_order_of_symbols_changes_nothing():
    names = dict(zip(SYMBOLS, SYMBOLS[::-1], strict=True))
    mirrored = with_members(FRAME.replace({"symbol": names}), MEMBERS[:, ::-1], SECTORS[::-1])
    backwards = shown(fitted(mirrored), columns=slice(None, None, -1))
    np.testing.assert_allclose(backwards, shown(fitted(BARS)), atol=1e-6)


@pytest.mark.parametrize("first", [101, 104, 150])  # B has no bars from row 100 to row 110.
def test_a_stored_setup_gives_the_same_from_a_later_first_row(first):
    whole = fitted(BARS, layout="cross-section")
    stored = Setup.model_validate_json(whole.setup.model_dump_json())
    assert stored == whole.setup
    part = MarketData.prepare(stored, BARS, first)
    np.testing.assert_array_equal(shown(part, slice(first, None)), shown(whole, slice(first, None)))
    assert not part.conditions.features[: first - 1].any()


def test_whole_panels_can_be_assembled_again():
    whole = fitted(BARS)
    panels = iter(raw_values(whole.setup.features, BARS))
    part = whole.with_features(whole.setup, panels, range(103, 150))
    np.testing.assert_array_equal(shown(part), shown(whole, slice(103, 150)))


def test_scalers_are_those_of_the_members_own_bars():
    market_data = fitted(BARS, [{"name": "return", "window": 3}])
    frames = (BARS.frame(symbol)["close"].pct_change(3) for symbol in SYMBOLS)
    returns = pd.concat(frames, axis=1, sort=True).to_numpy()[MEMBERS]
    (feature,) = market_data.setup.features
    assert (feature.mean, feature.scale) == pytest.approx((np.nanmean(returns), np.nanstd(returns)))
    assert feature.seen == pytest.approx((np.nanmin(returns), np.nanmax(returns)))


@pytest.mark.parametrize(
    "request_, message",
    [
        ({"name": "return", "cross": True}, "rank or zscore"),
        ({"name": "return", "group": "sector"}, "cross: rank"),
        ({"name": "market_return", "cross": "rank"}, "same for all symbols"),
        ({"name": "return", "cros": "rank"}, "Did you mean 'cross'"),
        ({"name": "return", "cross": "rank", "group": "sectr"}, "Did you mean 'sector'"),
    ],
)
def test_a_bad_cross_section_is_explained(request_, message):
    with pytest.raises((FeatureError, DataError), match=message):
        checked_features(expanded([request_], BARS, 0), BARS)


def test_only_members_need_a_features_column():
    bars = with_members(FRAME.assign(volume=FRAME.volume.where(FRAME.symbol != "I")))
    features = checked_features([{"name": "volume"}], bars)
    late = with_members(FRAME.assign(volume=FRAME.volume.where(FRAME.index < 8 * COUNT + 50)))
    assert checked_coverage(features, late, 0) == []
    assert "no values for I" in checked_coverage(features, replace(late, members=None), 0)[0]
    with pytest.raises(DataError, match="empty for I"):
        checked_features([{"name": "volume"}], replace(bars, members=None))


def test_a_member_without_a_group_is_named():
    bars = with_members(FRAME, sectors=np.array(["x", "y", "", *"yxyxz", ""]))
    with pytest.raises(DataError, match="no sector for C,"):
        values_of(bars, {"name": "return", "cross": "rank", "group": "sector"})


def test_a_panel_function_sees_members_and_groups_and_may_reorder_its_columns():
    @register_feature("within_sector", scope="panel")
    def within_sector(bars):
        returns = bars["close"].pct_change(2, fill_method=None).where(bars.members)
        bars["close"].iloc[:] = 1.0
        means = returns.T.groupby(bars.groups["sector"]).transform("mean").T
        return (returns - means).iloc[:, ::-1]

    (feature,) = checked_features([{"name": "within_sector"}], BARS)
    assert (feature.warm_up, feature.scope, feature.price_power) == (2, "symbol", 0)
    returns = (BARS.columns["close"][50] / BARS.columns["close"][48] - 1)[:8]
    peers = returns[MEMBERS[50, :8] & (SECTORS[:8] == "x")]
    assert raw_values([feature], BARS)[0][50, 0] == pytest.approx(returns[0] - peers.mean())


def returns_of(bars):
    return bars["close"].pct_change(fill_method=None)


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda bars: relative(bars).shift(-1), "uses later bars"),
        (lambda bars: returns_of(bars).where(bars.members.shift(-5, fill_value=True)), "later"),
        (lambda bars: returns_of(bars).cumsum(), "never converges"),
        (lambda bars: returns_of(bars).sub(returns_of(bars).iloc[:, 0], axis=0), "order"),
        (lambda bars: (returns_of(bars) > 0).rank(axis=1, method="first"), "order"),
        (lambda bars: returns_of(bars).rank(axis=1), "outside the universe"),
        (lambda bars: returns_of(bars) / bars["close"].shape[1], "outside the universe"),
        (lambda bars: returns_of(bars).mean(axis=1), "shaped like"),
    ],
)
def test_a_faulty_panel_function_is_refused(function, message):
    register_feature("faulty", scope="panel")(function)
    with pytest.raises(FeatureError, match=f"faulty .*{message}"):
        checked_features([{"name": "faulty"}], BARS)


def test_a_market_function_must_leave_out_non_members():
    register_feature("mean_volume", scope="market")(lambda b: b.columns["volume"].mean(axis=1))
    with pytest.raises(FeatureError, match="outside the universe"):
        checked_features([{"name": "mean_volume"}], BARS)


def test_a_panel_function_is_checked_again_when_it_changes_or_meets_a_universe():
    plain = read_bars(FRAME)
    register_feature("ranked", scope="panel")(lambda bars: returns_of(bars).rank(axis=1))
    (feature,) = checked_features([{"name": "ranked"}], plain)
    check_unchanged(feature, plain, plain.symbols)
    with pytest.raises(FeatureError, match="outside the universe"):
        check_unchanged(feature, BARS, plain.symbols)
    register_feature("ranked", scope="panel")(lambda bars: (-returns_of(bars)).rank(axis=1))
    with pytest.raises(FeatureError, match="different values"):
        check_unchanged(feature, plain, plain.symbols)


def test_a_rank_of_adjusted_prices_is_not_taken_for_scale_free():
    register_feature("dear", scope="panel")(lambda b: b["close"].where(b.members).rank(axis=1))
    assert checked_features([{"name": "dear"}], BARS)[0].price_power is None


@pytest.mark.parametrize(
    "values, expected",
    [
        pytest.param([-0.1, -9e-16, 0, 2e-16, 0.2], [1, 3, 3, 3, 5], id="round-off-is-zero"),
        pytest.param([-1e-15, 0, 1e-16, 1e-15, 1e-14], [1, 2, 3, 4, 5], id="all-are-small"),
        pytest.param([0, 1e-9, 1e-3, 1, 1e20], [1, 2, 3, 4, 5], id="an-outlier"),
    ],
)
def test_round_off_around_zero_breaks_no_tie(values, expected):
    columns = [{"close": [1.0] * 3, "mine": [value] * 3} for value in values]
    bars = panel(**dict(zip("ABCDE", columns, strict=True)))
    feature = registry.resolve({"name": "column", "column": "mine", "cross": "rank"})
    assert pd.Series(raw_values([feature], bars)[0][-1]).rank().tolist() == expected
