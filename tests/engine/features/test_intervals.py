"""Features on a longer interval than the bars."""

import numpy as np
import pandas as pd
import pytest
import ta

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import DataError, FeatureError
from barstep.engine.features import Feature, register_feature, registry
from barstep.engine.features.checks.audit import check_unchanged
from barstep.engine.features.compute import checked_features, raw_values
from support import smooth_market


def bars_at(times):
    frame = smooth_market(len(times), "AB")
    return read_bars(frame.assign(time=np.tile(times.tz_convert("UTC"), 2)))


HOURS = pd.date_range("2024-02-05", "2024-04-20", freq="h", tz="America/New_York")
WEEK_HOUR = HOURS.day_of_week * 24 + HOURS.hour
DAILY = read_bars(smooth_market(300, "AB"))
MARKETS = {  # The clocks change in March.
    "coins": bars_at(HOURS),
    "stocks": bars_at(HOURS[(HOURS.day_of_week < 5) & (HOURS.hour >= 10) & (HOURS.hour < 16)]),
    "currencies": bars_at(HOURS[(WEEK_HOUR < 4 * 24 + 17) | (WEEK_HOUR >= 6 * 24 + 17)]),
    "daily": DAILY,
}


def computed(bars, **request):
    (feature,) = checked_features([request], bars)
    return feature, raw_values([feature], bars)[0]


def test_a_daily_indicator_on_hourly_bars_changes_when_the_day_ends():
    bars = MARKETS["coins"]
    feature, values = computed(bars, name="stoch", window=5, interval="1d")
    hourly = bars.frame("A")
    days = hourly.resample("1D").agg({"high": "max", "low": "min", "close": "last"})
    daily = ta.momentum.stoch(days.high, days.low, days.close, window=5)
    # The bar that starts at 23:00 ends the day.
    expected = daily.shift(23, freq="h").reindex(hourly.index, method="ffill")
    np.testing.assert_allclose(values[feature.warm_up :, 0], expected[feature.warm_up :])
    assert np.isnan(values[: feature.warm_up]).all()


def test_a_stock_markets_day_is_known_from_the_next_days_first_bar():
    bars = MARKETS["stocks"]
    feature, values = computed(bars, name="return", interval="1d")
    expected = bars.frame("A")["close"][5::6].pct_change().shift().repeat(6)
    assert feature.warm_up == 17  # two days, and five bars of a third
    np.testing.assert_allclose(values[17:, 0], expected[17:])


def test_sunday_evening_belongs_to_monday():
    bars = MARKETS["currencies"]
    volume = bars.frame("A")["volume"]
    values = pd.Series(computed(bars, name="volume", interval="1d")[1][:, 0], volume.index)
    assert values["2024-03-04 12:00"] == volume["2024-03-01"].sum()
    assert values["2024-03-05 12:00"] == volume["2024-03-03":"2024-03-04"].sum()


@pytest.mark.parametrize("interval, rule", [("1w", "W-FRI"), ("1mo", "ME")])
def test_weeks_and_months_of_daily_bars(interval, rule):
    feature, values = computed(DAILY, name="return", window=2, interval=interval)
    close = DAILY.frame("B")["close"]
    expected = close.resample(rule).last().pct_change(2).reindex(close.index, method="ffill")
    assert feature.warm_up == {"1w": 19, "1mo": 91}[interval]
    np.testing.assert_allclose(values[feature.warm_up :, 1], expected[feature.warm_up :])


@pytest.mark.parametrize(
    "market, interval",
    [
        *((market, "1d") for market in ("coins", "stocks", "currencies")),
        *(("coins", "4h"), ("stocks", "1w"), ("currencies", "1w")),
        *(("daily", "1w"), ("daily", "1mo")),
    ],
)
def test_the_warm_up_alone_gives_the_latest_value_and_later_bars_are_not_used(market, interval):
    bars = MARKETS[market]
    requests = [
        {"name": "value_traded", "window": 2, "interval": interval},
        {"name": "market_return", "interval": interval},
    ]
    features = checked_features(requests, bars)
    features = [Feature.model_validate_json(feature.model_dump_json()) for feature in features]
    whole, warm_up = raw_values(features, bars), features[0].warm_up
    for row in np.random.default_rng(0).integers(warm_up, len(bars), 25):
        recent = raw_values(features, bars.cut(range(row - warm_up, row + 1)), warm_up)
        for found, expected in zip(recent.at(-1), whole.at(row), strict=True):
            assert np.isfinite(expected).all()
            np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert np.isnan(raw_values(features, bars.cut(range(2)))[0]).all()


def test_a_users_function_is_audited_on_the_longer_bars(monkeypatch):
    monkeypatch.setattr(registry, "_DEFINITIONS", dict(registry._DEFINITIONS))
    register_feature("drift")(lambda bars: bars["close"].pct_change(3))
    feature, _ = computed(DAILY, name="drift", interval="1w")
    assert (feature.interval_warm_up, feature.label) == (3, "drift(interval=1w)")
    check_unchanged(feature, DAILY, DAILY.symbols)
    register_feature("drift")(lambda bars: bars["close"].pct_change(-1))
    with pytest.raises(FeatureError, match="uses later bars"):
        computed(DAILY, name="drift", interval="1w")


@pytest.mark.parametrize(
    "market, interval, message",
    [
        ("daily", "1h", "cannot be made from 1d bars"),
        ("coins", "90m", "cannot be made from 1h bars"),
        ("daily", "3d", "must be 1w, 1mo"),
        ("daily", 5, "must be 1w, 1mo"),
    ],
)
def test_a_bad_interval_is_explained(market, interval, message):
    with pytest.raises((FeatureError, DataError), match=message):
        computed(MARKETS[market], name="rsi", interval=interval)
