"""The account's one SQLite file. Whatever a step adds becomes durable together, with the state that follows from it."""

import json
import sqlite3
import zlib
from typing import Any

import pandas as pd

from walkfold.database import Kind

# `time` is a bar's start in nanoseconds since 1970: in UTC if it has a zone, else as written. Prices are on the scale
# that the account opened with. `mark` is the price that positions were valued at. The state is deflated JSON.
ACCOUNT = Kind(
    "paper account",
    0x57465041,
    1,
    """
    CREATE TABLE IF NOT EXISTS state (id INTEGER PRIMARY KEY, body BLOB);
    CREATE TABLE IF NOT EXISTS bars (
        symbol TEXT, time INTEGER, open REAL, close REAL, mark REAL, borrow REAL, PRIMARY KEY (symbol, time)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS decisions (
        symbol TEXT, bar INTEGER, close REAL, weight REAL, change REAL, traded REAL, std REAL, level REAL,
        window_mean REAL, spread REAL, hedge REAL, PRIMARY KEY (symbol, bar)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS refits (symbol TEXT, bar INTEGER, body TEXT, PRIMARY KEY (symbol, bar));
    CREATE TABLE IF NOT EXISTS marks (
        time INTEGER PRIMARY KEY, cash REAL, equity REAL, invested REAL, net REAL, borrow REAL
    );
    CREATE TABLE IF NOT EXISTS orders (
        id TEXT PRIMARY KEY, time INTEGER, symbol TEXT, size REAL, status TEXT, filled REAL, value REAL, note TEXT
    );
    CREATE INDEX IF NOT EXISTS waiting ON orders (time) WHERE status IN ('intended', 'open');
    CREATE TABLE IF NOT EXISTS fills (
        time INTEGER, symbol TEXT, size REAL, price REAL, quote REAL, commission REAL, decided REAL
    );
    CREATE TABLE IF NOT EXISTS events (message TEXT PRIMARY KEY);
    """,
)


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def check(self) -> None:
        """Raise if any page of the file is damaged."""
        [verdict] = self._db.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise _damaged(" ".join(verdict.split()))

    def state(self) -> dict[str, Any] | None:
        """Return what was last committed, or None for an account that has not opened."""
        row = self._db.execute("SELECT body FROM state").fetchone()
        try:
            return dict(json.loads(zlib.decompress(row[0]))) if row else None
        except zlib.error as error:
            raise _damaged("its state fails its checksum") from error

    def commit(self, state: dict[str, Any]) -> None:
        with self._db:
            self._db.execute("REPLACE INTO state VALUES (1, ?)", [zlib.compress(json.dumps(state).encode(), 1)])

    def discard(self) -> None:
        """Forget whatever has been added since the last commit."""
        self._db.rollback()

    def add(self, table: str, *row: Any) -> None:
        self._db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def note(self, message: str) -> bool:
        """Record something that a reader must know, and tell whether it is new."""
        return bool(self._db.execute("INSERT OR IGNORE INTO events VALUES (?)", [message]).rowcount)

    def change(self, statement: str, *values: Any) -> None:
        self._db.execute(statement, values)

    def rows(self, query: str, *values: Any) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def table(self, query: str, *values: Any) -> pd.DataFrame:
        cursor = self._db.execute(query, values)
        return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


def _damaged(why: str) -> sqlite3.DatabaseError:
    error = sqlite3.DatabaseError(why)
    error.sqlite_errorname = "SQLITE_CORRUPT"
    return error
