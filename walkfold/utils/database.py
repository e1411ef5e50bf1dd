"""SQLite files that carry a format version, and errors that say what is wrong with one."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from walkfold.errors import DataError

_MOST_ROWS_A_PAGE = 32
_PAGE_BYTES = 4096
_MAGIC = b"SQLite format 3\0"
# Where the header of an SQLite file keeps its ``application_id``.
_MARK_AT = slice(68, 72)


@dataclass(frozen=True)
class Kind:
    """A kind of SQLite file.

    Attributes
    ----------
    name : str
        What messages call such a file.
    mark : int
        Its ``application_id``, which tells it from other SQLite files.
    schema : str
        The SQL script that creates the tables of the latest format.
    migrations : tuple of callable
        They lead from each earlier format to the next, beginning with 1.
    is_salvaged : bool
        Whether a file that is cut short is opened all the same, for `salvage`.
    """

    name: str
    mark: int
    schema: str
    migrations: tuple[Callable[[sqlite3.Connection], None], ...] = ()
    is_salvaged: bool = False

    @property
    def format(self) -> int:
        return 1 + len(self.migrations)


@contextmanager
def open_database(path: Path | None, kind: Kind, reading: bool = False) -> Iterator[sqlite3.Connection]:
    """Open or create a database. Each ``with connection:`` block commits whole.

    Parameters
    ----------
    path : pathlib.Path or None
        Missing folders are created. None gives a database in memory.
    kind : Kind
        A file of another kind, or of a newer format, is refused. An older one is not migrated here.
    reading : bool
        Whether the file is only to be read, and so need not be writable.
    """
    with _explained(path, kind):
        address = _address(path, reading) if path else ":memory:"
        connection = sqlite3.connect(address, timeout=60, check_same_thread=False, uri=True)
    with closing(connection), _explained(path, kind, sqlite3.Error):
        if kind.is_salvaged:
            _tolerate_missing_pages(connection)
        # The tables are counted first, since another process may be creating them, and marks the file as it does.
        [n_tables] = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
        mark = _pragma(connection, "application_id")
        version = _pragma(connection, "user_version")
        if n_tables == 0:
            pragmas = f"PRAGMA application_id = {kind.mark}; PRAGMA user_version = {kind.format};"
            connection.executescript(f"BEGIN IMMEDIATE; {pragmas} {kind.schema} COMMIT;")
        elif mark != kind.mark:
            raise DataError(f"{path} is not a walkfold {kind.name}, and has been left alone. Name another place.")
        elif version > kind.format:
            raise DataError(f"{path} is a {kind.name} of format {version}, which needs a newer walkfold. Upgrade it.")
        yield connection


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    [value] = connection.execute(f"PRAGMA {name}").fetchone()
    return int(value)


def _tolerate_missing_pages(connection: sqlite3.Connection) -> None:
    """SQLite reads nothing of a file that is shorter than its header says, unless the schema is writable."""
    try:
        connection.execute("PRAGMA application_id")
    except sqlite3.DatabaseError as error:
        if not error.sqlite_errorname.startswith("SQLITE_CORRUPT"):
            raise
        connection.execute("PRAGMA writable_schema = ON")


def is_cut_short(connection: sqlite3.Connection, path: Path) -> bool:
    """Tell whether a database has lost its last pages, or part of one."""
    # Only `_tolerate_missing_pages` makes the schema writable.
    lacks_pages = _pragma(connection, "writable_schema")
    page_bytes = _pragma(connection, "page_size")
    return bool(lacks_pages or path.stat().st_size % page_bytes)


def is_stump(path: Path, kind: Kind) -> bool:
    """Tell whether a file is a database that was cut within its first page, and so holds nothing."""
    with suppress(OSError):
        if path.is_file() and 0 < path.stat().st_size < _PAGE_BYTES:
            content = path.read_bytes()
            # The cut may fall within either field, or before it.
            is_sqlite = _MAGIC.startswith(content[: len(_MAGIC)])
            is_of_kind = kind.mark.to_bytes(4).startswith(content[_MARK_AT])
            return is_sqlite and is_of_kind
    return False


def _address(path: Path, reading: bool) -> str:
    """Create a file's folder, and return the URI by which to open it. A read-only file can only be opened to read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    address = path.absolute().as_uri()
    if not path.exists() or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        return address
    if not reading:
        raise PermissionError("it is read-only")
    if Path(f"{path}-wal").exists():
        return f"{address}?mode=ro"
    # SQLite would try to create a write-ahead log beside it. Where there is none, the file is whole.
    return f"{address}?immutable=1"


