"""A session follows its universe, and still trades as a backtest does."""

import shutil
from functools import partial

import backtrader as bt
import pandas as pd
import pytest

from barstep.brokers import SimulatedBroker
from barstep.engine.errors import DataError, SessionError
from barstep.strategies import PolicyStrategy
from barstep.workflows import backtest, train
from barstep.workflows.sessions import (
    check_paper,
    paper,
    paper_session,
    read_session,
    status,
    swap,
)
from support import smooth_market
from support.money import assert_same_equity
from support.sessions import assert_same_orders, busy_file, coin_market, stock_market, table, told
from support.venues import AlpacaServer, BinanceServer, YahooServer

NO_SLIPPAGE = {"costs.slippage": 0}
TRAINED, ENDS = "2020-08-31", ["2020-10-14", "2020-10-15", "2020-11-20", "2021-01-29"]
RANKS = [
    {"name": "return", "window": 3, "cross": "rank"},
    {"name": "rsi", "window": 3, "cross": "zscore"},
    "market_return",
]
# C leaves and comes back. E and F join after the training dates, and NONE has no prices.
SPELLS = ["A,,", "B,,2020-11-10", "C,,2020-10-14", "C,2020-12-01,", "D,,", "E,2020-10-15,"]
LATER = ["F,2020-12-15,", "NONE,,"]


def write_spells(path, rows):
    path.write_text("\n".join(["symbol,start,end", *rows]) + "\n")
    return str(path)


def fills(folder):
    """With the stamp of the bar in which each happened."""
    query = "SELECT (SELECT min(bar) FROM closes WHERE bar > fills.bar) AS bar, symbol, quantity"
    found = table(folder, f"{query} FROM fills")
    return found.assign(time=pd.to_datetime(found["bar"], unit="s"))


def held(folder):
    return [each["symbol"] for each in status(folder)["holdings"] if abs(each["weight"]) > 1e-4]


@pytest.fixture(scope="module")
def market():
    return smooth_market(290, tuple("ABCDEF")).assign(volume=1e6)


@pytest.fixture
def members(tmp_path):
    return write_spells(tmp_path / "members.csv", SPELLS + LATER)


@pytest.fixture
def ranker(market, members, tmp_path):
    universe = {"members": members}
    return busy_file(tmp_path / "ranker.zip", market, TRAINED, features=RANKS, universe=universe)


def assert_same_run(folder, run):
    session = read_session(folder)
    assert_same_orders(folder, run)
    assert_same_equity(session.equity, run.equity, fraction=1e-9)
    assert set(session.metrics["drift"].values()) == {0.0}
    assert session.timeline["benchmark"].tolist() == pytest.approx(
        run.timeline["benchmark"].tolist()
    )


def test_a_replay_across_restarts_and_changes_of_members(ranker, market, tmp_path):
    folder = tmp_path / "session"
    changes = {"account.type": "margin", "risk": {"max_gross": 2, "stop_loss": 0.04}}
    for end in ENDS:
        paper(ranker, folder, replay=market, end=end, overrides=changes)
    run = backtest(ranker, market, end=ENDS[-1], overrides=changes)
    assert_same_run(folder, run)
    assert run.metrics["stops"] > 0
    assert told(folder, "universe")[:2] == ["Joined the universe: E.", "Left the universe: C."]
    bought = fills(folder).query("quantity > 0").groupby("symbol")["time"]
    assert bought.min()["E"] > pd.Timestamp("2020-10-15")
    assert bought.max()["B"] <= pd.Timestamp("2020-11-10")
    assert not run.holdings["B"]["2020-11-12":].any()


