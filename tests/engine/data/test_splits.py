"""Telling a split from a real move."""

import numpy as np
import pandas as pd
import pytest

from barstep.engine.data.bars import ReadOptions, read_bars
from barstep.engine.data.bars.jumps import find_jumps
from barstep.engine.data.checks import checked
from barstep.engine.errors import DataError
from support import MARKET_DATA, needs_market_data

PRICES = ["open", "close"]
ALL, CLOSES = [*PRICES, "volume"], ["close"]
ADJUST = ReadOptions(jumps="adjust")
DAY = 150


def stock(seed=0, volatility=0.012, count=200):
    """A random walk whose bars open at the last close, and trade a steady value."""
    returns = np.random.default_rng(seed).normal(0, volatility, count)
    close = 50 * np.cumprod(1 + returns)
    columns = {"open": close / (1 + returns), "close": close, "volume": 1e6 / close}
    return pd.DataFrame(columns, pd.bdate_range("2020-01-01", periods=count))


def limited(seed=0):
    """A stock that closes at its daily limit of 10% on one day in twelve."""
    frame = stock(seed)
    returns = frame["close"] / frame["open"] - 1
    returns.iloc[5::12] = np.resize([0.1, -0.1], len(returns[5::12]))
    close = 50 * np.cumprod(1 + returns)
    return frame.assign(open=close / (1 + returns), close=close, volume=1e6 / close)


def split(frame, ratio, start=DAY, stop=None):
    frame, days = frame.copy(), frame.index[start:stop]
    frame.loc[days, PRICES] /= ratio
    frame.loc[days, "volume"] *= ratio
    return frame


def faults(frame, columns=None):
    bars = read_bars({"A": frame[columns or list(frame)]})
    return [(jump.row, round(jump.ratio, 3)) for jump in find_jumps(bars) if jump.is_fault]


@pytest.mark.parametrize("columns", [CLOSES, ["close", "volume"], ALL])
@pytest.mark.parametrize("ratio", [2, 3, 7, 20, 0.1, 100, 0.001])
def test_a_split_in_a_calm_stock_is_found_with_its_ratio(ratio, columns):
    assert faults(split(stock(), ratio), columns) == [(DAY, ratio)]


@pytest.mark.parametrize("ratio", [1.3, 1.5, 1.6, 1.8, 2.2, 2.5])
def test_a_fall_beyond_a_daily_limit_is_a_bonus_issue(ratio):
    frame = split(limited(), ratio, DAY + 6)
    frame.iloc[DAY + 6, 2] *= 10  # Not even heavy trading can break the limit.
    assert faults(frame) == [(DAY + 6, ratio)]
    assert [row for row, _ in faults(frame, CLOSES)] == [DAY + 6]
    assert faults(split(stock(), ratio), CLOSES) == []


def test_a_markets_limit_holds_for_its_calm_stocks_but_not_for_one_that_has_passed_it():
    wild = split(stock(2), 1 / 1.15, 60)
    frames = {f"L{seed}": limited(seed) for seed in range(4)}
    frames |= {"CALM": split(stock(1), 1.8), "WILD": split(wild, 1.8)}
    bars = read_bars(frames)
    assert [bars.symbols[jump.column] for jump in find_jumps(bars) if jump.is_fault] == ["CALM"]


def test_a_stock_that_is_listed_anew_has_no_limit():
    frame = split(limited(), 1.76)
    frame.iloc[DAY - 40 : DAY] = [frame["close"].iloc[DAY - 41]] * 2 + [0]
    frame.iloc[DAY:, :2] *= frame["close"].iloc[DAY - 1] / frame["open"].iloc[DAY] / 1.76
    assert faults(frame) == []


def test_a_three_for_two_split_needs_an_open_and_quiet_trading():
    frame = split(stock(), 1.5)
    assert (faults(frame), faults(frame, CLOSES)) == ([(DAY, 1.5)], [])
    frame.iloc[DAY, 2] *= 3
    assert faults(frame) == []


def test_a_halving_during_the_day_is_real():
    frame = split(stock(), 2)
    frame.iloc[DAY, 0] *= 2
    assert faults(frame) == []


def test_a_halving_among_wild_closes_is_real():
    """As AES's on 2001-09-26, after moves of 3.2% a day."""
    for signs in np.random.default_rng(0).choice([-1, 1], (5, 200)):
        frame = stock().assign(close=50 * np.exp(np.cumsum(0.032 * signs)))
        assert faults(split(frame, 2), CLOSES) == []


