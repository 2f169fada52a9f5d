"""Stand-ins for the venues on loopback, written from their specifications.

They share no code with barstep, and keep their books in decimals.
"""

from .alpaca import AlpacaServer
from .binance import BinanceServer
from .clock import SharedClock, TimeIsUp, seconds
from .market import Market
from .server import KEY, SECRET
from .yahoo import YahooServer

__all__ = [
    "KEY",
    "SECRET",
    "AlpacaServer",
    "BinanceServer",
    "Market",
    "SharedClock",
    "TimeIsUp",
    "YahooServer",
    "seconds",
]