def test_a_file_that_is_edited_while_the_session_is_stopped(ranker, market, tmp_path):
    folder, file = tmp_path / "session", tmp_path / "members.csv"
    write_spells(file, ["A,,", "B,,", "C,,", "D,,"])
    paper(ranker, folder, replay=market, end="2020-10-14")
    # This says nothing of C's past, and puts E in too early. Neither changes what has been.
    write_spells(file, ["a,,", "B,,2020-11-10", "C,2020-12-01,", "D,,", "E,,", *LATER])
    paper(None, folder, replay=market, end=ENDS[-1])
    assert "members.csv has changed" in told(folder, "universe")[0]
    write_spells(file, SPELLS + LATER)
    run = backtest(ranker, market, end=ENDS[-1])
    file.unlink()
    assert_same_run(folder, run)


def test_a_file_that_is_edited_during_a_replay(ranker, market, tmp_path):
    run, file = backtest(ranker, market, end=ENDS[-1]), tmp_path / "members.csv"
    write_spells(file, [*SPELLS[:3], *SPELLS[4:]])

    def on_event(event):
        if event.text == "Left the universe: B.":
            write_spells(file, SPELLS + LATER)

    paper(ranker, tmp_path / "session", replay=market, end=ENDS[-1], on_event=on_event)
    assert_same_run(tmp_path / "session", run)


@pytest.mark.parametrize(
    "rows, cause",
    [
        (None, "No such file"),
        ([], "lists no symbols"),
        (["A,,"], "may have been cut short"),
        ([*SPELLS, "A,2020-12-01,"], "overlaps"),
        ([*SPELLS, "F,2021-01-01,2020-01-01"], "before it starts"),
        ([f"{name},,2020-11-02" for name in "ABCDE"], "members.csv has no spell then"),
    ],
)
def test_a_broken_edit_changes_nothing(ranker, market, tmp_path, rows, cause):
    folder, file = tmp_path / "session", tmp_path / "members.csv"
    run = backtest(ranker, market, end="2020-11-20", engine="replay")
    paper(ranker, folder, replay=market, end="2020-10-01")
    file.unlink() if rows is None else write_spells(file, rows)
    paper(None, folder, replay=market, end="2020-11-20")
    assert_same_orders(folder, run)
    (warning,) = told(folder, "warning")
    assert "keeps the universe that it had" in warning
    assert cause in warning


def test_a_universe_that_is_set_for_the_session(market, members, tmp_path):
    plain = busy_file(
        tmp_path / "plain.zip", market, TRAINED, features=RANKS, learner={"window": 2}
    )
    folder, moved = tmp_path / "session", shutil.copy(members, tmp_path / "moved.csv")
    paper(plain, folder, replay=market, end=ENDS[0], overrides={"universe.members": "members.csv"})
    with pytest.raises(DataError, match="No such file"):
        paper(None, folder, replay=market, overrides={"universe.members": "typo.csv"})
    paper(None, folder, replay=market, end=ENDS[-1], overrides={"universe.members": moved})
    changes = {"universe.members": members}
    assert_same_run(folder, backtest(plain, market, end=ENDS[-1], overrides=changes))


def test_a_swap_to_a_policy_with_another_universe(ranker, market, tmp_path):
    universe = {"members": write_spells(tmp_path / "other.csv", ["B,,", "E,,", "F,,2020-12-31"])}
    other = busy_file(tmp_path / "other.zip", market, TRAINED, 1, features=RANKS, universe=universe)
    folder = tmp_path / "session"
    paper(ranker, folder, replay=market, end="2020-10-01")
    swap(folder, other, shadow=True, replay=market)
    shadow = paper(None, folder, replay=market, end="2020-11-19")["shadow"]["challenger"]
    alone = backtest(other, market, start="2020-10-02", end="2020-11-19", engine="replay")
    assert shadow["total_return"] == pytest.approx(alone.metrics["total_return"])
    swap(folder, promote=True, replay=market)
    paper(None, folder, replay=market, end=ENDS[-1])
    assert_same_run(folder, backtest(ranker, market, end=ENDS[-1], swaps={"2020-11-20": other}))
    assert set(held(folder)) <= {"B", "E"}


