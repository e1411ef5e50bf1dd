"""The file that keeps trials and a sweep's cells: where it is, its format, and its repair."""

import logging
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from walkfold.errors import ConfigError, DataError, Option
from walkfold.metrics.luck import BLOCKS
from walkfold.report.folder import RESULTS, check_writable
from walkfold.utils.arrays import grouped
from walkfold.utils.database import Kind, is_cut_short, is_stump, migrate, open_database, readable_rows, salvage

logger = logging.getLogger("walkfold")

STORE_NAME = "sweep.sqlite"
SHARED_STORE = RESULTS / STORE_NAME
KEY_BYTES = 16
# A row of `cells` has this many columns before its checksums, which format 1 lacks. The first few identify its cells.
_CELL_COLUMNS = 6
_KEY_COLUMNS = 3


def checksum(*values: Any) -> int:
    """Return the CRC-32 of a row's columns. Whatever is not bytes counts as its text."""
    crc = 0
    for value in values:
        encoded = value if isinstance(value, bytes) else str(value).encode()
        crc = zlib.crc32(encoded, crc)
    return crc


def with_checksums(row: Sequence[Any]) -> tuple[Any, ...]:
    """Add the checksums to a row of cells. The keys have their own, so that cells with damaged figures still count."""
    return (*row, checksum(*row[:_KEY_COLUMNS]), checksum(*row))


def _to_format_2(connection: sqlite3.Connection) -> None:
    """Give every cell its checksum. The forecasts go, since their keys hold the digest of another version's source."""
    connection.create_function("checksum", -1, checksum)
    connection.execute("ALTER TABLE cells ADD COLUMN keys_checksum INTEGER")
    connection.execute("ALTER TABLE cells ADD COLUMN checksum INTEGER")
    connection.execute(
        "UPDATE cells SET keys_checksum = checksum(bars, data, keys), "
        "checksum = checksum(bars, data, keys, figures, sums, squares)"
    )
    connection.execute("DROP TABLE tapes")
    connection.execute("CREATE TABLE forecasts (model TEXT PRIMARY KEY, packed BLOB, checksum INTEGER)")


# `version` is the digest of the prices that a run or sweep used. `prices` has a `PriceSample` of each of its markets,
# and `attempts` an `Attempt`, with their arrays as little-endian bytes.
_TRIAL_TABLES = {
    "prices": "version TEXT, digest TEXT, moves INTEGER, instants BLOB, returns BLOB, checksum INTEGER, "
    "PRIMARY KEY (version, digest)",
    "attempts": "key TEXT PRIMARY KEY, version TEXT, trials BLOB, gains BLOB, checksum INTEGER",
}
_CREATE_TRIAL_TABLES = [f"CREATE TABLE IF NOT EXISTS {name} ({columns});" for name, columns in _TRIAL_TABLES.items()]


def _to_format_3(connection: sqlite3.Connection) -> None:
    """The cells stay as they are, and count as trials by their digest."""
    for statement in _CREATE_TRIAL_TABLES:
        connection.execute(statement)


# `bars` and `data` are digests of the scored times and of the prices. A row of `cells` holds many: 16-byte keys,
# then little-endian arrays with a row per cell: figures (doubles), sums and squares (singles). Checksums are CRC-32.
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
    """
    + "".join(_CREATE_TRIAL_TABLES),
    (_to_format_2, _to_format_3),
    is_salvaged=True,
)
ADD_CELLS = "INSERT INTO cells VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
ADD_FAILURE = "INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?)"
_ADD_NEW_FAILURE = "INSERT OR IGNORE INTO failures VALUES (?, ?, ?, ?)"
_DAMAGED = "Its entry was damaged."


class Location(NamedTuple):
    """Where a job's trials are counted.

    Attributes
    ----------
    path : Path or None
        The store. Without one, only this process counts them.
    also : Path or None
        Another store, whose trials are copied in. It stays as it is.
    stands_alone : bool
        Whether the user named the store, so that no trial outside it counts.
    """

    path: Path | None = None
    also: Path | None = None
    stands_alone: bool = False

    @classmethod
    def of(cls, store: Path | None, out: Path | None) -> "Location":
        """Choose the store, and refuse an unusable one before the work is done.

        Parameters
        ----------
        store, out : Path or None
            The options of those names. With `out` alone, it is the working folder's store.
        """
        if store:
            path = store.expanduser()
            if path.is_dir():
                path /= STORE_NAME
            location = cls(path, stands_alone=True)
        elif out:
            location = cls._for_folder(out.expanduser())
        else:
            location = cls()
        if location.path and location.path.exists() and not is_stump(location.path, STORE):
            # Opening it raises the error, if there is one.
            with open_database(location.path, STORE):
                pass
        return location

    @classmethod
    def _for_folder(cls, out: Path) -> "Location":
        """Use the working folder's store, and take in any in `out`. That one serves if the first cannot be written."""
        in_out = out / STORE_NAME
        try:
            check_writable(RESULTS)
        except ConfigError:
            logger.warning("%s cannot be written, so only the trials in %s count.", RESULTS, in_out)
            return cls(in_out)
        if in_out.is_file() and in_out.stat().st_size > 0 and in_out.resolve() != SHARED_STORE.resolve():
            return cls(SHARED_STORE, also=in_out)
        return cls(SHARED_STORE)


