"""The store of a sweep: every finished cell and tape, committed as it arrives."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from walkfold.database import Kind
from walkfold.sweep.scores import Scores
from walkfold.sweep.tape import Tape

# `bars` and `data` are digests of the scored times and of the prices. A row of `cells` holds many: 16-byte keys,
# then a line for each of little-endian figures (doubles), sums and squares (singles).
STORE = Kind(
    "sweep store",
    0x57465357,
    """
    CREATE TABLE IF NOT EXISTS cells (bars TEXT, data TEXT, keys BLOB, figures BLOB, sums BLOB, squares BLOB);
    CREATE TABLE IF NOT EXISTS failures (bars TEXT, data TEXT, key BLOB, error TEXT, PRIMARY KEY (bars, key));
    CREATE TABLE IF NOT EXISTS tapes (model TEXT PRIMARY KEY, tape BLOB);
    """,
)
_TYPES = ("<f8", "<f4", "<f4")


class Store:
    """The part of a store that is about one stretch of `bars`."""

    def __init__(self, connection: sqlite3.Connection, bars: str) -> None:
        self._db, self._bars = connection, bars

    def has_tape(self, model: str) -> bool:
        return bool(self._db.execute("SELECT count(*) FROM tapes WHERE model = ?", [model]).fetchone()[0])

    def tape(self, model: str) -> Tape:
        return Tape.from_bytes(self._db.execute("SELECT tape FROM tapes WHERE model = ?", [model]).fetchone()[0])

    def add_tape(self, model: str, tape: Tape) -> None:
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO tapes VALUES (?, ?)", [model, tape.to_bytes()])

    def add_cells(self, data: str, keys: Sequence[bytes], scores: Scores) -> None:
        tables = [table.astype(kind, copy=False).tobytes() for table, kind in zip(scores, _TYPES, strict=True)]
        with self._db:
            self._db.execute("INSERT INTO cells VALUES (?, ?, ?, ?, ?, ?)", [self._bars, data, b"".join(keys), *tables])

    def add_failures(self, data: str, keys: Sequence[bytes], error: str) -> None:
        with self._db:
            rows = ((self._bars, data, key, error) for key in keys)
            self._db.executemany("INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?)", rows)

    def failures(self, data: Collection[str]) -> set[bytes]:
        rows = self._db.execute("SELECT data, key FROM failures WHERE bars = ?", [self._bars])
        return {key for owner, key in rows if owner in data}

    def finished(self, data: Collection[str]) -> set[bytes]:
        return {key for keys, _ in self._rows(data, "") for key in keys}

    def trials(self, data: Collection[str]) -> tuple[dict[bytes, int], Scores]:
        """Return every distinct cell on this data, in an order that does not depend on when it was run."""
        lines = {key: line for line, key in enumerate(sorted(self.finished(data)))}
        scores = Scores.blank(len(lines))
        for keys, blobs in self._rows(data, ", figures, sums, squares"):
            at = [lines[key] for key in keys if key in lines]
            for table, blob, kind in zip(scores, blobs, _TYPES, strict=True):
                table[at] = np.frombuffer(blob, kind).reshape(len(keys), -1)[[key in lines for key in keys]]
        return lines, scores

    def _rows(self, data: Collection[str], more: str) -> Iterator[tuple[list[bytes], list[bytes]]]:
        for owner, keys, *blobs in self._db.execute(f"SELECT data, keys{more} FROM cells WHERE bars = ?", [self._bars]):
            if owner in data:
                yield [keys[at : at + 16] for at in range(0, len(keys), 16)], blobs
