"""`barstep status`: a session as its journal shows it, read without disturbing it."""

from os import PathLike
from typing import Any

import numpy as np

from ....brokers.paper.records.folder import SessionFolder
from ....brokers.paper.records.journal import Journal
from ....engine.calendars.calendar import DAY, interval_name, moment
from ....engine.decision import Halt
from ....engine.settings import Account
from ..deployments import Deployments

_LATEST = 20  # orders and events


def status(session: str | PathLike) -> dict[str, Any]:
    """A session's state, account, risk, latest orders and events, as plain values."""
    folder = SessionFolder(session)
    with folder.reading() as journal:
        return describe(folder, journal)


def describe(folder: SessionFolder, journal: Journal) -> dict[str, Any]:
    settings, deployments = journal.fact("settings"), Deployments(**journal.fact("roster", {}))
    ledger, halted = journal.ledger(), journal.fact("halted")
    equity = ledger.equity
    bars, first_equity, peak, turbulence = journal.account.summary()

    def stamp(bar: int | None) -> str | None:
        return None if bar is None else moment(bar)[: 10 if settings["seconds"] >= DAY else None]

    return {
        "session": str(folder.path),
        "state": "running" if folder.is_running else "halted" if halted else "stopped",
        "halted": halted,
        "venue": settings["venue"],
        "replay": settings["replay"] is not None,
        "interval": interval_name(settings["seconds"]),
        "policy": deployments.active and deployments.active.title,
        "last_bar": stamp(ledger.stamp),
        "bars": bars,
        "budget": settings["account"]["cash"],
        "equity": equity,
        "cash": ledger.cash_balance(Account(**settings["account"])),
        "total_return": equity / first_equity - 1 if first_equity else 0.0,
        "risk": {
            "halt": Halt(journal.fact("halt", 0)).name.lower(),
            "drawdown": min(equity / peak - 1, 0.0) if peak else 0.0,
            "turbulence": turbulence,
        },
        "holdings": [
            {
                "symbol": symbol,
                "quantity": size,
                "entry": ledger.entries[symbol],
                "price": ledger.marks[symbol],
                "weight": size * ledger.marks[symbol] / equity if equity else 0.0,
            }
            for symbol, size in sorted(ledger.holdings.items())
        ],
        "orders": [
            row | {"bar": stamp(row["bar"]), "is_open": bool(row["is_open"])}
            for row in journal.orders.latest(_LATEST)
        ],
        "shadow": _comparison(journal, deployments),
        "events": [
            {"time": moment(time), "kind": kind, "text": text}
            for time, kind, text in journal.latest_events(_LATEST)
        ],
    }


def _comparison(journal: Journal, deployments: Deployments) -> dict[str, Any] | None:
    if not (deployments.active and deployments.challenger):
        return None
    table = journal.policies.shadow_equity()
    comparison: dict[str, Any] = {"bars": len(table)}
    for role, version in (("champion", deployments.active), ("challenger", deployments.challenger)):
        equity = table[role].to_numpy(float) if len(table) else np.ones(1)
        comparison[role] = {
            "policy": version.title,
            "total_return": float(equity[-1] / equity[0] - 1),
            "max_drawdown": float((equity / np.maximum.accumulate(equity)).min() - 1),
        }
    return comparison
