"""The client libraries still send every request through our session, and send it once."""

import tomllib
from importlib.metadata import version

import pytest
from alpaca.common.rest import RESTClient
from ccxt.base.exchange import BaseExchange
from packaging.requirements import Requirement
from packaging.version import Version

from barstep.brokers.network.access import Access
from barstep.brokers.network.errors import Unavailable
from barstep.brokers.venues import open_venue
from barstep.brokers.venues.contract import Request
from support import ROOT
from support.sessions import coin_market
from support.venues import AlpacaServer, BinanceServer

START = "2020-01-02 00:10"


@pytest.mark.parametrize("server", [AlpacaServer, BinanceServer])
@pytest.mark.parametrize(
    "fault, orders_placed", [("429", 0), ("5xx before", 0), ("5xx after", 1), ("reply lost", 1)]
)
def test_a_failed_order_is_not_sent_again(stage, server, fault, orders_placed):
    live = stage(server, coin_market(48), START)
    venue = open_venue(live.venue, Access(endpoint=live.server.url), live.clock)
    (bitcoin,) = venue.instruments(["BTC/USDT"]).values()
    live.server.inject(fault)
    with pytest.raises(Unavailable):
        venue.submit(bitcoin, Request("mine-1", 1.0, "market", None))
    assert sum(n for (method, _), n in live.server.requests.items() if method == "POST") == 1
    assert len(live.server.exchange.orders) == orders_placed


@pytest.mark.parametrize(
    "server, library, part",
    [
        (AlpacaServer, RESTClient, "_retry"),
        (AlpacaServer, RESTClient, "_session"),
        (BinanceServer, BaseExchange, "logger"),
    ],
)
def test_a_library_that_has_lost_a_part_is_refused(stage, monkeypatch, server, library, part):
    live = stage(server, coin_market(48), START)
    original = library.__init__

    def without_the_part(client, *args, **options):
        original(client, *args, **options)
        delattr(client, part)
        monkeypatch.delattr(library, part, raising=False)  # ccxt has a default on the class.

    monkeypatch.setattr(library, "__init__", without_the_part)
    with pytest.raises(ImportError, match=f"relies on '{part}'"):
        open_venue(live.venue, Access(endpoint=live.server.url), live.clock)
    assert not live.server.requests


@pytest.mark.parametrize(
    "name", ["alpaca-py", "backtrader", "ccxt", "numba", "onnx", "stable-baselines3"]
)
def test_only_the_tested_minor_version_is_allowed(name):
    lines = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (item.specifier for item in map(Requirement, lines) if item.name == name)
    tested = Version(version(name))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed
    assert f"{tested.major}.{tested.minor - 1}.999" not in allowed
