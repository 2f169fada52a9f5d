from contextlib import ExitStack

import pytest
import yfinance

from support.sessions import Stage, busy_file, coin_market, stock_market
from support.venues import KEY, SECRET, Market, SharedClock


@pytest.fixture(autouse=True)
def keys(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # away from any real .env
    monkeypatch.delenv("BARSTEP_ALERTS", raising=False)
    monkeypatch.setenv("BINANCE_API_KEY", KEY)
    monkeypatch.setenv("BINANCE_API_SECRET", SECRET)
    monkeypatch.setenv("APCA_API_KEY_ID", KEY)
    monkeypatch.setenv("APCA_API_SECRET_KEY", SECRET)


@pytest.fixture(scope="session", autouse=True)
def yahoo_cache(tmp_path_factory):
    yfinance.set_tz_cache_location(str(tmp_path_factory.mktemp("yahoo")))


@pytest.fixture(scope="session")
def coins():
    return coin_market()


@pytest.fixture(scope="session")
def stocks():
    return stock_market()


@pytest.fixture(scope="session")
def coin_policy(coins, tmp_path_factory):
    return busy_file(tmp_path_factory.mktemp("policy") / "first.zip", coins, "2020-01-08")


@pytest.fixture(scope="session")
def stock_policy(stocks, tmp_path_factory):
    return busy_file(tmp_path_factory.mktemp("policy") / "stocks.zip", stocks, "2020-08-31")


@pytest.fixture
def stage(tmp_path):
    """Starts a server whose clock reads `start`."""
    with ExitStack() as servers:

        def start_server(kind, frame, start, venue=None, skew=0.0, name="session", **options):
            market = Market(frame, stocks="USDT" not in frame["symbol"].iloc[0])
            clock = SharedClock(tmp_path / f"{name}.clock", start, skew)
            server = servers.enter_context(kind(market, clock, **options))
            return Stage(server, tmp_path / name, venue)

        yield start_server
