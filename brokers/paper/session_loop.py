"""A session's heartbeat. Between two bars it commits the last decision, and works its orders."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine.calendars.calendar import moment
from ..network.clock import Clock
from ..network.errors import Unavailable
from ..orders import Order
from .execution.order_manager import OrderManager
from .records.stored_bars import store_history, store_row
from .streams.stream import Close

_FIRST_RETRY, _SLOWEST_RETRY = 0.25, 30.0
_OUTAGE = 60.0  # seconds of failures before anyone is told


class SessionLoop:
    """What the feeds and the broker of one session share.

    close: the row that the feeds deliver in this round of Cerebro, if any.
    policy, remarks: what goes into the journal beside the next decision.
    """

    def __init__(self, desk: OrderManager, clock: Clock, interrupted: Callable[[], bool]) -> None:
        self.desk, self.stream, self.journal, self.book = desk, desk.stream, desk.journal, desk.book
        self._clock, self._interrupted = clock, interrupted
        self.close: Close | None = None
        self.policy: str | None = None
        self.remarks: dict[str, Any] = {}
        self.ended = self.is_late = False
        self._unbooked = self._deciding = self._stalled = False
        self._failures, self._failing_since, self._resume_at = 0, math.inf, -math.inf

    def begin(self) -> None:
        """Take the warm-up bars into the book and the journal."""
        stream, book = self.stream, self.book
        store_history(self.journal, stream.bars, stream.recent_rows())
        if (row := stream.row) < 0:
            return
        bars = stream.bars
        for column in np.flatnonzero(bars.latest_row[row] >= 0):
            cell, symbol = (bars.latest_row[row, column], column), bars.symbols[column]
            if book.seen.get(symbol, -1) < bars.stamps[cell[0]]:
                book.marks[symbol] = float(bars.columns["close"][cell] / bars.shares_per_unit[cell])
                book.seen[symbol] = int(bars.stamps[cell[0]])

    def advance(self, has_news: Callable[[], bool]) -> bool | None:
        """True with a new `close`; None if there is news of an order first; False to stop."""
        self.finish_decision()
        self.close = self.stream.next_warm_up()
        while not self.close:
            pause = self._attempt(self._step)
            if self.ended:
                return False
            if has_news():
                return None
            if self._interrupted():
                return False
            if pause is None:
                self._release()
            else:
                self._clock.sleep(pause, self._interrupted)
        return True

    def book_bar(self) -> None:
        """Called once the feeds show the new bar, so that its fills carry its date."""
        if self._unbooked and self.close:
            self._unbooked, self._deciding = False, True
            self.desk.book_bar(self.close)
            store_row(self.journal, self.stream.bars, self.stream.row, self.close.growth)

    def place(self, ticket: Order) -> None:
        by_bar = self.stream.send_by()
        if self._deciding or by_bar is None:
            ticket.send_by = by_bar
        else:
            opens = self.stream.hours.next_open(self.stream.now())
            ticket.send_by = opens + self.desk.settings.allowed_lateness
        self.desk.place(ticket, self.policy)

    def finish_decision(self) -> None:
        """The bar, its local fills, and the orders decided on it are committed together."""
        if self._deciding:
            book = self.book
            self.journal.put(
                "closes",
                bar=book.stamp,
                time=self.journal.now(),
                policy=self.policy,
                equity=book.equity,
                cash=book.cash,
                holdings=json.dumps(book.holdings),
                **self.remarks,
            )
            self._deciding = False
            self.desk.commit()

    def sell_everything(self, given_up: Callable[[], bool]) -> None:
        """Cancel every order and close every holding, waiting for the market to open if need be."""
        desk = self.desk
        desk.listener = None
        self._catch_up()
        for ticket in list(desk.tickets):
            ticket.withdrawn = True
            desk.withdraw(ticket)
        self._work_off(given_up)
        if not desk.tickets:
            for symbol, size in list(self.book.holdings.items()):
                desk.place(Order(symbol, -size), None)
            desk.hasten()
            self._work_off(given_up)
        desk.commit()

    def _catch_up(self) -> None:
        """Book the bars that closed while the session was stopped, with no decisions."""
        is_live = self.stream.send_by() is not None
        self.policy, self.remarks = None, {}
        while is_live and self._attempt(self._step) is None:
            self.close, self._unbooked = self.stream.release(), True
            self.book_bar()
            self.finish_decision()

    def _work_off(self, given_up: Callable[[], bool]) -> None:
        while self.desk.tickets and not given_up():
            pause = self._attempt(lambda: self.desk.work(bar_is_over=False))
            if self.desk.tickets:
                self._clock.sleep(pause or 0.0, given_up)

    def _step(self) -> float | None:
        """The seconds to wait, or None when the next bar can be released."""
        stream, desk = self.stream, self.desk
        is_over = stream.until_close() <= 0
        pause = desk.work(is_over)
        if not is_over:
            return min(pause, stream.until_close())
        if not desk.is_settled:
            return pause
        if not stream.has_next:
            if (wait := stream.poll()) is None:
                self.ended = True
            if not stream.has_next:
                return min(pause, wait or 0.0)
        return None

    def _attempt(self, step: Callable[[], float | None]) -> float | None:
        """Take a step, and commit it. After a failure, wait longer each time."""
        if (wait := self._resume_at - self._clock.now()) > 0:
            return wait
        try:
            pause = step()
        except Unavailable as failure:
            pause = self._back_off(failure)
        else:
            if self._failing_since == -math.inf:
                self.journal.tell("venue", "The venue answers again.")
            self._failures, self._failing_since = 0, math.inf
        if self.stream.stalled and not self._stalled:
            self._stalled, due = True, moment(self.stream.upcoming)
            self.journal.tell("feed", f"The feed has stalled: the bar of {due} is overdue.")
        self.desk.commit()
        return pause

    def _back_off(self, failure: Unavailable) -> float:
        now = self._clock.now()
        self._failing_since = min(self._failing_since, now)
        if _OUTAGE < now - self._failing_since < math.inf:
            self.journal.tell("venue", f"{failure} Still trying.")
            self._failing_since = -math.inf  # told
        pause = max(min(_FIRST_RETRY * 2**self._failures, _SLOWEST_RETRY), failure.retry_after)
        self._failures, self._resume_at = min(self._failures + 1, 10), now + pause
        return pause

    def _release(self) -> None:
        self.close, self._unbooked = self.stream.release(), True
        deadline, was_late = self.stream.send_by(), self.is_late
        self.is_late = deadline is not None and self.stream.now() > deadline
        stamp = moment(self.close.stamp)
        if self.is_late and not was_late:
            self.journal.tell("late", f"From {stamp}, bars come too late to trade on.")
        elif not self.is_late and (was_late or self._stalled):
            self._stalled = False
            self.journal.tell("feed", f"The feed has caught up, at {stamp}.")
