"""Cerebro's rounds in a session: events reach Backtrader late, but as they were at the time."""

import backtrader as bt
import pandas as pd

from barstep.workflows.sessions import paper_session, status
from support import FREE
from support.scripted import WARM_UP, Scripted, steady_market
from support.sessions import with_split


class Watching(Scripted):
    """Notes each order's status, and what has filled and is left, as it is notified."""

    def start(self):
        self.notified = []

    def notify_order(self, order):
        self.notified.append((order.getstatusname(), order.executed.size, order.executed.remsize))


def test_a_split_a_partial_fill_and_a_lapse_in_one_bar_are_notified_in_turn(tmp_path):
    frame = steady_market(stocks=True, AAA=[100]).assign(volume=60.0)
    frame = with_split(frame, "AAA", frame["time"][WARM_UP + 1], 2.0)
    cerebro, overrides = bt.Cerebro(stdstats=False), {"costs": FREE | {"volume_limit": 0.1}}
    cerebro.addstrategy(Watching, {0: lambda s: s.buy(size=5)}, frame["time"].tolist())
    with paper_session(cerebro, tmp_path / "session", replay=frame, overrides=overrides):
        strategy = cerebro.run()[0]
    # The split makes the 5 shares 10, of which a tenth of the volume of 60 fills.
    assert strategy.notified == [("Accepted", 0, 5), ("Partial", 6, 4), ("Canceled", 6, 4)]
    assert strategy.position.size == 6


def test_no_bar_is_lost_while_cerebro_holds_one_back_for_another_feed(tmp_path):
    frame = steady_market(ETHUSDT=[100])
    other = frame.set_index(frame["time"] - pd.Timedelta("30min")).drop(columns="time")
    cerebro = bt.Cerebro(stdstats=False)
    with paper_session(cerebro, tmp_path / "session", replay=frame):
        cerebro.adddata(bt.feeds.PandasData(dataname=other), name="other")
        cerebro.run()
    assert len(cerebro.datas[0]) == status(tmp_path / "session")["bars"] == len(frame)
