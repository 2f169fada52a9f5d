"""The set `trend`, against its definitions written out for one bar at a time."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import DataError, FeatureError
from barstep.engine.features.compute import checked_features, raw_values
from barstep.engine.features.families import expanded
from support import NAN, panel, rough_market, smooth_market

CARRY = {"name": "scaled_column", "column": "carry"}


def computed(request, bars):
    features = checked_features(expanded([request], bars, 0), bars)
    return features, list(raw_values(features, bars))


def by_definition(name, window, close, carry):
    """The value on the last of one symbol's bars."""
    returns = np.diff(np.log(close))
    volatility = np.sqrt(np.mean(returns[-max(window, 63) :] ** 2))
    if name == "scaled_return":
        return np.log(close[-1] / close[-1 - window]) / volatility / np.sqrt(window)
    if name == "breakout":
        return np.interp(close[-1], [close[-window:].min(), close[-window:].max()], [-1, 1])
    if name == "scaled_column":
        ratio = np.nanmean(carry[-window:]) / volatility
        return np.sign(ratio) * np.sqrt(abs(ratio))

    def macd(prices):
        fast, slow = (prices.ewm(alpha=n / window, adjust=False).mean() for n in (9, 3))
        return (fast - slow).iloc[-1]

    # Each column is a price that rises by 1 on one bar of the window.
    impulses = macd(pd.DataFrame(np.tri(window + 1, window, -1)))
    return macd(pd.Series(np.log(close[-1 - window :]))) / np.linalg.norm(impulses) / volatility


def test_each_member_matches_its_definition_on_a_symbols_own_bars():
    frame = rough_market(420).rename(columns={"mine": "carry"})
    frame.loc[::7, "carry"] = NAN
    bars = read_bars(frame)
    features, values = computed({"name": "trend"}, bars)
    assert len(features) == 13
    for column, symbol in enumerate(bars.symbols):
        own, rows = bars.frame(symbol), np.flatnonzero(bars.present[:, column])
        close, carry = own["close"].to_numpy(), own["carry"].to_numpy()
        for feature, found in zip(features, values, strict=True):
            assert np.isnan(found[rows[: feature.warm_up], column]).all()
            for last in (feature.warm_up, len(own) - 1):
                window = feature.parameters["window"]
                expected = by_definition(feature.name, window, close[: last + 1], carry[: last + 1])
                assert found[rows[last], column] == approx(expected, rel=1e-5, abs=1e-6)


def test_the_set_needs_only_a_year_of_closes():
    bars = read_bars(smooth_market(300)[["time", "symbol", "close"]])
    features, _ = computed({"name": "trend"}, bars)
    assert len(features) == 12
    assert max(feature.warm_up for feature in features) == 252


@pytest.mark.parametrize("name", ["scaled_return", "scaled_macd"])
def test_on_a_random_walk_the_variance_is_one_whatever_the_volatility(name):
    steps = np.random.default_rng(0).normal(size=30_000)
    bars = panel(A=np.exp(np.cumsum(0.0002 * steps)), B=np.exp(np.cumsum(0.01 * steps)))
    values = computed({"name": name, "window": 21}, bars)[1][0][63:]
    assert values[:, 0] == approx(values[:, 1], abs=1e-4)
    assert values.std() == approx(1.0, abs=0.06)


def test_a_price_that_never_moves_has_no_trend():
    _, values = computed({"name": "trend"}, panel(A={"close": [5.0] * 260, "carry": 0.1}))
    assert [found[-1, 0] for found in values] == [0.0] * 13


def test_carry_may_be_missing_for_a_symbol_but_not_for_all():
    close = 100 * np.exp(0.01 * (np.arange(70) % 2))
    bars = panel(A={"close": close, "carry": -0.04}, B={"close": close, "carry": NAN})
    # -0.04 over a volatility of 0.01 is -4, whose signed root is -2.
    assert computed(CARRY, bars)[1][0][-1] == approx([-2.0, NAN], nan_ok=True)
    with pytest.raises(DataError, match="needs the column 'carry'"):
        computed(CARRY, panel(A=close))


def test_a_carry_that_holds_the_future_is_refused_unless_it_is_trusted():
    frame = smooth_market(600)
    frame["carry"] = frame.groupby("symbol")["close"].shift(-1) / frame["close"] - 1
    bars = read_bars(frame)
    for request in ({"name": "trend"}, CARRY | {"change": 5}):
        with pytest.raises(FeatureError, match=r"scaled_column.* looks ahead"):
            computed(request, bars)
    assert len(computed(CARRY | {"trusted": True}, bars)[0]) == 1
    assert len(computed({"name": "trend", "carry_window": 0}, bars)[0]) == 12
