"""One request to a venue, journalled before it leaves."""

import json
from dataclasses import dataclass
from typing import Literal

from ...orders import Order
from ...venues.contract import Report
from ..records.journal import Journal

# unknown: it may have arrived. void: it is known not to have, so its id can be used again.
State = Literal["unknown", "live", "done", "refused", "void"]


@dataclass
class ChildOrder:
    """An order needs several if it flips a position, is too large, or is only partly filled."""

    ticket: Order
    client_id: str
    quantity: float
    time: float
    state: State = "unknown"
    report: Report = Report()  # noqa: RUF009
    misses: int = 0
    next_look: float = 0.0
    cancel_asked: bool = False

    @property
    def unfilled(self) -> float:
        return abs(self.quantity) - self.report.filled

    def save(self, journal: Journal) -> None:
        journal.put(
            "sends",
            client_id=self.client_id,
            order_id=self.ticket.id,
            time=self.time,
            quantity=self.quantity,
            state=self.state,
            report=json.dumps(self.report._asdict()),
        )


def sends_in_flight(journal: Journal, tickets: list[Order]) -> dict[Order, ChildOrder]:
    query = "SELECT * FROM sends WHERE order_id = ? AND state IN ('unknown', 'live')"
    return {
        ticket: ChildOrder(
            ticket,
            report=Report(**json.loads(row["report"])),
            **{name: row[name] for name in ("client_id", "quantity", "time", "state")},
        )
        for ticket in tickets
        for row in journal.run(query, ticket.id)
    }


def sends_made(journal: Journal, ticket: Order) -> int:
    query = "SELECT count(*) FROM sends WHERE order_id = ? AND state != 'void'"
    return journal.run(query, ticket.id)[0][0]


def client_id(session_id: str, ticket: Order, earlier_sends: int) -> str:
    """The same after a restart, and within Binance's 36 characters."""
    return f"{session_id}-{ticket.id}-{earlier_sends}"
