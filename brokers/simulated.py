"""A Backtrader broker whose fills are those of the training environment."""

from typing import Any

import numpy as np

from ..engine.day_numbers import to_seconds
from ..engine.settings import Account, Costs
from .base import Broker
from .feeds import ArrayFeed
from .matching import Bar, Matcher
from .tickets import Ticket


class SimulatedBroker(Broker):
    """Fills orders in the next bar of their feed, sells first, at the given costs.

    What the volume limit or a gap holds back stays open until it fills or is cancelled. A buy cut
    to the cash there is ends as `Margin`.
    """

    def __init__(self, costs: Costs | None = None, account: Account | None = None) -> None:
        super().__init__()
        self.costs, self.account = costs or Costs(), account or Account()
        self._open_account([])

    def start(self) -> None:
        super().start()
        self._open_account(self.cerebro.datas)

    def _open_account(self, feeds: list[Any]) -> None:
        self._forget()
        self._feeds = sorted(feeds, key=lambda feed: feed._name)
        self._lines = [(feed.lines.datetime, feed.lines.close) for feed in self._feeds]
        names = [feed._name for feed in self._feeds]
        if len(set(names)) < len(names):  # Backtrader lets feeds go unnamed.
            names = [f"{name} {column}" for column, name in enumerate(names)]
        self._symbols = dict(zip(self._feeds, names, strict=True))
        reinvests = [getattr(feed, "reinvests", False) for feed in self._feeds]
        self._matcher = Matcher(names, reinvests, self.costs, self.account)
        self.startingcash = self.account.cash

    def setcash(self, cash: float) -> None:
        self.account = self.account.changed(cash=float(cash))
        self._open_account([])

    set_cash = setcash

    def getcash(self) -> float:
        return self._matcher.ledger.cash.item()

    def _equity(self) -> float:
        return self._matcher.ledger.equity.item()

    def _symbol(self, feed: Any) -> str:
        return self._symbols[feed]

    def _place(self, ticket: Ticket, feed: Any) -> None:
        self._matcher.admit(ticket, _shares_per_unit(feed))

    def _withdraw(self, ticket: Ticket) -> None:
        ticket.cancel()
        self._report(ticket, None)

    def next(self) -> None:
        """Book one bar, in the order that `decision.next_bar` does."""
        stamps, closes = np.array(
            [(stamp[0], close[0]) if len(stamp) else (np.nan, 0.0) for stamp, close in self._lines]
        ).T
        # Whole seconds, so that idle times and borrow fees match the other drivers' exactly.
        if not self._matcher.roll(to_seconds(stamps), closes):
            return
        for ticket, fill in self._matcher.match(list(self._open), self._bar):
            self._report(ticket, fill)
        for column in self._matcher.settle():
            self.positions[self._feeds[column]].fix(0.0, 0.0)

    def _bar(self, column: int) -> Bar:
        feed = self._feeds[column]
        lines = feed.lines
        price = lines.open[0]
        price = price if price > 0 else lines.close[0]
        return Bar(price, lines.high[0], lines.low[0], lines.volume[0], _shares_per_unit(feed))


def _shares_per_unit(feed: Any) -> float:
    return feed.lines.shares_per_unit[0] if isinstance(feed, ArrayFeed) else 1.0
