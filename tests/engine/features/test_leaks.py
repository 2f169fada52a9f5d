"""A column that holds the future is refused, and an honest one is not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import FeatureError
from barstep.engine.features.checks.leaks import strongest_leaks
from barstep.engine.features.checks.sample import samples
from barstep.engine.features.compute import checked_features
from barstep.engine.features.registry import resolve
from barstep.engine.synthetic import SIGNALS, planted_market

BARS = read_bars(planted_market(6, 1200, edge=0))
CLOSE = pd.DataFrame(BARS.columns["close"])
NOISE = np.random.default_rng(1).normal(size=CLOSE.shape)
COLUMN = {"name": "column", "column": "x"}


def with_column(bars, values):
    values = np.where(bars.present, np.asarray(values, float), np.nan)
    return replace(bars, columns=bars.columns | {"x": values})


def check(values, bars=BARS, **parameters):
    checked_features([COLUMN | parameters], with_column(bars, values))


def ahead(bars, close=CLOSE):
    return close.shift(-bars) / close - 1


def centred(window):
    return CLOSE.rolling(window, center=True).mean()


def from_returns(returns, interval="D"):
    times = pd.date_range("2020-01-01", periods=len(returns), freq=interval)
    close = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), times).add_prefix("S")
    return read_bars(close.sort_index(axis=1))


LEAKS = {
    **{f"return-over-{bars}": ahead(bars) for bars in (1, 4, 7, 14, 60, 250)},
    "skipped-bars": ahead(5).shift(-40),
    "turned-over": -ahead(7),
    "monotone": np.exp(200 * ahead(4)),
    "sign": np.sign(ahead(10)),
    "rank": ahead(1).rank(axis=1),
    "rank-over-14": ahead(14).rank(axis=1),
    "best-symbol": ahead(1).rank(axis=1) == 6,
    "later-close": CLOSE.shift(-30),
    "centred-mean": centred(21),
    "long-centred-mean": centred(201),
    "ratio-to-centred-mean": CLOSE / centred(61) - 1,
    "gap-to-centred-mean": centred(41) - CLOSE,
    "this-months-return": np.log(CLOSE).diff().groupby(CLOSE.index // 21).transform("sum"),
    "as-much-noise": ahead(1) + 0.016 * NOISE,
    "as-much-noise-over-5": ahead(5) + 0.035 * NOISE,
    "under-past-returns": ahead(1) + 2 * (CLOSE / CLOSE.shift(4) - 1),
    "one-symbol": np.where(np.arange(6) == 4, ahead(3), NOISE),
    "one-year": np.where(CLOSE.index.to_numpy()[:, None] > 950, ahead(1), 0.016 * NOISE),
    "market-wide": 0 * CLOSE + ahead(1).mean(axis=1).to_numpy()[:, None],
}
HONEST = {
    "close": CLOSE,
    "mean": CLOSE.rolling(50).mean(),
    "gap-to-mean": CLOSE / CLOSE.rolling(20).mean() - 1,
    "momentum": CLOSE / CLOSE.shift(250) - 1,
    "last-return": CLOSE.pct_change(),
    "last-months-return": (CLOSE / CLOSE.shift(21))[::21].reindex(CLOSE.index).ffill(),
    "rare-event": NOISE > 2.8,
    "constant": 0 * CLOSE + 3,
    "time": 0 * CLOSE + CLOSE.index.to_numpy()[:, None],
    "infinite": np.where(NOISE > 1, np.inf, NOISE),
    "three-values": np.where(CLOSE.index.to_numpy()[:, None] < 3, NOISE, np.nan),
    "strong-signal": ahead(1) + 0.05 * NOISE,  # a correlation of 0.3
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_refused_unless_trusted(name):
    with pytest.raises(FeatureError, match=r"column\(x\) looks ahead"):
        check(LEAKS[name])
    check(LEAKS[name], trusted=True)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_column_passes(name):
    check(HONEST[name])


def test_the_message_says_how_far_ahead_and_where():
    with pytest.raises(FeatureError, match=r"with the return 9 bar\(s\) ahead in S002"):
        check(np.where(np.arange(6) == 2, ahead(1).shift(-8), NOISE))


def test_the_correlation_is_spearmans():
    bars, values = BARS.select(["S000"]), (ahead(1) + 0.02 * NOISE)[[0]]
    (leak,) = strongest_leaks([resolve(COLUMN)], with_column(bars, values))
    expected = values[0].corr(ahead(1)[0], method="spearman")
    assert (leak.first, leak.last, leak.correlation) == (1, 1, pytest.approx(expected, abs=0.01))


def test_a_leak_that_only_a_change_shows_is_refused():
    season = np.tile(np.random.default_rng(2).uniform(1, 100, (24, 6)), (50, 1))
    growth = (1 + ahead(1)).groupby(CLOSE.index % 24).cumprod()
    with pytest.raises(FeatureError, match="its change has"):
        check(season * growth, change=24)


def test_a_long_horizon_on_hourly_bars_is_refused():
    bars = from_returns(np.random.default_rng(0).normal(0, 0.005, (30_000, 2)), "h")
    with pytest.raises(FeatureError, match=r"2000 bar\(s\) ahead"):
        check(ahead(2000, pd.DataFrame(bars.columns["close"])), bars)


def test_a_horizon_counts_a_symbols_own_bars():
    frame = planted_market(3, 900, edge=0).sample(frac=0.7, random_state=0).sort_index()
    frame["x"] = frame.groupby("symbol")["close"].transform(lambda close: ahead(30, close))
    with pytest.raises(FeatureError, match=r"30 bar\(s\) ahead"):
        checked_features([COLUMN], read_bars(frame))


def test_the_next_open_is_refused():
    gaps = np.exp(0.003 * NOISE)
    bars = replace(BARS, columns=BARS.columns | {"open": BARS.columns["open"] * gaps})
    check(bars.columns["open"], bars)
    with pytest.raises(FeatureError, match="the opening gap 1 bar"):
        check(pd.DataFrame(bars.columns["open"]).shift(-1), bars)


@pytest.mark.parametrize("noise", [0.0, 0.0005, 0.002])
def test_the_side_of_a_bouncing_close_is_no_leak(noise):
    rng = np.random.default_rng(0)
    side = rng.choice([-1.0, 1.0], (4000, 2))
    returns = 0.001 * np.diff(side, axis=0, prepend=0) + rng.normal(0, noise, side.shape)
    bars = from_returns(returns, "min")
    check(returns, bars)
    check(side, bars)


@pytest.mark.parametrize("symbols, bars", [(1, 300), (1, 4000), (6, 900), (30, 3000)])
def test_the_strongest_planted_edge_passes(symbols, bars):
    market = read_bars(planted_market(symbols, bars, edge=0.005))
    checked_features([{"name": "column", "column": name} for name in SIGNALS[:2]], market)


def test_slow_columns_pass_on_short_samples():
    rng = np.random.default_rng(0)
    for count in rng.integers(20, 400, 40):
        bars = from_returns(0.01 * rng.standard_t(3, (count, 2)))
        check(bars.columns["close"], bars)
        check(rng.normal(size=(count, 2)).cumsum(axis=0), bars)


@pytest.mark.parametrize("shape", [(300, 900), (200_000, 2), (2000, 60)])
def test_a_sample_is_bounded_and_spread_over_symbols_and_dates(shape):
    bars = from_returns(np.zeros(shape), "min")
    taken = samples(bars, 100_000)
    assert all(sample.rows.size <= 100_000 for sample in taken)
    assert len(set(taken[-1].columns)) >= min(shape[1], 300)
    assert np.ptp(taken[-1].rows) > 0.9 * shape[0]
