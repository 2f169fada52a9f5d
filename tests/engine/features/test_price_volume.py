"""The price and volume features, against pandas and SciPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import FeatureError
from barstep.engine.features import register_feature, registry
from barstep.engine.features.checks.audit import check_unchanged
from barstep.engine.features.compute import checked_features, raw_values
from barstep.engine.features.families import expanded
from barstep.engine.features.panel import own_bars
from barstep.engine.features.windows.price_volume import WINDOW_FEATURES
from barstep.engine.features.windows.rolling import lagged
from support import ROOT, rough_market, smooth_market

PRICES = ["open", "high", "low", "close"]
SET = {"name": "price_volume", "windows": [4, 7, 20], "long_window": 48}


def in_ticks(frame):
    """Coarse prices, so that many are equal, and a suspension of A."""
    frame = frame.assign(**{name: (frame[name] * 2).round() / 2 for name in PRICES})
    suspended = (frame.symbol == "A") & frame.groupby("symbol").cumcount().between(90, 120)
    frame.loc[suspended, [*PRICES, "volume"]] = [50.0] * 4 + [0.0]
    return frame.drop(columns="adj_close")


FRAME = in_ticks(rough_market(330))
BARS = read_bars(FRAME)
MARKET = pd.DataFrame(BARS.columns["close"], BARS.times).pct_change(fill_method=None).mean(axis=1)


def features_of(bars, *requests):
    return checked_features(expanded(requests, bars, 0), bars)


def by_definition(bars, w):
    """Every feature for one symbol, with a window of `w`."""
    o, h, low, c, v = (bars[name] for name in [*PRICES, "volume"])
    r, top, bottom, span = c.pct_change(), np.maximum(o, c), np.minimum(o, c), h - low
    highest, lowest, market = h.rolling(w).max(), low.rolling(w).min(), MARKET[bars.index]
    steps = np.arange(w)

    def each(series, function):
        return series.rolling(w).apply(function, raw=True)

    def ratio(part, whole, of_nothing):
        return (part / whole).mask(whole == 0, of_nothing)

    def std(series):
        return each(series, lambda x: x.std(ddof=1))

    def total(series):
        return each(series, np.sum)

    def correlation(one, other):
        return one.rolling(w).corr(other).mask((std(one) == 0) | (std(other) == 0), 0.0)

    def slope(series):
        return each(series, lambda x: np.polyfit(steps, x, 1)[0])

    def beta():
        return r.rolling(w).cov(market) / market.rolling(w).var()

    def since(series, find):
        return each(series, lambda x: find(x[::-1])) / w

    return {
        "return": lambda: c.pct_change(w),
        "log_return": lambda: np.log(c).diff(w),
        "volatility": lambda: std(np.log(c).diff()),
        "average_gap": lambda: c / c.rolling(w).mean() - 1,
        "relative_volume": lambda: v / v.rolling(w).mean() - 1,
        "upper_shadow": lambda: h / top - 1,
        "lower_shadow": lambda: bottom / low - 1,
        "body_share": lambda: ratio(c - o, span, 0),
        "upper_shadow_share": lambda: ratio(h - top, span, 0),
        "lower_shadow_share": lambda: ratio(bottom - low, span, 0),
        "midpoint_gap": lambda: 2 * c / (h + low) - 1,
        "momentum": lambda: c.shift(w // 12) / c.shift(w) - 1,
        "overnight_return": lambda: total(np.log(o / c.shift())),
        "intraday_return": lambda: total(np.log(c / o)),
        "max_return": lambda: r.rolling(w).max(),
        "min_return": lambda: r.rolling(w).min(),
        "up_share": lambda: each(r, lambda x: (x > 0).mean()),
        "down_share": lambda: each(r, lambda x: (x < 0).mean()),
        "gain_share": lambda: ratio(total(r.clip(lower=0)), total(r.abs()), 0.5),
        "skewness": lambda: each(r, lambda x: stats.skew(x) if x.std() else 0.0),
        "beta": beta,
        "idiosyncratic_volatility": lambda: np.sqrt(
            (std(r) ** 2 - (beta() * std(market)) ** 2).clip(lower=0)
        ),
        "price_deviation": lambda: std(c) / c,
        "trend_slope": lambda: slope(c) / c,
        "trend_fit": lambda: correlation(c, pd.Series(np.arange(len(c)), c.index)) ** 2,
        "trend_residual": lambda: (
            1 - each(c, lambda x: np.polyval(np.polyfit(steps, x, 1), w - 1)) / c
        ),
        "lower_quintile_gap": lambda: c / c.rolling(w).quantile(0.2) - 1,
        "upper_quintile_gap": lambda: c / c.rolling(w).quantile(0.8) - 1,
        "price_rank": lambda: (c.rolling(w).rank() - 1) / (w - 1),
        "drawdown": lambda: c / c.rolling(w).max() - 1,
        "high_gap": lambda: c / highest - 1,
        "low_gap": lambda: c / lowest - 1,
        "range_position": lambda: ratio(c - lowest, highest - lowest, 0.5),
        "bar_range": lambda: (h / low - 1).rolling(w).mean(),
        "since_high": lambda: since(h, np.argmax),
        "since_low": lambda: since(low, np.argmin),
        "high_after_low": lambda: since(low, np.argmin) - since(h, np.argmax),
        "volume_variation": lambda: std(v) / v.rolling(w).mean(),
        "volume_slope": lambda: slope(v) / v.rolling(w).mean(),
        "volume_gain_share": lambda: ratio(
            total(v.diff().clip(lower=0)), total(v.diff().abs()), 0.5
        ),
        "flow_variation": lambda: std(r.abs() * v) / (total(r.abs() * v) / w),
        "price_volume_correlation": lambda: correlation(c, np.sqrt(v)),
        "return_volume_correlation": lambda: correlation(r, ratio(v.diff(), v + v.shift(), 0)),
        "vwap_gap": lambda: c * total(v) / total(c * v) - 1,
        "value_traded": lambda: np.log(total(c * v) / w),
        "illiquidity": lambda: np.log(total(r.abs()) / total(c * v)),
    }


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", WINDOW_FEATURES)
def test_each_feature_is_its_definition_and_needs_just_its_warm_up(name):
    for symbol, window in (("A", 13), ("B", 6)):  # A is suspended, and B has gaps.
        given = {"window": window} if WINDOW_FEATURES[name].defaults else {}
        features = features_of(BARS, {"name": name, **given})
        column = BARS.symbols.index(symbol)
        values = raw_values(features, BARS)[0][BARS.present[:, column], column]
        expected = by_definition(BARS.frame(symbol), window)[name]().to_numpy()
        expected = np.where(np.isinf(expected), np.nan, expected)
        np.testing.assert_allclose(values, expected, rtol=2e-6, atol=1e-7)


def test_the_set_is_broad_and_repeats_nothing():
    bars = read_bars(smooth_market(400))
    features = features_of(bars, {"name": "price_volume"})
    assert len({feature.label for feature in features}) == len(features) == 173
    assert max(feature.warm_up for feature in features) == 252
    assert {feature.name for feature in features} == WINDOW_FEATURES.keys() - {"log_return"}
    compact = features_of(bars, {"name": "price_volume", "windows": [5, 20], "long_window": 0})
    assert max(feature.warm_up for feature in compact) == 20


def test_the_manual_defines_every_feature():
    manual = (ROOT / "docs" / "features.md").read_text()
    assert [name for name in WINDOW_FEATURES if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("dropped", [["volume"], ["open", "high", "low", "volume"]])
def test_the_set_keeps_what_the_data_supports(dropped):
    bars = read_bars(FRAME.drop(columns=dropped))
    features = features_of(bars, SET)
    assert {"return", "trend_fit", "beta"} <= {feature.name for feature in features}
    assert not set(dropped) & {name for feature in features for name in feature.columns}
    assert all(np.isfinite(values).any() for values in raw_values(features, bars))


def test_a_recent_window_gives_the_same_bits_in_chunks_of_any_size(monkeypatch):
    bars = read_bars(in_ticks(smooth_market(200).assign(adj_close=1.0)))
    features = features_of(bars, SET, SET | {"cross": "rank"}, SET | {"change": 2})
    whole = raw_values(features, bars)
    recent = raw_values(features, bars.cut(range(200 - 51, 200)), first=50).at(-1)
    np.testing.assert_array_equal(recent, whole.at(-1))
    monkeypatch.setattr(own_bars, "_CHUNK", 1)
    np.testing.assert_array_equal(list(raw_values(features, bars)), list(whole))


def test_later_dividends_change_no_value_and_break_no_tie():
    factors = FRAME.symbol.map({"A": 0.93, "B": 0.377, "C": 1.0, "D": 0.611})
    adjusted = read_bars(FRAME.assign(adj_close=FRAME.close * factors))
    features = features_of(BARS, SET)
    pairs = zip(features, raw_values(features, BARS), raw_values(features, adjusted), strict=True)
    for feature, before, after in pairs:
        np.testing.assert_allclose(after, before, rtol=1e-6, atol=1e-9, err_msg=feature.label)
        if feature.name.endswith(("gap", "share", "shadow", "position")):
            np.testing.assert_array_equal(after == 0, before == 0, err_msg=feature.label)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda bars, window=5: np.roll(bars.returns.values, -1), id="next-return"),
        pytest.param(lambda bars, window=5: lagged(bars.returns.values, 5), id="a-bar-too-many"),
        pytest.param(lambda bars, window=5: bars.close.values, id="adjusted-level"),
    ],
)
def test_the_audit_of_a_set_catches_a_faulty_member(function, monkeypatch):
    faulty = replace(WINDOW_FEATURES["max_return"], function=function)
    monkeypatch.setitem(registry._DEFINITIONS, "max_return", faulty)
    with pytest.raises(FeatureError, match=r"max_return.*Correct its definition"):
        features_of(BARS, {"name": "price_volume", "windows": [5]})


@pytest.mark.parametrize(
    "request_, message",
    [
        ({"windows": 20}, "list of whole numbers"),
        ({"windows": []}, "list of whole numbers"),
        ({"windows": [2, 5]}, "from 3"),
        ({"window": 5}, "Did you mean 'windows'"),
        ({"long_window": -1}, "whole number from 0"),
        ({"cross": "ranks"}, "rank or zscore"),
    ],
)
def test_a_bad_set_is_refused_before_the_data_is_read(request_, message):
    with pytest.raises(FeatureError, match=message):
        registry.check_requests([{"name": "price_volume", **request_}])


def test_a_users_function_keeps_a_name_that_barstep_now_has(monkeypatch):
    monkeypatch.setattr(registry, "_DEFINITIONS", dict(registry._DEFINITIONS))
    (built_in,) = features_of(BARS, {"name": "momentum"})
    register_feature("momentum")(lambda bars: bars["close"].diff(3))
    (own,) = features_of(BARS, {"name": "momentum"})
    assert own.warm_up == 3
    with pytest.raises(FeatureError, match="another name"):
        features_of(BARS, SET)
    with pytest.raises(FeatureError, match="another name"):
        check_unchanged(built_in, BARS, BARS.symbols)
    monkeypatch.undo()
    with pytest.raises(FeatureError, match="--plugin"):
        check_unchanged(own, BARS, BARS.symbols)
