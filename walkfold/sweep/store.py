"""A sweep's finished cells and forecasts in the store, committed as they arrive and checked before they are used."""

import hashlib
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds import MarketData
from walkfold.sweep.scores import Scores
from walkfold.trials import Location, Tally, count_trials, open_file
from walkfold.trials.store import ADD_CELLS, ADD_FAILURE, checksum, drop_damaged_cells, split_keys, with_checksums
from walkfold.utils.arrays import Records
from walkfold.validators import Forecasts
from walkfold.validators.forecasts import unpack

_TYPES = ("<f8", "<f4", "<f4")


@contextmanager
def open_store(location: Location, bars: str, data: Collection[str]) -> Iterator["Store"]:
    """Open a store for a sweep.

    Parameters
    ----------
    location : Location
        Without a path, the store is in memory.
    bars : str
        The digest of the scored times.
    data : collection of str
        The digests of the prices that the sweep trades.
    """
    with open_file(location) as connection:
        drop_damaged_cells(connection, data)
        yield Store(connection, location, bars, data)


def pack_scores(scores: Scores) -> list[bytes]:
    """Return the figures, sums and squares as the store keeps them."""
    return [table.astype(kind, copy=False).tobytes() for table, kind in zip(scores, _TYPES, strict=True)]


class _ForecastCache:
    """The forecasts of each model setting, by its key."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def __contains__(self, key: str) -> bool:
        return self._packed(key) is not None

    def __getitem__(self, key: str) -> Forecasts:
        packed = self._packed(key)
        if packed is None:
            raise DataError("The store has lost a model's forecasts, and they could not be made again. Run it again.")
        return unpack(packed)

    def _packed(self, key: str) -> bytes | None:
        rows = self._db.execute("SELECT packed, checksum FROM forecasts WHERE model = ?", [key]).fetchall()
        return next((packed for packed, crc in rows if checksum(key, packed) == crc), None)

    def add(self, key: str, packed: bytes) -> None:
        with self._db:
            self._db.execute("REPLACE INTO forecasts VALUES (?, ?, ?)", [key, packed, checksum(key, packed)])


class Store:
    """The part of a store that is about some prices, scored on one stretch of bars."""

    def __init__(self, connection: sqlite3.Connection, location: Location, bars: str, data: Collection[str]) -> None:
        self._db, self._bars, self._data = connection, bars, data
        self._location = location
        self.forecasts = _ForecastCache(connection)

    def add_cells(self, data: str, keys: Sequence[bytes], scores: Scores) -> None:
        """Commit finished cells."""
        tables = pack_scores(scores)
        with self._db:
            self._db.execute(ADD_CELLS, with_checksums([self._bars, data, b"".join(keys), *tables]))

    def add_failures(self, data: str, keys: Sequence[bytes], error: str) -> None:
        """Commit cells that failed, so that they count as trials."""
        with self._db:
            self._db.executemany(ADD_FAILURE, ((self._bars, data, key, error) for key in keys))

    def add_progress(self, sweep: str, entries: Mapping[bytes, bytes]) -> None:
        """Commit a note of work that a sweep has done.

        Parameters
        ----------
        entries : mapping
            The key under which each outcome is kept, by the key of the work.
        """
        packed = b"".join(work + entry for work, entry in entries.items())
        self.forecasts.add(f"{sweep} {hashlib.sha256(packed).hexdigest()}", packed)

    def progress(self, sweep: str) -> dict[bytes, bytes]:
        """Return all that `add_progress` has noted, unless it is damaged."""
        rows = self._db.execute("SELECT * FROM forecasts WHERE model GLOB ?", [f"{sweep} *"])
        keys = split_keys(b"".join(packed for name, packed, crc in rows if checksum(name, packed) == crc))
        return dict(zip(keys[::2], keys[1::2], strict=True))

    def forget_progress(self, sweep: str) -> None:
        """Mark a sweep as ended, so that there is nothing to resume."""
        with self._db:
            self._db.execute("DELETE FROM forecasts WHERE model GLOB ?", [f"{sweep} *"])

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

    def count_trials(self, trials: Records, markets: Sequence[MarketData], first_scored: pd.Timestamp) -> Tally:
        """Record the sweep's trials, and count them with all others on its prices."""
        return count_trials([(trials, None)], markets, first_scored, self._location, self._db)

    def _rows(self, more: str) -> Iterator[tuple[list[bytes], list[bytes]]]:
        query = f"SELECT keys{more} FROM cells WHERE bars = ? AND data = ?"
        for data in self._data:
            for keys, *blobs in self._db.execute(query, [self._bars, data]):
                yield split_keys(keys), blobs
