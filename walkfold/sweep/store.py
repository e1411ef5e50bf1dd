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

# How the figures, sums and squares of `Scores` are stored.
_DTYPES = ("<f8", "<f4", "<f4")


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
    return [table.astype(dtype, copy=False).tobytes() for table, dtype in zip(scores, _DTYPES, strict=True)]


class _ForecastCache:
    """The forecasts of each model setting, by its key."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def __contains__(self, key: str) -> bool:
        return self._packed(key) is not None

    def __getitem__(self, key: str) -> Forecasts:
        packed = self._packed(key)
        if packed is None:
            raise DataError("A model's forecasts are missing from the store, or damaged. Run the sweep again.")
        return unpack(packed)

    def _packed(self, key: str) -> bytes | None:
        """Return the stored bytes, or None if they are missing or damaged."""
        rows = self._db.execute("SELECT packed, checksum FROM forecasts WHERE model = ?", [key]).fetchall()
        return next((packed for packed, crc in rows if checksum(key, packed) == crc), None)

    def add(self, key: str, packed: bytes) -> None:
        with self._db:
            self._db.execute("REPLACE INTO forecasts VALUES (?, ?, ?)", [key, packed, checksum(key, packed)])


class Store:
    """The part of a store that is about some prices, scored on one stretch of bars."""

    def __init__(self, connection: sqlite3.Connection, location: Location, bars: str, data: Collection[str]) -> None:
        self._db = connection
        self._bars = bars
        self._data = data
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
        """Commit a note of work that a sweep has done. It goes in the table of forecasts, under the sweep's key.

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
        # The key of each piece of work is followed by that of its entry.
        return dict(zip(keys[::2], keys[1::2], strict=True))

    def forget_progress(self, sweep: str) -> None:
        """Mark a sweep as ended, so that there is nothing to resume."""
        with self._db:
            self._db.execute("DELETE FROM forecasts WHERE model GLOB ?", [f"{sweep} *"])

    def finished(self) -> set[bytes]:
        """Return the key of every finished cell."""
        return {key for keys, _ in self._commits() for key in keys}

    def trials(self) -> tuple[dict[bytes, int], Scores]:
        """Return each distinct cell's row by its key, and their scores, in an order that ignores when they were run."""
        row_of_key = {key: row for row, key in enumerate(sorted(self.finished()))}
        scores = Scores.blank(len(row_of_key))
        for keys, blobs in self._commits("figures", "sums", "squares"):
            # Another process may have committed cells since the keys were listed.
            is_listed = [key in row_of_key for key in keys]
            rows = [row_of_key[key] for key in keys if key in row_of_key]
            for table, blob, dtype in zip(scores, blobs, _DTYPES, strict=True):
                table[rows] = np.frombuffer(blob, dtype).reshape(len(keys), -1)[is_listed]
        return row_of_key, scores

    def count_trials(self, trials: Records, markets: Sequence[MarketData], first_scored: pd.Timestamp) -> Tally:
        """Record the sweep's trials, and count them with all others on its prices."""
        return count_trials([(trials, None)], markets, first_scored, self._location, self._db)

    def _commits(self, *columns: str) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """Yield the keys of each set of cells that was committed together, and its blob from each of these columns."""
        selected = ", ".join(["keys", *columns])
        query = f"SELECT {selected} FROM cells WHERE bars = ? AND data = ?"
        for data in self._data:
            for keys, *blobs in self._db.execute(query, [self._bars, data]):
                yield split_keys(keys), blobs
