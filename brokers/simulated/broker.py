"""A Backtrader broker whose fills are those of the training environment."""

from typing import Any, NamedTuple

import numpy as np

from ...engine.calendars.day_numbers import to_seconds
from ...engine.data.bars import Bars
from ...engine.data.financing import rate_columns
from ...engine.errors import SettingsError
from ...engine.settings import Account, Costs
from ...engine.simulation.quotes import BarTerms, bar_terms
from ..base import Broker
from ..feeds import ArrayFeed, RowFeed
from ..orders import Order
from .matching import Bar, Matcher


class _Panel(NamedTuple):
    """The terms of one panel, and where its feeds are among the broker's columns and its own."""

    terms: BarTerms
    ours: np.ndarray
    theirs: np.ndarray


class SimulatedBroker(Broker):
    """Fills orders in the next bar of their feed, sells first, at the given costs.

    What a gap or a limit on volume or price holds back stays open until it fills, is cancelled, or
    its symbol ends. An order that is cut to the available cash or margin ends as `Margin`. An
    account below its maintenance margin is liquidated, and a ruined one is closed for good.
    """

    def __init__(self, costs: Costs | None = None, account: Account | None = None) -> None:
        super().__init__()
        self.costs, self.account = costs or Costs(), account or Account()
        self._open_account([])

    def start(self) -> None:
        super().start()
        self._open_account(self.cerebro.datas)

    def _open_account(self, feeds: list[Any]) -> None:
        self._reset()
        self._feeds = sorted(feeds, key=lambda feed: feed._name)
        self._lines = [(feed.lines.datetime, feed.lines.close) for feed in self._feeds]
        names = [feed._name for feed in self._feeds]
        if len(set(names)) < len(names):  # Backtrader lets feeds go unnamed.
            names = [f"{name} {column}" for column, name in enumerate(names)]
        self._symbols = dict(zip(self._feeds, names, strict=True))
        reinvests = [isinstance(feed, RowFeed) and feed.reinvests for feed in self._feeds]
        self._matcher = Matcher(names, reinvests, self.costs, self.account)
        self.startingcash = self.account.cash
        self._is_ruined = False
        self._settled_entries: dict[int, float] = {}
        self._panels = self._panels_behind_feeds()
        # A panel also knows the bars before the run. Other feeds are watched for a first volume.
        self._without_volume = {
            column for column, feed in enumerate(self._feeds) if not isinstance(feed, ArrayFeed)
        }

    def _panels_behind_feeds(self) -> dict[Bars, _Panel]:
        columns: dict[Bars, list[tuple[int, int]]] = {}
        for column, feed in enumerate(self._feeds):
            if isinstance(feed, ArrayFeed):
                columns.setdefault(feed.bars, []).append((column, feed.column))
        if rate_columns(self.account) and self._feeds and not columns:
            raise SettingsError("A rate that names a column needs barstep's feeds. Use add_feeds.")
        return {
            bars: _Panel(bar_terms(bars, self.account, self.costs), *np.transpose(pairs))
            for bars, pairs in columns.items()
        }

    def setcash(self, cash: float) -> None:
        self.account = self.account.changed(cash=float(cash))
        self._open_account([])

    set_cash = setcash

    def getcash(self) -> float:
        if self.account.type == "futures":
            return self._equity()
        return self._matcher.accounts.cash.item()

    @property
    def financing(self) -> tuple[float, float]:
        """What the latest bar cost in borrow fees or funding, and in interest."""
        accounts = self._matcher.accounts
        return float(accounts.holding_fee.sum()), accounts.interest.item()

    def _equity(self) -> float:
        return self._matcher.accounts.equity.item()

    def _symbol(self, feed: Any) -> str:
        return self._symbols[feed]

    def _place(self, order: Order, feed: Any) -> None:
        self._matcher.admit(order, _shares_per_unit(feed))

    def _withdraw(self, order: Order) -> None:
        order.cancel()
        self._report(order, None, order.outcome, order.is_open)

    def next(self) -> None:
        """Apply one bar, in the same steps as `decision.next_bar`."""
        stamps, closes = np.array(
            [(stamp[0], close[0]) if len(stamp) else (np.nan, 0.0) for stamp, close in self._lines]
        ).T
        # Whole seconds, so that idle times and borrow fees match the other drivers' exactly.
        self._stamps = to_seconds(stamps)
        matcher = self._matcher
        if self._is_ruined or matcher.has_margin_call:
            self._close_account()
        if not matcher.roll(self._stamps, closes):
            return
        now = int(np.fmax.reduce(self._stamps))
        for bars, (terms, ours, theirs) in self._panels.items():
            if bars.stamps[row := _row(bars, now)] == now:
                matcher.take_terms(terms, row, ours, theirs)
        for column in list(self._without_volume):
            if len(feed := self._feeds[column]) and feed.lines.volume[0] > 0:
                self._without_volume.remove(column)
        for order, fill in matcher.match(list(self._open), self._bar):
            self._report(order, fill, order.outcome, order.is_open)
        for column, quantity in matcher.settle().items():
            self._settle(column, quantity)
        for order in [order for order in self._open if matcher.has_ended(order.symbol)]:
            self._withdraw(order)
        self._is_ruined |= self._equity() <= 0

    def _settle(self, column: int, quantity: float) -> None:
        """A holding that comes back has the entry price that it left with."""
        position = self.positions[self._feeds[column]]
        if column in self._settled_entries:
            position.update(quantity, self._settled_entries.pop(column))
        else:
            self._settled_entries[column] = position.price
            position.fix(0.0, 0.0)

    def _bar(self, column: int) -> Bar:
        feed = self._feeds[column]
        lines = feed.lines
        price = lines.open[0]
        price = price if price > 0 else lines.close[0]
        volume, has_volume = lines.volume[0], self._has_volume(column)
        return Bar(price, lines.high[0], lines.low[0], volume, _shares_per_unit(feed), has_volume)

    def _has_volume(self, column: int) -> bool:
        feed = self._feeds[column]
        if not isinstance(feed, ArrayFeed):
            return column not in self._without_volume and feed.lines.volume[0] >= 0
        row = _row(feed.bars, int(self._stamps[column]))
        return self._panels[feed.bars].terms.has_volume.item(row, feed.column)


def _row(bars: Bars, stamp: int) -> int:
    return int(bars.stamps.searchsorted(stamp, side="right")) - 1


def _shares_per_unit(feed: Any) -> float:
    return feed.lines.shares_per_unit[0] if isinstance(feed, ArrayFeed) else 1.0