def migrate(connection: sqlite3.Connection, kind: Kind) -> None:
    """Bring a database of an earlier format up to date, atomically. The connection must have no transaction open."""
    if _pending_migrations(connection, kind):
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            # Another process may have got there first.
            for migration in _pending_migrations(connection, kind):
                migration(connection)
            connection.execute(f"PRAGMA user_version = {kind.format}")


@contextmanager
def up_to_date(connection: sqlite3.Connection, kind: Kind) -> Iterator[sqlite3.Connection]:
    """Yield the database for reading or, if its format is an earlier one, a migrated copy in memory."""
    if not _pending_migrations(connection, kind):
        yield connection
        return
    with closing(sqlite3.connect(":memory:")) as copy:
        connection.backup(copy)
        migrate(copy, kind)
        yield copy


def salvage(connection: sqlite3.Connection, copy: Path) -> bool:
    """If the database's structure is damaged, rebuild it from its readable rows. Return whether it was.

    The damaged database is first backed up to `copy`. It is rebuilt in a temporary file, which then overwrites it.
    """
    try:
        if connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]:
            return False
    except sqlite3.DatabaseError as error:
        if not error.sqlite_errorname.startswith("SQLITE_CORRUPT"):
            raise
    # SQLite would not write over an earlier copy that is damaged too.
    copy.unlink(missing_ok=True)
    # An empty name makes a temporary file.
    with closing(sqlite3.connect("")) as rebuilt, closing(sqlite3.connect(copy)) as backup:
        connection.backup(backup)
        for name in ("application_id", "user_version"):
            rebuilt.execute(f"PRAGMA {name} = {_pragma(connection, name)}")
        for table, schema in connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall():
            rebuilt.execute(schema)
            for row in readable_rows(connection, table):
                placeholders = ", ".join("?" * len(row))
                rebuilt.execute(f"INSERT OR IGNORE INTO {table} VALUES ({placeholders})", row)
        rebuilt.commit()
        rebuilt.backup(connection)
    return True


def readable_rows(connection: sqlite3.Connection, table: str, columns: str = "*") -> Iterator[tuple[Any, ...]]:
    """Yield a table's rows, each fetched by itself, so that a damaged page costs only those on it.

    Parameters
    ----------
    table : str
        The name of a table with rowids. It goes into the SQL unquoted.
    columns : str
        Those to read, as SQL. The first columns of a long row may survive its last.
    """
    try:
        rowids: Iterable[int] = [rowid for [rowid] in connection.execute(f"SELECT rowid FROM {table} NOT INDEXED")]
    except sqlite3.DatabaseError:
        # The table cannot be scanned, so try every rowid that a file of this size could hold.
        rowids = range(1, _pragma(connection, "page_count") * _MOST_ROWS_A_PAGE)
    for rowid in rowids:
        with suppress(sqlite3.DatabaseError):
            yield from connection.execute(f"SELECT {columns} FROM {table} WHERE rowid = ?", [rowid]).fetchall()


def _pending_migrations(connection: sqlite3.Connection, kind: Kind) -> tuple[Callable[[sqlite3.Connection], None], ...]:
    version = _pragma(connection, "user_version")
    return kind.migrations[version - 1 :]


@contextmanager
def _explained(path: Path | None, kind: Kind, caught: type[Exception] = Exception) -> Iterator[None]:
    """Turn errors of the type `caught` into a `DataError`, with advice that depends on SQLite's error code."""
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
