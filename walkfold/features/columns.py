"""The columns of `X`: lags of the series, lags of other symbols' returns, and exogenous features."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from walkfold.errors import ConfigError, Option
from walkfold.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from walkfold.features.dataset import Dataset

RowSet = range | Ints
"""Rising row numbers. An unbroken block is a range, which costs nothing however long it is."""


def take(values: Floats, rows: RowSet, lag: int = 0) -> Floats:
    """Return the values `lag` places before each row: a view for a range, and a copy for an array."""
    if isinstance(rows, range):
        return values[rows.start - lag : rows.stop - lag]
    return values[rows - lag]


def as_index(rows: RowSet) -> slice | Ints:
    return slice(rows.start, rows.stop) if isinstance(rows, range) else rows


def shifted(rows: RowSet, by: int) -> RowSet:
    if isinstance(rows, range):
        return range(rows.start + by, rows.stop + by)
    return rows + by


class PeerReturns(NamedTuple):
    """The other symbols' log returns that became known over each value's bar: shape (n_values, n_peers)."""

    names: tuple[str, ...]
    returns: Floats


class Exogenous(NamedTuple):
    """The features that come from outside the series' own past.

    Attributes
    ----------
    names, origins : tuple of str
        Each column's name, and the entry of the `features` option that made it.
    table : numpy.ndarray
        Shape (n_values + 1, n_features). The last row is that of the close which is being forecast.
    """

    names: tuple[str, ...]
    origins: tuple[str, ...]
    table: Floats

    def columns(self, kept: list[int]) -> "Exogenous | None":
        """Return some of the columns, or None for none."""
        if not kept:
            return None
        names = tuple(self.names[column] for column in kept)
        origins = tuple(self.origins[column] for column in kept)
        return Exogenous(names, origins, self.table[:, kept])


class Features(NamedTuple):
    """Which columns a dataset's `X` has. They are built from views when needed, so that a wide table takes no memory.

    Attributes
    ----------
    lags, cross_lags : int
        How many of the latest values of the series are used, and how many returns of each peer.
    peer_columns : tuple of int
        Which of the dataset's `peer_returns` are used.
    peers, exogenous : tuple of str
        The names of those peers, and of the dataset's exogenous features.
    """

    lags: int = 0
    cross_lags: int = 0
    peer_columns: tuple[int, ...] = ()
    peers: tuple[str, ...] = ()
    exogenous: tuple[str, ...] = ()

    @classmethod
    def of_moving_peers(cls, dataset: "Dataset") -> "Features":
        """Take the peers whose prices moved, with no lags as yet. One that is not listed explains nothing."""
        if dataset.peer_returns is None:
            raise ConfigError(f"{Option('cross_lags')} needs several symbols in one run. Give more, or leave it out.")
        names, returns = dataset.peer_returns
        moved = np.flatnonzero(take(returns, dataset.end_rows).any(axis=0)).tolist()
        return cls(peer_columns=tuple(moved), peers=tuple(names[column] for column in moved))

    @property
    def outside_count(self) -> int:
        """How many of the columns come from outside the series."""
        return self.cross_lags * len(self.peers) + len(self.exogenous)

    @property
    def outside_names(self) -> list[str]:
        crossed = [f"{peer} lag{lag}" for lag in range(1, self.cross_lags + 1) for peer in self.peers]
        return [*crossed, *self.exogenous]

    @property
    def names(self) -> list[str]:
        return [*(f"lag{lag}" for lag in range(1, self.lags + 1)), *self.outside_names]

    def series_lags(self, dataset: "Dataset", rows: RowSet) -> list[Floats]:
        """Return an array for each lag of the series, lag 1 first."""
        return [take(dataset.values, rows, lag) for lag in range(1, self.lags + 1)]

    def outside(self, dataset: "Dataset", rows: RowSet) -> Floats:
        """Return the columns from outside the series, transposed: shape (n_features, n_rows)."""
        parts = []
        if dataset.peer_returns is not None:
            for lag in range(1, self.cross_lags + 1):
                parts.append(take(dataset.peer_returns.returns, rows, lag)[:, self.peer_columns].T)
        if self.exogenous and dataset.exogenous is not None:
            parts.append(take(dataset.exogenous.table, rows).T)
        return np.concatenate(parts) if parts else np.empty((0, len(rows)))

    def matrix(self, dataset: "Dataset", rows: RowSet) -> Floats:
        """Return shape (n_rows, n_features), in the order of `names`."""
        return np.column_stack([*self.series_lags(dataset, rows), self.outside(dataset, rows).T])

    def latest_cross_lags(self, dataset: "Dataset") -> tuple[float, ...]:
        """Return the peers' lags for the row that is being forecast."""
        row = len(dataset.values)
        lags_alone = self._replace(exogenous=())
        return tuple(lags_alone.outside(dataset, range(row, row + 1))[:, 0].tolist())

    def advance(self, state: tuple[float, ...], value: float, peer_returns: Sequence[float]) -> tuple[float, ...]:
        """Move a row's lags on by one bar. `state` holds those of the series, newest first, and then the peers'.

        Past the next bar the `peer_returns` are not known. They are then empty, and count as zero.
        """
        own_lags = len(state) - self.cross_lags * len(self.peers)
        moved = (value, *state)[:own_lags]
        if own_lags == len(state):
            return moved
        newest = [peer_returns[column] if len(peer_returns) else 0.0 for column in self.peer_columns]
        return (*moved, *newest, *state[own_lags : -len(self.peers)])
