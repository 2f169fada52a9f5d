"""The journal's policies: which was active when, and how a challenger has fared in its shadow."""

import pandas as pd

from .database import Database


class PolicyLog:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add_version(self, after: int | None, version_json: str) -> None:
        self._db.put("terms", after=after, term=version_json)

    def versions(self) -> list[tuple[int | None, str]]:
        """The last bar before each policy became active, and the policy's description as JSON."""
        rows = self._db.run("SELECT after, term FROM terms ORDER BY id")
        return [(after, version_json) for after, version_json in rows]

    def add_shadow_equity(self, bar: int, champion: float, challenger: float) -> None:
        self._db.put("shadow", bar=bar, champion=champion, challenger=challenger)

    def shadow_equity(self) -> pd.DataFrame:
        """The columns `bar`, `champion` and `challenger`."""
        return self._db.table("SELECT * FROM shadow ORDER BY bar")

    def clear_shadow_equity(self) -> None:
        self._db.run("DELETE FROM shadow")
