"""The clients on replies that the venues themselves have given or published."""

import json

import pytest

from barstep.brokers.network.access import Access
from barstep.brokers.venues import open_venue
from barstep.brokers.venues.contract import Instrument, Report, Request
from support import MARKET_DATA
from support.venues import SharedClock
from support.venues.server import Server

FIXTURES = MARKET_DATA.parent / "venue-fixtures"
pytestmark = pytest.mark.skipif(not FIXTURES.is_dir(), reason="no recorded replies")
BITCOIN = Instrument(
    "BTCUSDT", "BTC", "USDT", 1e-5, 5.0, 0.01, 1e-5, 128.52621715, stop_market=False
)


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


@pytest.fixture
def answering(tmp_path):
    """A client whose server gives these replies, by the end of the path."""
    replies, clock = {}, SharedClock(tmp_path / "clock", 0.0)
    with Server(None, clock) as server:
        server.route = lambda request: replies[request.path.rsplit("/", 1)[1]]
        yield (
            lambda venue, **given: (
                replies.update(given) or open_venue(venue, Access(endpoint=server.url), clock)
            )
        )


def test_binance_rules(answering):
    binance = answering("binance", exchangeInfo=recorded("binance/exchange-info-symbols"))
    assert binance.instruments(["BTC_USDT-1h"]) == {"BTC_USDT-1h": BITCOIN}


def test_a_binance_fill_with_its_fee_in_bnb(answering):
    reply = recorded("binance/recorded-orders")["market_buy_filled"]
    binance = answering("binance", order=reply, price={"price": "300"})
    report = binance.submit(BITCOIN, Request("mine", 0.0005, "market", None))
    fee = pytest.approx(0.02115)
    assert report == Report("5403233939", True, "filled", 5e-4, 29.470815, fee, 0, ("BNB", 7.05e-5))


def test_a_binance_market_order_that_expired_part_way(answering):
    (reply,) = recorded("binance/doc-examples")["market_order_expired_partly_filled"]
    litecoin = BITCOIN._replace(code="LTCBNB", base="LTC", quote="BNB")
    report = answering("binance", order=reply).submit(litecoin, Request("mine", 6, "market", None))
    assert report == Report("32", True, "expired", 4, 4, 0.002)


def test_every_alpaca_status_ends_an_order_or_not(answering):
    schemas = recorded("alpaca/trading-api.openapi")["components"]["schemas"]
    order, ended = {"id": "1", "side": "buy", "filled_qty": "0", "filled_avg_price": None}, set()
    for status in schemas["OrderStatus"]["enum"]:
        alpaca = answering("alpaca", **{"orders:by_client_order_id": order | {"status": status}})
        if alpaca.find(BITCOIN, "mine").final:
            ended.add(status)
    assert ended == {"filled", "canceled", "expired", "rejected", "replaced"}