def test_a_cross_section_policy_with_groups_and_a_weekly_feature(market, members, tmp_path):
    (sectors := tmp_path / "sectors.csv").write_text(
        "symbol,sector\nA,x\nB,x\nC,x\nD,y\nE,y\nF,y\n"
    )
    experiment = {
        "data": market,
        "train": {"end": TRAINED},
        "universe": {"members": members, "groups": sectors},
        "features": [
            {"name": "return", "window": 3, "cross": "rank", "group": "sector"},
            {"name": "return", "window": 2, "interval": "1w"},
        ],
        "learner": {"algorithm": "direct", "steps": 640, "options": {"evidence": 0}},
        "risk": {"turbulence_window": 20},
    }
    train(experiment, policy := tmp_path / "direct.zip")
    for end in ENDS:
        paper(policy, tmp_path / "all", replay=market, end=end, symbols=list("ABCDEF"))
        paper(policy, tmp_path / "members", replay=market, end=end)
    assert_same_run(tmp_path / "all", run := backtest(policy, market, end=ENDS[-1]))
    # With fewer symbols, the network's float32 sums round differently.
    assert_same_orders(tmp_path / "members", run, 1e-5)


LIVE_SPELLS = ["AAA,,", "BBB,,2020-11-18", "CCC,,", "OLD,,2020-03-31", "GONE,,"]


@pytest.fixture(scope="module")
def wide():
    return stock_market(symbols=("AAA", "BBB", "CCC", "DDD", "EEE", "OLD"))


@pytest.fixture
def live_policy(wide, tmp_path):
    universe = {"members": write_spells(tmp_path / "members.csv", LIVE_SPELLS)}
    options = {"features": RANKS, "universe": universe, "learner": {"window": 2}, "bias": 0.6}
    return busy_file(tmp_path / "live.zip", wide, TRAINED, **options)


@pytest.mark.parametrize("server", [AlpacaServer, YahooServer])
def test_a_live_session_takes_on_members_and_closes_leavers(
    stage, wide, live_policy, tmp_path, server
):
    """EEE is in the file from the start. DDD is added while it runs, after a broken edit."""
    file, spells = tmp_path / "members.csv", [*LIVE_SPELLS, "EEE,2020-12-01,"]
    write_spells(file, spells)
    live, asked = stage(server, wide, "2020-11-12 12:00"), []
    live.server.after = lambda request: (
        request.is_for_bars and asked.append((live.clock.true, request.path + request.raw_query))
    )
    live.clock.at("2020-11-16 02:00", lambda: write_spells(file, [*spells, "DDD,soon,"]))
    live.clock.at("2020-11-17 02:00", lambda: write_spells(file, [*spells, "DDD,2020-11-17,"]))
    live.run(live_policy, "2020-12-04 18:00", overrides=NO_SLIPPAGE)

    assert_same_orders(live.folder, live.backtest(live_policy, wide, NO_SLIPPAGE), 1e-6)
    assert held(live.folder) == ["AAA", "CCC", "DDD", "EEE"]
    of_leaver = fills(live.folder).query("symbol == 'BBB'")
    assert of_leaver["time"].iloc[-1] == pd.Timestamp("2020-11-20")
    warnings = " ".join(live.told("warning"))
    assert "keeps the universe" in warnings
    assert "GONE" in warnings
    assert not any("OLD" in request for _, request in asked)
    last_day = pd.Timestamp("2020-12-03").timestamp()
    assert not any("BBB" in request for time, request in asked if time > last_day)
    assert read_session(live.folder).metrics["drift"]["total"] == pytest.approx(0, abs=0.01)
    if server is AlpacaServer:
        live.audit()


