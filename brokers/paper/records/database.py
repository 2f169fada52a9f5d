"""The journal's SQLite connection. Only the modules of this package write SQL for it."""

import sqlite3
from pathlib import Path
from typing import Any

import pandas as pd

from ....engine.errors import SessionError, check_version

FORMAT_VERSION = 1


class Database:
    """version: 0 for a file that has no tables yet."""

    def __init__(self, path: Path, *, write: bool) -> None:
        self.connection = sqlite3.connect(path, timeout=30)
        self.connection.row_factory = sqlite3.Row
        self.run(f"PRAGMA query_only = {not write}")
        self.version = self.run("PRAGMA user_version")[0][0]
        check_version(path, self.version, FORMAT_VERSION, SessionError)
        if not write:
            self.run("BEGIN")  # One view of a journal that may be growing.
        elif not self.version:
            schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
            self.connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {schema} COMMIT;")
            self.version = FORMAT_VERSION

    def run(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        return self.connection.execute(sql, values).fetchall()

    def table(self, sql: str) -> pd.DataFrame:
        return pd.read_sql_query(sql, self.connection)

    def put(self, table: str, **row: Any) -> int:
        """Add a row, or replace the one with its key. Returns the row's id."""
        sql = f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        return self.connection.execute(sql, tuple(row.values())).lastrowid or 0
