"""Changing a session's policy, against a backtest with the same schedule."""

import signal
import zipfile

import numpy as np
import pandas as pd
import pytest

from barstep.engine.errors import BarstepError, SessionError
from barstep.workflows import backtest
from barstep.workflows.sessions import paper, read_session, status, stop, swap
from support.lives import ask_for_swap, start_life
from support.money import assert_same_equity
from support.sessions import assert_same_orders, busy_file, coin_market, table
from support.venues import AlpacaServer, BinanceServer

NO_SLIPPAGE = {"costs.slippage": 0}
START, SWAP, END = "2020-01-10 00:10", "2020-01-10 06:30", "2020-01-10 14:20"


@pytest.fixture(scope="module")
def market(coins):
    return pd.concat([coins, coin_market(symbols=["XRPUSDT"], seed=5)])


@pytest.fixture(scope="module")
def successor(market, tmp_path_factory):
    """Other features, and XRP in place of BTC, under other spellings."""
    bars = market[market["symbol"] != "BTC_USDT-1h"]
    bars = bars.assign(symbol=bars["symbol"].str.replace("_USDT-1h", "USDT"))
    out = tmp_path_factory.mktemp("policy") / "second.zip"
    return busy_file(out, bars, "2020-01-08", 1, features=[{"name": "return", "window": 60}])


@pytest.fixture
def replayed(market, coin_policy, tmp_path):
    market.to_parquet(tmp_path / "bars.parquet")
    folder, symbols = tmp_path / "session", coin_policy.setup.symbols
    paper(coin_policy, folder, replay="bars.parquet", end="2020-01-10", symbols=symbols)
    return folder


def assert_swapped_once(live, first, second, market):
    closes = live.table("SELECT bar, policy FROM closes")
    assert np.diff(closes["bar"]).tolist() == [3600] * 14
    assert (closes["policy"] != closes["policy"][0]).tolist() == [False] * 7 + [True] * 8
    unsigned = "SELECT * FROM orders JOIN closes USING (bar) WHERE orders.policy != closes.policy"
    assert live.table(unsigned).empty
    changes = NO_SLIPPAGE | {"symbols": first.setup.symbols}
    run = live.backtest(first, market, changes, swaps={"2020-01-10 06:00": second})
    assert_same_orders(live.folder, run, 1e-6)
    assert len(live.told("swap")) == 1
    live.audit()


@pytest.mark.parametrize("server", [BinanceServer, AlpacaServer])
def test_a_running_session_switches_between_two_bars(stage, market, coin_policy, successor, server):
    live, answers, threads = stage(server, market, START), [], []
    live.clock.at(SWAP, lambda: threads.append(ask_for_swap(live.folder, successor, answers)))
    live.run(coin_policy, END, overrides=NO_SLIPPAGE)
    threads[0].join()
    assert "takes over from first" in answers[0]
    assert_swapped_once(live, coin_policy, successor, market)
    weights = {holding["symbol"]: holding["weight"] for holding in status(live.folder)["holdings"]}
    assert weights.get("BTC_USDT-1h", 0) < 1e-4
    assert "BTC_USDT-1h" in live.table("SELECT * FROM closes")["holdings"][6]
    assert read_session(live.folder).metrics["drift"]["total"] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("halves", range(6))
def test_a_swap_killed_half_way_happens_once(stage, market, coin_policy, successor, halves):
    live = stage(BinanceServer, market, START)
    swaps = [(SWAP, successor.path)]
    process = start_life(live, coin_policy.path, END, swaps, halves, overrides=NO_SLIPPAGE)
    process.join()
    assert process.exitcode == -signal.SIGKILL
    live.run(coin_policy, END)
    assert_swapped_once(live, coin_policy, successor, market)


