"""The session's SQLite file. What is written between two commits is kept whole or not at all."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ....engine.decision import Outcome
from ....engine.errors import SessionError, check_version
from ...orders import Order

FORMAT_VERSION = 1
_OUTCOMES = {outcome.label: outcome for outcome in Outcome}


class Event(NamedTuple):
    time: float
    kind: str
    text: str


class Journal:
    """Only the holder of the session's lock may write.

    listeners: told of each event once it is committed. now: the time to put on new rows.
    """

    def __init__(self, path: Path, *, write: bool = False) -> None:
        self.listeners: list[Callable[[list[Event]], object]] = []
        self.now: Callable[[], float] = time.time
        self._untold: list[Event] = []
        self._db = sqlite3.connect(path, timeout=30)
        self._db.row_factory = sqlite3.Row
        self._db.execute(f"PRAGMA query_only = {not write}")
        self.version = self._db.execute("PRAGMA user_version").fetchone()[0]
        check_version(path, self.version, FORMAT_VERSION, SessionError)
        if not write:
            self._db.execute("BEGIN")  # One view of a journal that may be growing.
        elif not self.version:
            schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
            self._db.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {schema} COMMIT;")
            self.version = FORMAT_VERSION

    def skip_disk_waits(self) -> None:
        """A power cut may then lose the last commits, which is harmless if nothing was sent."""
        self._db.execute("PRAGMA synchronous = NORMAL")

    def commit(self) -> None:
        self._db.commit()
        events, self._untold = self._untold, []
        for listener in self.listeners if events else ():
            listener(events)

    def rollback(self) -> None:
        self._db.rollback()
        self._untold = []

    def close(self) -> None:
        self._db.close()

    def run(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        return self._db.execute(sql, values).fetchall()

    def run_each(self, sql: str, rows: list[tuple]) -> None:
        self._db.executemany(sql, rows)

    def table(self, sql: str) -> pd.DataFrame:
        return pd.read_sql_query(sql, self._db)

    def put(self, table: str, **row: Any) -> int:
        """Add a row, or replace the one with its key. Gives the row's id."""
        sql = f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        return self._db.execute(sql, tuple(row.values())).lastrowid or 0

    def fact(self, name: str, default: Any = None) -> Any:
        rows = self.run("SELECT value FROM facts WHERE name = ?", name) if self.version else []
        return json.loads(rows[0][0]) if rows else default

    def note(self, **facts: Any) -> None:
        for name, value in facts.items():
            self.put("facts", name=name, value=json.dumps(value))

    def tell(self, kind: str, text: str) -> None:
        event = Event(self.now(), kind, text)
        self._untold.append(event)
        if kind != "fill":  # Fills have a table of their own.
            self.put("events", **event._asdict())

    def add_order(self, ticket: Order, bar: int | None, policy: str | None) -> None:
        ticket.id = self.put(
            "orders",
            bar=bar,
            policy=policy,
            symbol=ticket.symbol,
            quantity=ticket.remaining,
            valid_until=ticket.valid_until,
            send_by=ticket.send_by,
            **_state(ticket),
        )

    def update_order(self, ticket: Order) -> None:
        state = _state(ticket)
        columns = ", ".join(f"{name} = ?" for name in state)
        self.run(f"UPDATE orders SET {columns} WHERE id = ?", *state.values(), ticket.id)

    def open_tickets(self) -> list[Order]:
        kept = ("symbol", "remaining", "kind", "price", "valid_until", "send_by", "withdrawn", "id")
        return [
            Order(outcome=_OUTCOMES[row["outcome"]], **{name: row[name] for name in kept})
            for row in self.run("SELECT * FROM orders WHERE is_open ORDER BY id")
        ]


def _state(ticket: Order) -> dict[str, Any]:
    return {
        "kind": ticket.kind,
        "price": ticket.price,
        "remaining": ticket.remaining,
        "outcome": ticket.outcome.label,
        "is_open": ticket.is_open,
        "withdrawn": ticket.withdrawn,
    }


@contextmanager
def opened(path: Path, *, write: bool = False) -> Iterator[Journal]:
    """What the block leaves uncommitted is dropped."""
    try:
        journal = Journal(path, write=write)
        try:
            yield journal
        finally:
            journal.close()
    except sqlite3.Error as error:
        raise SessionError(
            f"Cannot use the journal {path}: {error}. Check the file, and the disk's free space."
        ) from None
