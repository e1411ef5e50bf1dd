"""The store of a sweep: finished cells and forecasts, committed as they arrive and checked before they are used."""

import hashlib
import logging
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from walkfold.errors import DataError
from walkfold.sweep.scores import Scores
from walkfold.utils.database import Kind, is_cut_short, is_stump, migrate, open_database, readable_rows, salvage
from walkfold.validators import Forecasts
from walkfold.validators.forecasts import unpack

logger = logging.getLogger("walkfold")

_TYPES = ("<f8", "<f4", "<f4")
KEY_BYTES = 16


def _checksum(*values: Any) -> int:
    checksum = 0
    for value in values:
        checksum = zlib.crc32(value if isinstance(value, bytes) else str(value).encode(), checksum)
    return checksum


def _with_checksums(row: Sequence[Any]) -> tuple[Any, ...]:
    """The keys have a checksum of their own, so that cells whose figures are lost still count as trials."""
    return (*row, _checksum(*row[:3]), _checksum(*row))


def _to_format_2(connection: sqlite3.Connection) -> None:
    """Give every cell its checksum. The forecasts go, since their keys hold the digest of another version's source."""
    connection.create_function("checksum", -1, _checksum)
    connection.execute("ALTER TABLE cells ADD COLUMN keys_checksum INTEGER")
    connection.execute("ALTER TABLE cells ADD COLUMN checksum INTEGER")
    connection.execute(
        "UPDATE cells SET keys_checksum = checksum(bars, data, keys), "
        "checksum = checksum(bars, data, keys, figures, sums, squares)"
    )
    connection.execute("DROP TABLE tapes")
    connection.execute("CREATE TABLE forecasts (model TEXT PRIMARY KEY, packed BLOB, checksum INTEGER)")


# `bars` and `data` are digests of the scored times and of the prices. A row of `cells` holds many: 16-byte keys,
# then a line for each of little-endian figures (doubles), sums and squares (singles). Checksums are CRC-32.
# `forecasts` holds what can be made again: packed forecasts and, under a sweep's key and a space, its progress.
STORE = Kind(
    "sweep store",
    0x57465357,
    """
    CREATE TABLE IF NOT EXISTS cells (
        bars TEXT, data TEXT, keys BLOB, figures BLOB, sums BLOB, squares BLOB, keys_checksum INTEGER, checksum INTEGER
    );
    CREATE TABLE IF NOT EXISTS failures (bars TEXT, data TEXT, key BLOB, error TEXT, PRIMARY KEY (bars, key));
    CREATE TABLE IF NOT EXISTS forecasts (model TEXT PRIMARY KEY, packed BLOB, checksum INTEGER);
    """,
    (_to_format_2,),
    is_salvaged=True,
)
_ADD_CELLS = "INSERT INTO cells VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_ADD_FAILURE = "INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?)"
_ADD_NEW_FAILURE = "INSERT OR IGNORE INTO failures VALUES (?, ?, ?, ?)"
_DAMAGED = "Its entry was damaged."


@contextmanager
def open_store(path: Path | None, bars: str, data: Collection[str], also: Path | None = None) -> Iterator["Store"]:
    """Open a store, and repair it if it is damaged.

    Parameters
    ----------
    path : Path or None
        Its SQLite file. None keeps it in memory.
    bars : str
        The digest of the scored times.
    data : collection of str
        The digests of the prices that the sweep trades.
    also : Path, optional
        Another store, whose trials are copied in. It stays as it is.
    """
    if path and is_stump(path, STORE):
        _set_aside(path)
    with open_database(path, STORE) as connection:
        # Damaged text must not stop the reading of what is whole.
        connection.text_factory = _as_text
        if path:
            _repair(connection, path)
        migrate(connection, STORE)
        if also and not is_stump(also, STORE):
            _take_in(also, connection)
        _drop_damaged_cells(connection, data)
        yield Store(connection, bars, data)


def _as_text(stored: bytes) -> str:
    return stored.decode(errors="replace")


def _damaged_copy(path: Path) -> Path:
    return path.with_name(f"{path.name}.damaged")


