"""A session plans the orders that a backtest of the same bars does."""

import numpy as np
import pandas as pd
import pytest

from barstep.engine.data.bars import read_bars
from barstep.workflows import backtest
from barstep.workflows.sessions import paper, read_session
from support import MARKET_DATA, needs_market_data
from support.money import assert_same_equity
from support.sessions import assert_same_orders, busy_file, coin_market, with_split
from support.venues import AlpacaServer, BinanceServer, YahooServer, seconds

NO_SLIPPAGE = {"costs.slippage": 0}


def run_in_spells(stage, policy, end, spells=4):
    for until in np.linspace(stage.clock.true, seconds(end), spells + 1)[1:]:
        stage.run(policy, until, overrides=NO_SLIPPAGE)


def assert_parity(stage, policy, data, tolerance=1e-6):
    run = stage.backtest(policy, data, NO_SLIPPAGE)
    assert_same_orders(stage.folder, run, tolerance)
    equity = stage.table("SELECT equity FROM closes")["equity"]
    np.testing.assert_allclose(equity, run.equity["equity"], rtol=1e-8)
    if stage.venue != "simulated":
        stage.audit()


@pytest.mark.parametrize("spells", [["2022-04-19"], ["2021-01-05", "2021-02-20", "2022-04-19"]])
def test_a_replay_through_gaps_dividends_and_a_delisting(policy, prices, tmp_path, spells):
    changes = {"risk.turbulence": 0.95, "costs.volume_limit": 0.1}
    for end in spells:
        paper(policy, tmp_path / "session", replay=prices, end=end, overrides=changes)
    run, session = backtest(policy, prices, overrides=changes), read_session(tmp_path / "session")
    assert_same_orders(tmp_path / "session", run)
    assert_same_equity(session.equity, run.equity, fraction=1e-9)
    assert session.metrics["sharpe"] == pytest.approx(run.metrics["sharpe"])
    assert set(session.metrics["drift"].values()) == {0.0}


@pytest.mark.parametrize(
    "server, venue", [(BinanceServer, None), (AlpacaServer, None), (BinanceServer, "simulated")]
)
def test_coins(stage, coins, coin_policy, server, venue):
    live = stage(server, coins, "2020-01-10 00:10", venue, skew=-40 * 60)
    run_in_spells(live, coin_policy, "2020-01-12 00:20")
    assert_parity(live, coin_policy, coins)


@pytest.mark.parametrize("server", [AlpacaServer, YahooServer])
@pytest.mark.parametrize("ratio", [4, 0.1])
def test_stocks_through_a_split_a_holiday_and_a_half_day(
    stage, stocks, stock_policy, server, ratio
):
    bars = with_split(stocks, "BBB", "2020-11-24", ratio)
    live = stage(server, bars, "2020-11-16 12:00")
    run_in_spells(live, stock_policy, "2020-12-04 18:00")
    assert "BBB" in live.table("SELECT * FROM closes WHERE bar = 1606089600")["holdings"].item()
    assert_parity(live, stock_policy, bars)


def test_a_restart_after_700_bars_with_slow_averages(stage, tmp_path):
    bars = coin_market(1500, ["BTCUSDT", "ETHUSDT"])
    policy = busy_file(tmp_path / "slow.zip", bars, "2020-01-25", features=["macd", "rsi"])
    live = stage(BinanceServer, bars, "2020-01-28 00:10", "simulated")
    live.run(policy, "2020-02-26 04:20", overrides=NO_SLIPPAGE)
    live.run(None, "2020-02-28 00:20")
    assert_parity(live, policy, bars, tolerance=1e-3)


def long_frame(bars):
    stacked = {
        name: pd.DataFrame(values, bars.times, bars.symbols).stack()
        for name, values in bars.columns.items()
    }
    return pd.DataFrame(stacked).dropna().rename_axis(["time", "symbol"]).reset_index()


@pytest.fixture(scope="module")
def real_coins(tmp_path_factory):
    frame = long_frame(read_bars(MARKET_DATA / "crypto")).query("'2022' <= time < '2022-03'")
    out = tmp_path_factory.mktemp("real") / "coins.zip"
    return frame, busy_file(out, frame, "2022-02-10", features=["macd", "rsi", "market_return"])


@pytest.fixture(scope="module")
def real_stocks(tmp_path_factory):
    """The Dow without its dividends, which Alpaca does not pay, and with Apple's split."""
    files = sorted((MARKET_DATA / "dow30").glob("*.gz"))
    frame = pd.concat(
        pd.read_csv(path, parse_dates=["Date"]).assign(symbol=path.name.split(".")[0])
        for path in files
    )
    frame = frame.drop(columns="Adj Close").rename(columns=str.lower)
    frame = frame.rename(columns={"date": "time"}).query("'2017' <= time < '2021'")
    frame = with_split(frame.assign(split=1.0, volume=frame.volume * 1.0), "AAPL", "2020-08-31", 4)
    out = tmp_path_factory.mktemp("real") / "stocks.zip"
    return frame, busy_file(out, frame, "2020-06-30", features=["macd", "rsi", "market_return"])


@needs_market_data
@pytest.mark.parametrize("server", [BinanceServer, AlpacaServer])
def test_real_coins(stage, real_coins, server):
    frame, policy = real_coins
    live = stage(server, frame, "2022-02-20 00:10")
    run_in_spells(live, policy, "2022-02-24 00:20")
    assert_parity(live, policy, frame, tolerance=1e-4)


@needs_market_data
def test_real_stocks(stage, real_stocks):
    frame, policy = real_stocks
    live = stage(AlpacaServer, frame, "2020-08-20 12:00")
    run_in_spells(live, policy, "2020-09-11 18:00")
    assert_parity(live, policy, frame, tolerance=1e-4)


@needs_market_data
def test_a_replay_of_the_real_dow(real_stocks, tmp_path):
    policy, files = real_stocks[1], MARKET_DATA / "dow30"
    for end in ("2020-08-30", "2021-03-31", "2021-12-31"):
        paper(policy, tmp_path / "session", replay=files, end=end)
    assert_same_orders(tmp_path / "session", backtest(policy, files, end=end))
