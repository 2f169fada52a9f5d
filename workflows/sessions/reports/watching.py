"""`barstep status`: a session as its journal shows it, read without disturbing it."""

from os import PathLike
from typing import Any

import numpy as np

from ....brokers.paper.records.folder import SessionFolder
from ....brokers.paper.records.journal import Journal
from ....brokers.paper.records.ledger import Ledger
from ....engine.calendars.calendar import DAY, interval_name, moment
from ....engine.decision import Halt
from ..deployments import Deployments

_LATEST = 20  # orders and events

_ORDERS = """
SELECT bar, symbol, quantity, kind, outcome, is_open, policy,
    (SELECT total(quantity) FROM fills WHERE order_id = orders.id) AS filled,
    (SELECT sum(quantity * price) / sum(quantity) FROM fills WHERE order_id = orders.id) AS price
FROM orders
WHERE id IN (SELECT id FROM orders WHERE is_open) OR id > (SELECT max(id) FROM orders) - ?
ORDER BY id DESC
"""


def status(session: str | PathLike) -> dict[str, Any]:
    """A session's state, account, risk, latest orders and events, as plain values."""
    folder = SessionFolder(session)
    with folder.reading() as journal:
        return describe(folder, journal)


def describe(folder: SessionFolder, journal: Journal) -> dict[str, Any]:
    settings, roster = journal.fact("settings"), Deployments(**journal.fact("roster", {}))
    book, halted = Ledger(**journal.fact("book")), journal.fact("halted")
    equity = book.equity
    first = journal.run("SELECT equity FROM closes ORDER BY bar LIMIT 1")
    last = journal.run("SELECT turbulence FROM closes ORDER BY bar DESC LIMIT 1")
    bars, peak = journal.run("SELECT count(*), max(equity) FROM closes")[0]

    def stamp(bar: int | None) -> str | None:
        return None if bar is None else moment(bar)[: 10 if settings["seconds"] >= DAY else None]

    return {
        "session": str(folder.path),
        "state": "running" if folder.is_running else "halted" if halted else "stopped",
        "halted": halted,
        "venue": settings["venue"],
        "replay": settings["replay"] is not None,
        "interval": interval_name(settings["seconds"]),
        "policy": roster.active and roster.active.title,
        "last_bar": stamp(book.stamp),
        "bars": bars,
        "budget": settings["account"]["cash"],
        "equity": equity,
        "cash": book.cash,
        "total_return": equity / first[0][0] - 1 if first else 0.0,
        "risk": {
            "halt": Halt(journal.fact("halt", 0)).name.lower(),
            "drawdown": min(equity / peak - 1, 0.0) if peak else 0.0,
            "turbulence": last[0][0] if last else None,
        },
        "holdings": [
            {
                "symbol": symbol,
                "quantity": size,
                "entry": book.entries[symbol],
                "price": book.marks[symbol],
                "weight": size * book.marks[symbol] / equity if equity else 0.0,
            }
            for symbol, size in sorted(book.holdings.items())
        ],
        "orders": [
            dict(row) | {"bar": stamp(row["bar"]), "is_open": bool(row["is_open"])}
            for row in journal.run(_ORDERS, _LATEST)
        ],
        "shadow": _contest(journal, roster),
        "events": [
            {"time": moment(time), "kind": kind, "text": text}
            for time, kind, text in journal.run(
                "SELECT time, kind, text FROM events ORDER BY id DESC LIMIT ?", _LATEST
            )
        ],
    }


def _contest(journal: Journal, roster: Deployments) -> dict[str, Any] | None:
    if not (roster.active and roster.challenger):
        return None
    table = journal.table("SELECT champion, challenger FROM shadow ORDER BY bar")
    contest: dict[str, Any] = {"bars": len(table)}
    for role, term in (("champion", roster.active), ("challenger", roster.challenger)):
        equity = table[role].to_numpy(float) if len(table) else np.ones(1)
        contest[role] = {
            "policy": term.title,
            "total_return": float(equity[-1] / equity[0] - 1),
            "max_drawdown": float((equity / np.maximum.accumulate(equity)).min() - 1),
        }
    return contest