def _set_aside(path: Path) -> None:
    copy = _damaged_copy(path)
    try:
        path.replace(copy)
    except OSError as error:
        raise DataError(
            f"The sweep store {path} is cut short, and cannot be moved aside: {error.strerror}.\nName another --store."
        ) from error
    logger.warning("%s was cut short before its first trial, and is begun anew. The old file is %s.", path, copy)


def _repair(store: sqlite3.Connection, path: Path) -> None:
    cut_off = list(_trials_cut_off(store, path))
    copy = _damaged_copy(path)
    if salvage(store, copy):
        logger.warning(
            "%s was damaged, and is rebuilt from what can be read, so it may count too few trials. The old file is %s.",
            path,
            copy,
        )
    with store:
        store.executemany(_ADD_NEW_FAILURE, cut_off)


def _trials_cut_off(store: sqlite3.Connection, path: Path) -> Iterator[tuple[str, str, bytes, str]]:
    """Yield, as failures, the cells whose keys come before the place where the file was cut, and their figures after.

    Their checksums are lost too, but a cut alters nothing before it.
    """
    if not is_cut_short(store, path):
        return
    rows = readable_rows(store, "cells")
    # Format 1 has no checksums.
    whole = {(row[0], row[2]) for row in rows if len(row) == 6 or _checksum(*row[:6]) == row[-1]}
    for bars, data, keys in readable_rows(store, "cells", "bars, data, keys"):
        if isinstance(keys, bytes) and (bars, keys) not in whole:
            # The missing part of a page reads as zeros.
            yield from ((bars, data, key, _DAMAGED) for key in _split(keys) if not key.endswith(bytes(2)))


def _take_in(path: Path, store: sqlite3.Connection) -> None:
    with open_database(path, STORE, reading=True) as source, store:
        known = set(store.execute("SELECT bars, keys FROM cells"))
        for row in readable_rows(source, "cells"):
            if (row[0], row[2]) not in known:
                store.execute(_ADD_CELLS, row if len(row) > 6 else _with_checksums(row))
        store.executemany(_ADD_NEW_FAILURE, readable_rows(source, "failures"))
        store.executemany(_ADD_NEW_FAILURE, _trials_cut_off(source, path))


def _drop_damaged_cells(store: sqlite3.Connection, data: Collection[str]) -> None:
    rowids = [rowid for rowid, owner in store.execute("SELECT rowid, data FROM cells") if owner in data]
    damaged = []
    for rowid in rowids:
        for *row, keys_checksum, checksum in store.execute("SELECT * FROM cells WHERE rowid = ?", [rowid]).fetchall():
            if _checksum(*row) != checksum:
                keys = _split(row[2]) if _checksum(*row[:3]) == keys_checksum else []
                damaged.append((rowid, [(*row[:2], key, _DAMAGED) for key in keys]))
    if not damaged:
        return
    with store:
        for rowid, failures in damaged:
            store.execute("DELETE FROM cells WHERE rowid = ?", [rowid])
            store.executemany(_ADD_FAILURE, failures)
    logger.warning("Some cells in the store were damaged. Those of this sweep are computed again.")


def _split(keys: bytes) -> list[bytes]:
    return [keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES)]


def pack_scores(scores: Scores) -> list[bytes]:
    """Return the figures, sums and squares as the store keeps them.

    Parameters
    ----------
    scores : Scores
        Those of any number of cells.
    """
    return [table.astype(kind, copy=False).tobytes() for table, kind in zip(scores, _TYPES, strict=True)]


