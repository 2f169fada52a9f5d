"""Stock bars from Yahoo, through yfinance. They need no key."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import requests
import yfinance
from yfinance.exceptions import YFPricesMissingError, YFRateLimitError, YFTzMissingError

from ...engine.calendars.calendar import DAY, interval_name
from ...engine.calendars.hours import Hours, NewYorkHours
from ...engine.data.bars.panel import FIELDS
from ...engine.data.bars.parsing.clean import BarRows
from ...engine.data.symbols import DOLLARS, canonical, is_foreign, pair
from ...engine.errors import VenueError, listed
from ..network.access import Access
from ..network.clock import Clock
from ..network.errors import Unavailable
from .contract import BarSpec, no_bars, symbol_bars

_INTERVALS = ("1m", "2m", "5m", "15m", "30m", "1h", "1d")
_DAYS_KEPT = {60: 7, 3600: 729}  # by the seconds in a bar
_USUAL_DAYS_KEPT = 59  # of other intraday bars


class YahooBars:
    needs_windows = False

    def __init__(self, spec: BarSpec, access: Access, clock: Clock) -> None:
        seconds = spec.seconds
        self._interval, self._dividends = interval_name(seconds), spec.dividends
        self._is_live = spec.is_live
        if self._interval not in _INTERVALS:
            offered = listed(_INTERVALS)
            raise VenueError(f"Yahoo has no {self._interval} bars. Train on one of: {offered}.")
        self.hours = NewYorkHours(seconds, by_the_clock=False) if spec.us_stocks else Hours(seconds)
        self.delay = 20 * 60.0 if seconds == DAY else 10.0  # The closing auction prints late.
        days_kept = _DAYS_KEPT.get(seconds, _USUAL_DAYS_KEPT)
        self.earliest = DAY if seconds == DAY else int(clock.now()) - days_kept * DAY
        self._session = _Redirected(access.endpoint) if access.endpoint else None
        yfinance.config.debug.hide_exceptions = False

    def sync_clock(self) -> None:
        """Yahoo does not report its time, so this machine's clock is used."""

    def bars(self, symbols: Sequence[str], first: int, last: int) -> list[BarRows]:
        return [self._bars_of(symbol, first) for symbol in symbols]

    def _bars_of(self, symbol: str, first: int) -> BarRows:
        ticker = yfinance.Ticker(_yahoo_code(symbol), session=self._session)
        try:
            # With no end: later splits are needed to undo them, and a past range is cached.
            table = ticker.history(start=first, interval=self._interval, auto_adjust=False)
        except YFPricesMissingError:
            return no_bars(symbol)
        except YFRateLimitError:
            raise Unavailable("Yahoo asks us to wait. Try again later.", retry_after=60) from None
        except Exception as error:  # Its errors, and its HTTP libraries', share no narrower base.
            if self._is_live and isinstance(error, YFTzMissingError):  # It knows no such symbol.
                return no_bars(symbol)
            raise Unavailable(
                f"Yahoo gave no bars for {symbol} ({type(error).__name__}). "
                "Check the symbol and the connection."
            ) from None
        index: Any = table.index
        times = index.tz_localize(None) if self._interval == "1d" else index.tz_convert(None)
        columns = {name: table[name.title()].to_numpy(float) for name in FIELDS}
        ratios = table["Stock Splits"].replace(0, 1).to_numpy(float)
        to_come = np.cumprod(ratios[::-1])[::-1] / ratios
        traded = {name: values * to_come for name, values in columns.items()}
        traded["volume"] = columns["volume"] / to_come
        traded["adj_close"] = table["Adj Close" if self._dividends else "Close"].to_numpy(float)
        return symbol_bars(symbol, times.as_unit("s").asi8, traded)


def _yahoo_code(symbol: str) -> str:
    """`BRK-B` for a class of shares, but `7203.T` for an exchange."""
    if coin := pair(symbol):
        return f"{coin[0]}-{'USD' if coin[1] in DOLLARS else coin[1]}"
    return symbol.upper() if is_foreign(symbol) else canonical(symbol).replace(".", "-")


class _Redirected(requests.Session):
    """yfinance's hosts are fixed, so a stand-in is reached by rewriting each address."""

    def __init__(self, endpoint: str) -> None:
        super().__init__()
        self.trust_env, self._endpoint = False, endpoint

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        local = urlsplit(url)._replace(scheme="http", netloc=urlsplit(self._endpoint).netloc)
        return super().request(
            method, local.geturl(), *args, **options | {"allow_redirects": False}
        )
