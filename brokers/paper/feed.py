"""A Backtrader feed over a session's stream."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ...engine.data.bars.panel import PRICES
from ..feeds import RowFeed

if TYPE_CHECKING:
    from .broker import PaperBroker

_NOISE = 1e-4  # in vendors' adjusted prices, which are rounded


class PaperFeed(RowFeed):
    """The latest bar is as traded. Earlier ones are adjusted again at each split or dividend.

    It notifies DELAYED before the warm-up and before bars that are too late to trade on, and
    LIVE before the others.
    """

    def __init__(self, broker: "PaperBroker", symbol: str) -> None:
        self._broker, self.stream = broker, broker.connection.stream
        self._column = self.stream.symbols.index(symbol)
        self.reinvests = broker.connection.desk.reinvests[self._column]
        self._prepare(symbol, self.stream.bars.seconds)

    def _each_row(self) -> Iterator[Any]:
        connection, column, unapplied = self._broker.connection, self._column, 1.0
        names = self.getlinealiases()
        while (turn := self._broker.turn(self)) is not False:
            close = connection.close
            if not turn or close is None or np.isnan(close.close[column]):
                yield None
                continue
            stale = self.stream.warming_up or connection.is_late
            self.put_notification(self.DELAYED if stale else self.LIVE)
            unapplied *= close.growth.item(column)
            if abs(unapplied - 1) > _NOISE:
                self._readjust(unapplied)
                unapplied = 1.0
            values = {name: getattr(close, name).item(column) for name in (*PRICES, "volume")}
            values |= {"datetime": self._broker.day_number, "openinterest": 0.0}
            yield [values.get(name, 1.0) for name in names]

    def _readjust(self, growth: float) -> None:
        for name, scale in (dict.fromkeys(PRICES, 1 / growth) | {"volume": growth}).items():
            history = getattr(self.lines, name).array
            for at in range(len(history)):
                history[at] *= scale