def test_unfit_policies_are_refused_and_the_old_one_carries_on(
    stage, coins, coin_policy, stock_policy, successor, tmp_path
):
    with zipfile.ZipFile(tmp_path / "empty.zip", "w"):
        pass
    own_column = busy_file(
        tmp_path / "own.zip", coins.assign(x=coins.close), "2020-01-08", features=[{"column": "x"}]
    )
    unfit = {"damaged": "empty.zip", "1d bars": stock_policy, "XRP": successor, "'x'": own_column}
    live, answers = stage(BinanceServer, coins, START), {cause: [] for cause in unfit}
    threads = []
    for hour, cause in enumerate(unfit, 1):
        arguments = live.folder, unfit[cause], answers[cause]
        live.clock.at(
            f"2020-01-10 0{hour}:30", lambda a=arguments: threads.append(ask_for_swap(*a))
        )
    live.run(coin_policy, END, overrides=NO_SLIPPAGE)
    for thread, (cause, found) in zip(threads, answers.items(), strict=True):
        thread.join()
        assert isinstance(found[0], BarstepError)
        assert cause in str(found[0])
    assert_same_orders(live.folder, live.backtest(coin_policy, coins, NO_SLIPPAGE), 1e-6)


def test_a_stopped_session_swaps_and_rolls_back_from_its_own_copies(
    replayed, market, coin_policy, successor, tmp_path
):
    with pytest.raises(SessionError, match="no earlier policy"):
        swap(replayed, rollback=True)
    (copy := tmp_path / "gone.zip").write_bytes(successor.path.read_bytes())
    swap(replayed, copy)
    copy.unlink()
    assert paper(None, replayed, end="2020-01-12")["policy"].startswith("gone")
    assert "first" in swap(replayed, rollback=True)
    paper(None, replayed, end="2020-01-14")
    run = backtest(
        coin_policy,
        market,
        end="2020-01-14",
        swaps={"2020-01-11": successor, "2020-01-13": coin_policy},
        overrides={"symbols": coin_policy.setup.symbols},
    )
    assert_same_orders(replayed, run)
    assert_same_equity(read_session(replayed).equity, run.equity, fraction=1e-9)


def test_a_shadow_trades_nothing_until_it_is_promoted(replayed, market, coin_policy, successor):
    swap(replayed, successor, shadow=True)
    paper(None, replayed, end="2020-01-11")
    contest = paper(None, replayed, end="2020-01-13")["shadow"]
    for role, policy, symbols in [
        ("champion", coin_policy, coin_policy.setup.symbols),
        ("challenger", successor, ["ETH_USDT-1h", "LTC_USDT-1h", "XRPUSDT"]),
    ]:
        alone = backtest(
            policy, market, start="2020-01-11", end="2020-01-13", overrides={"symbols": symbols}
        )
        assert contest[role]["total_return"] == pytest.approx(alone.metrics["total_return"])
    assert table(replayed, "SELECT DISTINCT policy FROM orders").size == 1

    swap(replayed, promote=True)
    after = paper(None, replayed, end="2020-01-14")
    assert (after["policy"][:6], after["shadow"]) == ("second", None)
    with pytest.raises(SessionError, match="no challenger"):
        swap(replayed, dismiss=True)


def test_a_drawdown_halt_outlives_a_restart_and_a_swap(market, coin_policy, successor, tmp_path):
    folder, limit = tmp_path / "session", {"risk.max_drawdown": 0.02}
    before = paper(coin_policy, folder, replay=market, end="2020-01-12", overrides=limit)
    swap(folder, successor, replay=market)
    after = paper(None, folder, replay=market)
    assert (after["risk"]["halt"], after["equity"]) == ("drawdown", before["equity"])
    assert after["bars"] > before["bars"]


def test_stop_sells_a_replay_at_its_last_closes(replayed):
    before = status(replayed)
    stop(replayed, sell=True)
    invested, run = before["equity"] - before["cash"], read_session(replayed)
    assert invested > 0
    assert run.equity["cash"].iloc[-1] == pytest.approx(before["cash"] + invested * 0.9995 * 0.999)
    assert paper(None, replayed, end="2020-01-11")["holdings"]
