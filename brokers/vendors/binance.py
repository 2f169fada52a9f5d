"""Bars from Binance. They need no key."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...engine.calendars.calendar import interval_name
from ...engine.calendars.hours import Hours
from ...engine.data.bars.panel import FIELDS
from ...engine.data.bars.parsing.clean import BarRows
from ...engine.errors import VenueError, listed
from ..network.access import Access
from ..network.binance_client import BAD_SYMBOL, binance_client, binance_code, server_time
from ..network.clock import Clock
from ..network.errors import Refused
from .contract import BarSpec, no_bars, stamp_of, symbol_bars

_PAGE = 1000
_AT_ONCE = 8


class BinanceBars:
    delay = 2.0
    earliest, needs_windows = stamp_of("2017-07"), True

    def __init__(self, spec: BarSpec, access: Access, clock: Clock) -> None:
        self._client, self._clock = binance_client(access, clock), clock
        self.hours, self._interval = Hours(spec.seconds), interval_name(spec.seconds)
        self._is_live = spec.is_live
        if self._interval not in self._client.timeframes:
            offered = listed(self._client.timeframes, 13)
            raise VenueError(f"Binance has no {self._interval} bars. Train on one of: {offered}.")

    def sync_clock(self) -> None:
        self._clock.sync(lambda: server_time(self._client))

    def bars(self, symbols: Sequence[str], first: int, last: int) -> list[BarRows]:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return list(pool.map(lambda symbol: self._bars_of(symbol, first, last), symbols))

    def _bars_of(self, symbol: str, first: int, last: int) -> BarRows:
        query = {"symbol": binance_code(symbol), "interval": self._interval, "limit": _PAGE}
        rows, start, end = [], first * 1000, last * 1000
        while start <= end:
            try:
                page = self._client.public_get_klines(query | {"startTime": start, "endTime": end})
            except Refused as error:
                if self._is_live and error.code == BAD_SYMBOL:
                    return no_bars(symbol)
                raise VenueError(f"There are no bars for {symbol}. {error}") from None
            rows += [row[:6] for row in page]
            if len(page) < _PAGE:
                break
            start = int(page[-1][0]) + 1
        times, *values = np.array(rows, dtype=float).reshape(-1, 6).T
        return symbol_bars(symbol, times // 1000, dict(zip(FIELDS, values, strict=True)))
