"""The strategies know the brokers' feeds by their shape alone, so a renamed attribute must show."""

import backtrader as bt

from barstep.brokers import add_feeds
from barstep.strategies.feeds import AdjustedFeed, PanelFeed, StreamFeed
from barstep.workflows.sessions import paper_session
from support import smooth_market

FRAME = smooth_market(30, "A")


def protocols_of(feed):
    return {kind for kind in (AdjustedFeed, PanelFeed, StreamFeed) if isinstance(feed, kind)}


def test_a_backtests_feed_offers_its_panel():
    add_feeds(cerebro := bt.Cerebro(), FRAME)
    assert protocols_of(cerebro.datas[0]) == {AdjustedFeed, PanelFeed}


def test_a_sessions_feed_offers_its_stream(tmp_path):
    with paper_session(cerebro := bt.Cerebro(), tmp_path / "session", replay=FRAME):
        assert protocols_of(cerebro.datas[0]) == {AdjustedFeed, StreamFeed}


def test_backtraders_own_feed_offers_none():
    assert protocols_of(bt.feeds.PandasData(dataname=FRAME.set_index("time"))) == set()
