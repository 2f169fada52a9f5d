"""What every strategy here does on a bar: read the account, plan, and place the orders."""

from typing import Any

import backtrader as bt
import numpy as np

from ..engine.decision import Outcome, mark, new_accounts
from ..engine.errors import DataError
from ..engine.tape import Tape
from .tapes import TapeSource


class PlannedStrategy(bt.Strategy):
    """Subclasses call `follow` and define `choose`. Only Backtrader's public API is used."""

    def named_feeds(self) -> dict[str, Any]:
        feeds = {name: self.getdatabyname(name) for name in self.getdatanames()}
        if "" in feeds or len(feeds) < len(self.datas):
            raise DataError("Each feed needs its own name: cerebro.adddata(feed, name=symbol).")
        return feeds

    def follow(self, source: TapeSource) -> None:
        self._source = source
        self.placed: dict[int, Any] = {}
        self._decided_at = -np.inf
        self.accounts = new_accounts(1, len(source.feeds), cash=0.0)  # Read from the broker.

    def choose(self, tape: Tape, row: int) -> np.ndarray:
        """The action for this bar. `self.accounts` is up to date."""
        raise NotImplementedError

    def prenext(self) -> None:
        self.next()  # Backtrader would otherwise wait for the latest listing.

    def next(self) -> None:
        now = self.datetime[0]
        if now <= self._decided_at or (found := self._source.at(now)) is None:
            return
        self._decided_at = now
        tape, row = found
        self._withdraw_orders()
        self._read_account(tape, row)
        self.action = self.choose(tape, row)
        tape.plan(self.accounts, self.action)
        self._place_orders()

    def _withdraw_orders(self) -> None:
        """An order is good for one bar: left open, orders would pile up through a gap."""
        for column, order in self.placed.items():
            if order.alive():
                self.cancel(order)
                self.accounts.waiting[0, column] = True
        self.placed = {}

    def _read_account(self, tape: Tape, row: int) -> None:
        accounts, position = self.accounts, self.broker.getposition
        accounts.bar[0], accounts.cash[0] = row, self.broker.getcash()
        # Asked about a feed with no bar yet, the stock broker goes on to value it, and fails.
        accounts.holdings[0] = [position(f).size if len(f) else 0.0 for f in self._source.feeds]
        mark(accounts, tape.quotes)

    def _place_orders(self) -> None:
        orders = self.accounts.orders[0]
        columns = np.flatnonzero(self.accounts.outcome[0] == Outcome.OPEN)
        for column in sorted(columns.tolist(), key=lambda column: orders[column] > 0):
            quantity = orders.item(column)
            place = self.buy if quantity > 0 else self.sell
            self.placed[column] = place(data=self._source.feeds[column], size=abs(quantity))
