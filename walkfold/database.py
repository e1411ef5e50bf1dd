"""SQLite files that carry a format version, and errors that say what is wrong with one."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from walkfold.errors import DataError


@dataclass(frozen=True)
class Kind:
    """A kind of file: what it is called, the number that marks it, and its tables.

    `migrations` lead from each earlier format to the next, beginning with 1.
    """

    name: str
    mark: int
    schema: str
    migrations: tuple[Callable[[sqlite3.Connection], None], ...] = ()

    @property
    def format(self) -> int:
        return 1 + len(self.migrations)


@contextmanager
def open_database(path: Path | None, kind: Kind) -> Iterator[sqlite3.Connection]:
    """Open or create a file, or with no path a database in memory. Each ``with connection:`` block commits whole."""
    with _explained(path, kind):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path or ":memory:", timeout=60, check_same_thread=False)
    with closing(connection), _explained(path, kind, sqlite3.Error):
        mark, version = (
            connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            marks = f"PRAGMA application_id = {kind.mark}; PRAGMA user_version = {kind.format};"
            connection.executescript(f"BEGIN IMMEDIATE; {marks} {kind.schema} COMMIT;")
        elif mark != kind.mark:
            raise DataError(f"{path} is not a walkfold {kind.name}, and has been left alone. Name another place.")
        elif version > kind.format:
            raise DataError(f"{path} is a {kind.name} of format {version}, which needs a newer walkfold. Upgrade it.")
        yield connection


def migrate(connection: sqlite3.Connection, kind: Kind) -> None:
    """Bring a database of an earlier format up to date, whole or not at all."""
    if pending := _pending(connection, kind):
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            for migration in pending:
                migration(connection)
            connection.execute(f"PRAGMA user_version = {kind.format}")


@contextmanager
def up_to_date(connection: sqlite3.Connection, kind: Kind) -> Iterator[sqlite3.Connection]:
    """Yield the database for reading or, if its format is an earlier one, a migrated copy in memory."""
    if not _pending(connection, kind):
        yield connection
        return
    with closing(sqlite3.connect(":memory:")) as copy:
        connection.backup(copy)
        migrate(copy, kind)
        yield copy


def _pending(connection: sqlite3.Connection, kind: Kind) -> tuple[Callable[[sqlite3.Connection], None], ...]:
    return kind.migrations[connection.execute("PRAGMA user_version").fetchone()[0] - 1 :]


@contextmanager
def _explained(path: Path | None, kind: Kind, caught: type[Exception] = Exception) -> Iterator[None]:
    try:
        yield
    except caught as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            advice = (
                "It is damaged, or is another kind of file, and has been left alone. Restore a copy, or start anew."
            )
        elif code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            advice = "The disk may be full. What was committed is safe: free some space, and run the command again."
        else:
            advice = "What was committed is safe. Check the path, its permissions, and what else has it open."
        raise DataError(f"Cannot use the {kind.name} {path}: {error}.\n{advice}") from error
