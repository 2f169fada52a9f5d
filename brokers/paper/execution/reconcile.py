"""The session's book against the venue's account, which may also hold other things."""

import math
from collections.abc import Mapping

from ....engine.calendars.calendar import DAY
from ...venues.contract import Instrument, Split, Venue
from .order_manager import OrderManager

CASH = "cash"
_CASH_TOLERANCE = 1e-3  # of the budget: venues round to the cent, and post some fees later
_EARLY_MORNING = 6 * 3600  # in New York, past midnight and before the open
_LOOK_BACK = 7 * DAY


class Reconciler:
    def __init__(
        self, desk: OrderManager, venue: Venue, listings: Mapping[str, Instrument]
    ) -> None:
        self._desk, self._book, self._stream = desk, desk.book, desk.stream
        self._venue, self._listings = venue, listings
        self._splits: list[Split] = []
        self._splits_day = None

    def meet(self, adopt: bool) -> None:
        """Note what the account already holds of each symbol that is new to the session."""
        book = self._book
        if not (new := [symbol for symbol in self._listings if symbol not in book.met]):
            return
        _, held = self._venue.balances(self._listings)
        self._read_splits()
        book.met |= dict.fromkeys(new, self._stream.stamp)
        for symbol in new:
            size = held[symbol] / self._ratio_to_come(symbol, begun=True)
            book.outside[symbol] = 0.0 if adopt else size
            if adopt and size:
                self._desk.adjust("adopted", symbol, size, 0.0)

    def differences(self) -> dict[str, str]:
        """What does not add up, in words, by symbol or under `CASH`."""
        if self._splits_day != self._stream.now() // DAY:
            self._read_splits()
        cash, held = self._venue.balances(self._listings)
        if any(self._gap(symbol, size) for symbol, size in held.items()):
            self._read_splits()
        found = {
            symbol: f"{size:.10g} {symbol} where {self._expected(symbol):.10g} was expected"
            for symbol, size in held.items()
            if self._gap(symbol, size)
        }
        if cash < self._book.cash - _CASH_TOLERANCE * self._desk.settings.account.cash:
            found[CASH] = f"{cash:,.2f} in cash where the session has {self._book.cash:,.2f}"
        if not found:
            for symbol in self._book.slack.keys() & held.keys():
                self._book.slack[symbol] = max(held[symbol] - self._expected(symbol), 0.0)
        return found

    def accept(self) -> None:
        """Take the venue's word. What is missing counts as sold; what is extra is not ours."""
        book = self._book
        cash, held = self._venue.balances(self._listings)
        for symbol, size in held.items():
            if gap := self._gap(symbol, size):
                ours = book.held(symbol)
                lost = math.copysign(min(abs(gap), abs(ours)), gap) if gap * ours < 0 else 0.0
                book.outside[symbol] += gap - lost
                self._desk.adjust("accepted", symbol, lost, -lost * book.marks.get(symbol, 0.0))
        if cash < book.cash:
            self._desk.adjust("accepted", "", 0.0, cash - book.cash)

    def apply_splits(self, stamp: int) -> bool:
        """Apply those that hold for the bar at `stamp` and have begun. True if there was one."""
        due = [split for split in self._to_come() if split.day <= stamp and self._has_begun(split)]
        for split in due:
            gain = self._book.held(split.symbol) * (split.ratio - 1)
            self._desk.grow(split.symbol, split.ratio)
            self._desk.record("adjustments", split.symbol, kind="split", quantity=gain, cash=0.0)
            self._book.splits[_key(split)] = split.ratio
            self._desk.journal.tell("split", f"{split.symbol} has split {split.ratio:g} for 1.")
        return bool(due)

    def _expected(self, symbol: str) -> float:
        return self._book.held(symbol) + self._book.outside[symbol]

    def _gap(self, symbol: str, size: float) -> float:
        """The venue may be ahead of us by splits that lie in bars we have yet to book."""
        expected, slack = self._expected(symbol), self._book.slack.get(symbol, 0.0)
        gaps = (size - expected, size / self._ratio_to_come(symbol) - expected)
        tolerance = 2e-8 + 1e-9 * abs(size)
        if any(-tolerance <= gap <= slack + tolerance for gap in gaps):
            return 0.0
        return size / self._ratio_to_come(symbol, begun=True) - expected

    def _read_splits(self) -> None:
        now = int(self._stream.now())
        self._splits = self._venue.splits(self._listings, self._stream.stamp - _LOOK_BACK, now)
        self._splits_day = now // DAY

    def _to_come(self) -> list[Split]:
        book = self._book
        return [
            s for s in self._splits if s.day > book.met[s.symbol] and _key(s) not in book.splits
        ]

    def _ratio_to_come(self, symbol: str, begun: bool = False) -> float:
        own = (split for split in self._to_come() if split.symbol == symbol)
        return math.prod(split.ratio for split in own if not begun or self._has_begun(split))

    def _has_begun(self, split: Split) -> bool:
        return self._stream.hours.next_open(split.day + _EARLY_MORNING) <= self._stream.now()


def _key(split: Split) -> str:
    return f"{split.symbol} {split.day}"