class _ForecastCache:
    """The forecasts of each model setting, by its key."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def __contains__(self, key: str) -> bool:
        return self._packed(key) is not None

    def __getitem__(self, key: str) -> list[Forecasts]:
        packed = self._packed(key)
        if packed is None:
            raise DataError("The store has lost a model's forecasts, and they could not be made again. Run it again.")
        return unpack(packed)

    def _packed(self, key: str) -> bytes | None:
        rows = self._db.execute("SELECT packed, checksum FROM forecasts WHERE model = ?", [key]).fetchall()
        return next((packed for packed, checksum in rows if _checksum(key, packed) == checksum), None)

    def add(self, key: str, packed: bytes) -> None:
        with self._db:
            self._db.execute("REPLACE INTO forecasts VALUES (?, ?, ?)", [key, packed, _checksum(key, packed)])


class Store:
    """The part of a store that is about some prices, scored on one stretch of bars.

    Parameters
    ----------
    connection : sqlite3.Connection
        To a database in the current format.
    bars : str
        The digest of the scored times.
    data : collection of str
        The digests of the prices.
    """

    def __init__(self, connection: sqlite3.Connection, bars: str, data: Collection[str]) -> None:
        self._db, self._bars, self._data = connection, bars, data
        self.forecasts = _ForecastCache(connection)

    def add_cells(self, data: str, keys: Sequence[bytes], scores: Scores) -> None:
        """Commit finished cells.

        Parameters
        ----------
        data : str
            The digest of the prices that they traded.
        keys : sequence of bytes
            Each cell's 16-byte key.
        scores : Scores
            A line for each key.
        """
        tables = pack_scores(scores)
        with self._db:
            self._db.execute(_ADD_CELLS, _with_checksums([self._bars, data, b"".join(keys), *tables]))

    def add_failures(self, data: str, keys: Sequence[bytes], error: str) -> None:
        """Commit cells that failed, so that they count as trials.

        Parameters
        ----------
        data : str
            The digest of the prices that they were to trade.
        keys : sequence of bytes
            Each cell's 16-byte key.
        error : str
            Why they failed.
        """
        with self._db:
            self._db.executemany(_ADD_FAILURE, ((self._bars, data, key, error) for key in keys))

    def add_progress(self, sweep: str, entries: Mapping[bytes, bytes]) -> None:
        """Commit a note of work that a sweep has done.

        Parameters
        ----------
        sweep : str
            The digest of its plan.
        entries : mapping
            The key under which each outcome is kept, by the key of the work.
        """
        packed = b"".join(work + entry for work, entry in entries.items())
        self.forecasts.add(f"{sweep} {hashlib.sha256(packed).hexdigest()}", packed)

    def progress(self, sweep: str) -> dict[bytes, bytes]:
        """Return all that `add_progress` has noted, unless it is damaged.

        Parameters
        ----------
        sweep : str
            The digest of its plan.
        """
        rows = self._db.execute("SELECT * FROM forecasts WHERE model GLOB ?", [f"{sweep} *"])
        keys = _split(b"".join(packed for name, packed, checksum in rows if _checksum(name, packed) == checksum))
        return dict(zip(keys[::2], keys[1::2], strict=True))

    def forget_progress(self, sweep: str) -> None:
        """Mark a sweep as ended, so that there is nothing to resume.

        Parameters
        ----------
        sweep : str
            The digest of its plan.
        """
        with self._db:
            self._db.execute("DELETE FROM forecasts WHERE model GLOB ?", [f"{sweep} *"])

    def failures(self) -> set[bytes]:
        rows = self._db.execute("SELECT data, key FROM failures WHERE bars = ?", [self._bars])
        return {key for owner, key in rows if owner in self._data}

    def finished(self) -> set[bytes]:
        return {key for keys, _ in self._rows("") for key in keys}

    def trials(self) -> tuple[dict[bytes, int], Scores]:
        """Return every distinct cell, in an order that does not depend on when it was run."""
        lines = {key: line for line, key in enumerate(sorted(self.finished()))}
        scores = Scores.blank(len(lines))
        for keys, blobs in self._rows(", figures, sums, squares"):
            at = [lines[key] for key in keys if key in lines]
            for table, blob, kind in zip(scores, blobs, _TYPES, strict=True):
                table[at] = np.frombuffer(blob, kind).reshape(len(keys), -1)[[key in lines for key in keys]]
        return lines, scores

    def on_other_bars(self) -> list["Store"]:
        """Return the parts that scored the same prices on other stretches."""
        rows = self._db.execute("SELECT bars, data FROM cells UNION SELECT bars, data FROM failures").fetchall()
        stretches = {bars for bars, owner in rows if owner in self._data and bars != self._bars}
        return [Store(self._db, bars, self._data) for bars in stretches]

    def _rows(self, more: str) -> Iterator[tuple[list[bytes], list[bytes]]]:
        query = f"SELECT keys{more} FROM cells WHERE bars = ? AND data = ?"
        for data in self._data:
            for keys, *blobs in self._db.execute(query, [self._bars, data]):
                yield _split(keys), blobs
