"""The account's one SQLite file. Whatever a step adds becomes durable together, with the state that follows from it."""

import json
import sqlite3
import zlib
from typing import Any

import numpy as np
import pandas as pd

from walkfold.utils import clock
from walkfold.utils.arrays import Records

WAITING = "status IN ('intended', 'open')"
"""Picks the orders that may still fill. SQLite uses their index only for a query that has this very condition."""


class Journal:
    """An account's tables and state. Nothing that is written lasts until `commit`. The caller closes the connection."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def check(self) -> None:
        """Raise if any page of the file is damaged."""
        [verdict] = self._db.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise _damaged(" ".join(verdict.split()))

    def write_ahead(self) -> None:
        """Keep a write-ahead log, with which no reader holds up a commit, and make each commit outlast a power cut."""
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")

    @property
    def is_empty(self) -> bool:
        """Whether the account has yet to open."""
        return not self.rows("SELECT 1 FROM state")

    def state(self) -> dict[str, Any] | None:
        """Return what was last committed, or None for an account that has not opened."""
        row = self._db.execute("SELECT body FROM state").fetchone()
        if not row:
            return None
        [body] = row
        try:
            return dict(json.loads(zlib.decompress(body)))
        except zlib.error as error:
            raise _damaged("its state fails its checksum") from error

    def commit(self, state: dict[str, Any] | None = None) -> None:
        """Make everything since the last commit durable, in one transaction, with any new state."""
        with self._db:
            if state is not None:
                self.put_state(state)
        # Unless a reader still needs the old pages, this leaves the file whole by itself, for whoever copies it.
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def put_state(self, state: dict[str, Any]) -> None:
        """Replace the state, without committing."""
        body = zlib.compress(json.dumps(state).encode(), level=zlib.Z_BEST_SPEED)
        self._db.execute("REPLACE INTO state VALUES (1, ?)", [body])

    def discard(self) -> None:
        """Forget whatever has been added since the last commit."""
        self._db.rollback()

    def add(self, table: str, *row: Any) -> None:
        """Insert a row."""
        placeholders = ", ".join("?" * len(row))
        self._db.execute(f"INSERT INTO {table} VALUES ({placeholders})", row)

    def note(self, message: str, kind: str = "note", symbol: str | None = None) -> bool:
        """Record an event for good, announce it, and tell whether it is new. The same text is kept only once."""
        is_new = bool(self._db.execute("INSERT OR IGNORE INTO events VALUES (?)", [message]).rowcount)
        if is_new:
            self.announce(kind, message, symbol)
        return is_new

    def announce(
        self, kind: str, message: str, symbol: str | None = None, size: float | None = None, price: float | None = None
    ) -> None:
        """Put an event in the outbox, from which a step shows it and sends it."""
        statement = "INSERT INTO outbox (time, kind, message, symbol, size, price) VALUES (?, ?, ?, ?, ?, ?)"
        self.change(statement, int(clock.current().now().value), kind, message, symbol, size, price)

    def change(self, statement: str, *values: Any) -> None:
        """Run SQL that writes, without committing."""
        self._db.execute(statement, values)

    def rows(self, query: str, *values: Any) -> list[Any]:
        """Return a query's rows as tuples."""
        return self._db.execute(query, values).fetchall()

    def records(self, query: str, dtype: str, *values: Any) -> Records:
        """Return a query's numbers, with NaN for NULL. For many rows it is quicker than a `table`."""
        return np.fromiter(self._db.execute(query, values), dtype)

    def table(self, query: str, *values: Any) -> pd.DataFrame:
        """Return a query's rows under the names of its columns."""
        cursor = self._db.execute(query, values)
        return pd.DataFrame(cursor.fetchall(), columns=[name for name, *_ in cursor.description])


def _damaged(why: str) -> sqlite3.DatabaseError:
    """Return the error that SQLite raises for a corrupt file, so that all damage is explained in one way."""
    error = sqlite3.DatabaseError(why)
    error.sqlite_errorname = "SQLITE_CORRUPT"
    return error