@contextmanager
def open_file(location: Location) -> Iterator[sqlite3.Connection]:
    """Open a store, repair it if it is damaged, and bring it up to date. Without a path, it is in memory."""
    path = location.path
    if path and is_stump(path, STORE):
        _set_aside(path)
    with open_database(path, STORE) as connection:
        # Damaged text must not stop the reading of what is whole.
        connection.text_factory = _as_text
        if path:
            _repair(connection, path)
        migrate(connection, STORE)
        if location.also and not is_stump(location.also, STORE):
            _copy_from(location.also, connection)
        yield connection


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
            f"The sweep store {path} is cut short, and cannot be moved aside: {error.strerror}.\n"
            f"Name another {Option('store')}."
        ) from error
    logger.warning("%s was cut short before its first trial, and is begun anew. The old file is %s.", path, copy)


def _repair(store: sqlite3.Connection, path: Path) -> None:
    """Rebuild a damaged store from what can be read. Cells that lost their figures are kept as failures."""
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
    """Yield, as failures, the cells of a truncated file whose keys came before the cut and whose figures came after.

    Their checksums are lost too, but the keys can be trusted, since a cut alters nothing before it.
    """
    if not is_cut_short(store, path):
        return
    intact = set()
    for row in readable_rows(store, "cells"):
        bars, _, keys = row[:_KEY_COLUMNS]
        has_checksums = len(row) > _CELL_COLUMNS
        if not has_checksums or checksum(*row[:_CELL_COLUMNS]) == row[-1]:
            intact.add((bars, keys))
    for bars, data, keys in readable_rows(store, "cells", "bars, data, keys"):
        if not isinstance(keys, bytes) or (bars, keys) in intact:
            continue
        for key in split_keys(keys):
            # The missing part of a page reads as zeros.
            if not key.endswith(b"\0\0"):
                yield bars, data, key, _DAMAGED


def _copy_from(path: Path, store: sqlite3.Connection) -> None:
    """Copy into a store the cells, failures and attempts of another that it lacks. The other may be of any format."""
    with open_database(path, STORE, reading=True) as source, store:
        present = set(store.execute("SELECT bars, keys FROM cells"))
        for row in readable_rows(source, "cells"):
            bars, _, keys = row[:_KEY_COLUMNS]
            if (bars, keys) in present:
                continue
            has_checksums = len(row) > _CELL_COLUMNS
            store.execute(ADD_CELLS, row if has_checksums else with_checksums(row))
        store.executemany(_ADD_NEW_FAILURE, readable_rows(source, "failures"))
        store.executemany(_ADD_NEW_FAILURE, _trials_cut_off(source, path))
        tables = {name for [name] in source.execute("SELECT name FROM sqlite_master")}
        for table in tables & _TRIAL_TABLES.keys():
            for row in readable_rows(source, table):
                placeholders = ", ".join("?" * len(row))
                store.execute(f"INSERT OR IGNORE INTO {table} VALUES ({placeholders})", row)


def drop_damaged_cells(store: sqlite3.Connection, data: Collection[str]) -> None:
    """Delete the cells that fail their checksum. Those whose keys are whole become failures, and so remain trials."""
    rowids = [rowid for rowid, digest in store.execute("SELECT rowid, data FROM cells") if digest in data]
    damaged = []
    for rowid in rowids:
        rows = store.execute("SELECT * FROM cells WHERE rowid = ?", [rowid]).fetchall()
        for *row, keys_checksum, row_checksum in rows:
            if checksum(*row) == row_checksum:
                continue
            bars, digest, keys = row[:_KEY_COLUMNS]
            failures = []
            if checksum(bars, digest, keys) == keys_checksum:
                failures = [(bars, digest, key, _DAMAGED) for key in split_keys(keys)]
            damaged.append((rowid, failures))
    if not damaged:
        return
    with store:
        for rowid, failures in damaged:
            store.execute("DELETE FROM cells WHERE rowid = ?", [rowid])
            store.executemany(ADD_FAILURE, failures)
    logger.warning("Some cells in the store were damaged. A sweep computes those that it needs again.")


def split_keys(keys: bytes) -> list[bytes]:
    """Return the cells' keys one by one."""
    return [keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES)]


def short_keys(keys: Sequence[bytes]) -> Any:
    """Return the first eight bytes of each digest, as a number."""
    return np.frombuffer(b"".join(key[:8] for key in keys), "<u8")


def cell_keys(store: sqlite3.Connection, digest: str) -> Any:
    """Return the `short_keys` of all cells on some prices, finished or failed."""
    query = "SELECT keys FROM cells WHERE data = ?1 UNION ALL SELECT key FROM failures WHERE data = ?1"
    all_keys = []
    for [keys] in store.execute(query, [digest]):
        # A damaged column may have any type.
        if isinstance(keys, bytes):
            all_keys += split_keys(keys)
    return short_keys(all_keys)


def cell_sums(store: sqlite3.Connection, digest: str) -> Iterator[tuple[Any, Any]]:
    """Yield, for each stretch of bars on some prices, the cells' `short_keys` and their returns summed by block."""
    rows = store.execute("SELECT bars, keys, sums FROM cells WHERE data = ?", [digest])
    for parts in grouped((bars, (keys, sums)) for bars, keys, sums in rows).values():
        all_keys = b"".join(keys for keys, _ in parts)
        all_sums = b"".join(sums for _, sums in parts)
        yield short_keys(split_keys(all_keys)), np.frombuffer(all_sums, "<f4").reshape(-1, BLOCKS)