def test_a_buy_from_the_last_day_of_a_spell_is_not_sent(stage, wide, live_policy, tmp_path):
    live = stage(AlpacaServer, wide, "2020-11-19 03:00")
    assert all(finding.ok for finding in check_paper(live_policy, **live.options()))
    live.run(live_policy, "2020-11-19 18:00")
    orders = live.table("SELECT symbol, outcome FROM orders").set_index("symbol")["outcome"]
    assert orders["BBB"] == "outside universe"
    assert {order.symbol for order in live.server.exchange.orders} == {"AAA", "CCC"}


def test_spells_that_run_out_halt_a_session_and_sell_nothing(stage, wide, live_policy, tmp_path):
    write_spells(tmp_path / "members.csv", ["AAA,,2020-11-17", "CCC,,2020-11-17"])
    live = stage(AlpacaServer, wide, "2020-11-16 12:00")
    with pytest.raises(DataError, match=r"empty on 2020-11-18.*members.csv has no spell"):
        live.run(live_policy, "2020-11-20 18:00")
    assert held(live.folder) == ["AAA", "CCC"]
    write_spells(tmp_path / "members.csv", ["AAA,,", "CCC,,"])
    live.run(None, "2020-11-20 18:00")
    assert (status(live.folder)["halted"], held(live.folder)) == (None, ["AAA", "CCC"])


def test_an_edit_that_leaves_only_unknown_names_sells_nothing(stage, wide, live_policy, tmp_path):
    live = stage(YahooServer, wide, "2020-11-12 12:00")
    ended = [f"{name},,2020-11-13" for name in ("AAA", "BBB", "CCC")]
    edit = partial(write_spells, tmp_path / "members.csv", [*ended, "AAAA,2020-11-14,"])
    live.clock.at("2020-11-14 12:00", edit)
    live.run(live_policy, "2020-11-18 12:00")
    assert held(live.folder) == ["AAA", "BBB", "CCC"]
    assert "The universe is empty on 2020-11-16" in live.told("warning")[1]


def test_a_member_with_no_group_is_refused_at_the_swap(stage, wide, live_policy, tmp_path):
    (sectors := tmp_path / "sectors.csv").write_text("symbol,sector\nAAA,x\nBBB,x\nCCC,y\nOLD,y\n")
    universe = {"members": tmp_path / "members.csv", "groups": sectors}
    features = [{"name": "return", "window": 3, "cross": "rank", "group": "sector"}]
    grouped = busy_file(
        tmp_path / "grouped.zip", wide, TRAINED, features=features, universe=universe
    )
    write_spells(tmp_path / "members.csv", [*LIVE_SPELLS, "DDD,2020-11-18,"])
    live = stage(AlpacaServer, wide, "2020-11-16 12:00")
    live.run(live_policy, "2020-11-16 18:00")
    with pytest.raises(SessionError, match=r"sectors.csv gives no sector for DDD"):
        swap(live.folder, grouped, clock=live.clock)


def test_the_most_traded_coins_live(stage, tmp_path):
    coins = coin_market(300, ["ADAUSDT", "BTCUSDT", "ETHUSDT", "LTCUSDT"])
    coins["volume"] = coins["volume"] * 1e6 / coins["close"]
    universe = {"top": 2, "window": 5, "every": "4h"}
    policy = busy_file(tmp_path / "top.zip", coins, "2020-01-08", features=RANKS, universe=universe)
    live = stage(BinanceServer, coins, "2020-01-10 00:10")
    for until in ("2020-01-10 11:30", "2020-01-11 00:20"):
        live.run(policy, until, overrides=NO_SLIPPAGE)
    assert_same_orders(live.folder, live.backtest(policy, coins, NO_SLIPPAGE), 1e-6)
    assert len(live.told("universe")) > 2
    assert "outside universe" in set(live.table("SELECT outcome FROM orders")["outcome"])
    live.audit()