def test_a_halving_that_wild_closes_follow_is_real():
    frame = split(stock(), 2)
    frame.iloc[DAY + 1 : DAY + 6, 1] *= [1.15, 1.05, 1.2, 1.1, 1.0]
    assert faults(frame, CLOSES) == []
    assert faults(frame[: DAY + 1], CLOSES) == [(DAY, 2)]


def test_a_halving_over_a_long_halt_is_real():
    frame = split(stock(count=500), 2, 450)
    frame.iloc[450:, :2] *= frame["close"].iloc[149] / frame["open"].iloc[450] / 2
    assert faults(frame.drop(frame.index[150:450])) == []


def test_an_adjusted_close_excuses_a_halving_only_if_nothing_else_speaks_for_a_split():
    frame = split(stock(), 2)
    frame["adj_close"] = frame["close"]
    assert faults(frame) == [(DAY, 2)]
    assert faults(frame, ["close", "adj_close"]) == []


@pytest.mark.parametrize("length", [1, 3, 40])
@pytest.mark.parametrize("with_adjusted_close", [False, True])
def test_pounds_among_pence_are_refused_or_repaired(length, with_adjusted_close):
    right = stock()
    frame = split(right, 100, DAY, DAY + length).assign(volume=right["volume"])
    if with_adjusted_close:
        frame["adj_close"] = frame["close"]
    assert faults(frame)
    np.testing.assert_allclose(read_bars({"A": frame}, ADJUST).frame("A")[PRICES], right[PRICES])


@pytest.mark.parametrize("columns", [CLOSES, ALL])
@pytest.mark.parametrize("seed", range(3))
def test_no_adjusted_price_depends_on_a_later_bar(seed, columns):
    rng = np.random.default_rng(seed)
    frames = {"A": stock(seed), "B": limited(seed), "C": stock(seed + 9, 0.025)}
    days = rng.choice(np.arange(20, 190), (3, 4), replace=False)
    for symbol, starts in zip(frames, days, strict=True):
        for start in starts:
            stop = rng.choice([start + 1, start + 3, 200])
            frames[symbol] = split(frames[symbol], rng.choice([1.5, 2, 3.5, 100]), start, stop)
    bars = read_bars({symbol: frame[columns] for symbol, frame in frames.items()})
    whole = read_bars(bars, ADJUST).columns["close"]
    assert (whole != bars.columns["close"]).any()
    for stop in (days.ravel() + 1).tolist():
        early = read_bars(bars.cut(range(stop)), ADJUST).columns["close"]
        np.testing.assert_array_equal(early, whole[:stop])


def test_only_a_jump_in_the_rows_and_symbols_that_are_used_refuses():
    bars, options = read_bars({"A": split(stock(), 2), "B": stock(1)}), ReadOptions()
    for first in (0, DAY - 3, DAY):
        with pytest.raises(DataError, match="probably a 2-for-1 split"):
            checked(bars, options, first, traded=["A"])
    assert checked(bars, options, DAY + 1) == []
    assert "probably a 2-for-1 split" in checked(bars, options, traded=["B"])[0]


def test_skfolios_adjusted_closes_hold_no_fault():
    from skfolio.datasets import load_sp500_dataset

    assert not any(jump.is_fault for jump in find_jumps(read_bars(load_sp500_dataset())))


@needs_market_data
@pytest.mark.parametrize("market", ["csi300", "sp500", "futures", "perpetuals"])
def test_real_markets_with_adjusted_prices_hold_no_fault(market):
    path = MARKET_DATA / "markets" / market / "bars.parquet"
    assert not any(jump.is_fault for jump in find_jumps(read_bars(path)))


@needs_market_data
def test_nine_in_ten_large_splits_in_the_csi_300s_raw_closes_are_found():
    path = MARKET_DATA / "markets" / "csi300" / "bars.parquet"
    is_split = read_bars(path).growth > 1.45
    raw = read_bars(pd.read_parquet(path, columns=["time", "symbol", "close"]))
    found = sum(is_split[jump.row, jump.column] for jump in find_jumps(raw) if jump.is_fault)
    assert found > 0.9 * is_split.sum()


@pytest.mark.parametrize("columns", [CLOSES, ALL])
def test_a_halving_after_a_long_halt_is_no_split(columns):
    frame = split(stock(volatility=0.003), 2)
    assert faults(frame, columns) == [(DAY, 2)]
    assert faults(frame.drop(frame.index[DAY - 40 : DAY]), columns) == []
