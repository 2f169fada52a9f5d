"""Each source's vendor, and how its history is best asked for."""

import math
from typing import NamedTuple

from ...engine.calendars.calendar import DAY, interval_name
from ...engine.calendars.dates import span
from ...engine.data.symbols import is_foreign, pair
from ...engine.errors import SettingsError, VenueError, suggest
from ..network.access import Access
from ..network.clock import Clock
from ..venues import open_vendor
from ..venues.contract import Vendor

SOURCES = ("binance", "alpaca", "yahoo", "tiingo")
_WINDOW = 9000  # bars. Tiingo cuts a reply short near 10,000.
_YAHOO_DAYS = {60: 7, 3600: 729}  # Other intraday bars reach 59 days back.


class Source(NamedTuple):
    """earliest: the stamp before which it has nothing. window: seconds to ask for at once."""

    vendor: Vendor
    earliest: int
    window: float


class Sources:
    """One service. Symbols that keep the same hours share a client, and so its rate limit."""

    def __init__(self, name: str, seconds: int, access: Access, clock: Clock) -> None:
        if name not in SOURCES:
            raise SettingsError(f"Unknown source '{name}'. {suggest(name, [*SOURCES, 'edgar'])}")
        if seconds > DAY:
            raise VenueError(
                f"Bars are fetched a day long at most, not {interval_name(seconds)}. "
                "Fetch 1d, and set read.interval."
            )
        self.name, self.seconds, self.access, self.clock = name, seconds, access, clock
        self._opened: dict[bool, Source] = {}

    def of(self, symbol: str) -> Source:
        is_us_stock = not pair(symbol) and not is_foreign(symbol)
        if is_us_stock not in self._opened:
            self._opened[is_us_stock] = self._open(symbol, is_us_stock)
        return self._opened[is_us_stock]

    def _open(self, symbol: str, is_us_stock: bool) -> Source:
        seconds, access, clock = self.seconds, self.access, self.clock
        # Stocks trade for a fifth of the week, or half of it with extended hours.
        window = _WINDOW * seconds * (2 if is_us_stock else 1)
        if self.name == "yahoo":
            from .yahoo import YahooBars

            reach = int(clock.now()) - _YAHOO_DAYS.get(seconds, 59) * DAY
            vendor = YahooBars(seconds, True, access, in_new_york=is_us_stock)
            return Source(vendor, DAY if seconds == DAY else reach, math.inf)
        if self.name == "tiingo":
            from .tiingo import TiingoBars

            vendor = TiingoBars(seconds, access, clock)
            return Source(vendor, *((DAY, math.inf) if seconds == DAY else (_stamp(2016), window)))
        # Unlike a live feed, history is consolidated even on Alpaca's free plan.
        access = access.changed(feed=access.feed or "sip")
        vendor = open_vendor(self.name, [symbol], seconds, True, access, clock)
        return Source(vendor, _stamp("2017-07" if self.name == "binance" else 2016), window)


def _stamp(date: str | int) -> int:
    return int(span(date)[0].timestamp())