def test_a_leaver_that_leaves_dust_is_not_polled(stage, tmp_path):
    coins = coin_market(400, ["ADAUSDT", "BTCUSDT", "ETHUSDT"])
    spells = ["ada/usdt,,2020-01-10", "BTC/USDT,,", "ETHUSDT,2020-01-11,", "NEW/USDT,,"]
    universe = {"members": write_spells(tmp_path / "members.csv", spells)}
    policy = busy_file(tmp_path / "coins.zip", coins, "2020-01-08", bias=0.6, universe=universe)
    live, asked = stage(BinanceServer, coins, "2020-01-10 21:10"), set()
    live.run(policy, "2020-01-11 01:20")
    live.clock.true = "2020-01-12 22:10"
    live.clock.at("2020-01-13 00:30", asked.clear)
    live.server.after = lambda request: request.is_for_bars and asked.add(request.query["symbol"])
    live.run(None, "2020-01-13 02:20")
    assert asked == {"BTCUSDT", "ETHUSDT"}
    assert "ADAUSDT" in {holding["symbol"] for holding in status(live.folder)["holdings"]}
    assert held(live.folder) == ["BTCUSDT", "ETHUSDT"]
    live.audit()


@pytest.mark.parametrize("preload", [True, False])
def test_a_policy_keeps_to_its_universe_on_stock_feeds(ranker, market, preload):
    """Without preloading, its features are computed anew on each bar."""
    recent = market.query("'2020-07-01' <= time <= '2020-10-20'")
    cerebro = bt.Cerebro(stdstats=False, preload=preload, runonce=False)
    for symbol, rows in recent.groupby("symbol"):
        cerebro.adddata(bt.feeds.PandasData(dataname=rows.set_index("time")), name=symbol)
    cerebro.setbroker(SimulatedBroker())
    cerebro.addstrategy(PolicyStrategy, policy=ranker)
    (strategy,) = cerebro.run()
    assert [name for name in "ABCDEF" if strategy.getpositionbyname(name).size] == list("ABDE")


class BuyEverything(bt.Strategy):
    """It ignores the universe, and never sells."""

    def __init__(self):
        self.members = {}

    def next(self):
        self.members[self.datetime.date(0).isoformat()] = [
            feed._name for feed in self.datas if self.broker.is_member(feed)
        ]
        for feed in self.datas:
            self.buy(feed, size=1)


def test_an_own_strategy_keeps_within_the_universe(market, members, tmp_path):
    options = {"replay": market, "start": "2020-10-09", "overrides": {"universe.members": members}}
    for end in ("2020-10-15", "2020-10-20"):
        cerebro = bt.Cerebro(stdstats=False)
        cerebro.addstrategy(BuyEverything)
        with paper_session(cerebro, tmp_path / "session", end=end, warm_up=8, **options):
            (strategy,) = cerebro.run()
    assert strategy.members["2020-10-20"] == ["A", "B", "D", "E"]
    traded = fills(tmp_path / "session").groupby("symbol")["quantity"].apply(list)
    assert (traded["C"], traded["E"]) == ([1, 1, 1, -3], [1, 1, 1, 1])
    assert "F" not in traded
    assert read_session(tmp_path / "session").metrics["bars"] == 8


def test_an_own_strategy_sees_an_edit_while_it_runs(stage, wide, tmp_path):
    file = tmp_path / "members.csv"
    write_spells(file, ["AAA,,", "BBB,,"])
    live = stage(AlpacaServer, wide, "2020-11-16 12:00")
    edited = ["AAA,,", "BBB,,2020-11-17", "CCC,,"]
    live.clock.at("2020-11-18 12:00", lambda: write_spells(file, edited))
    options = {"interval": "1d", "overrides": {"universe.members": file}}
    live.run_own(BuyEverything, "2020-11-19 18:00", **options)
    assert fills(live.folder).query("symbol == 'BBB'")["quantity"].tolist() == [1, 1, -2]
    assert live.told("warning") == ["Start the session again to add feeds for CCC."]
    live.run_own(BuyEverything, "2020-11-20 18:00", **options)
    assert held(live.folder) == ["AAA", "CCC"]
    live.audit()
