"""The training and test rows of one cross-validation, as positions among a sample's rows."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from walkfold.features import RowSet
from walkfold.utils.arrays import Floats, Ints

Split = tuple[RowSet, RowSet]
"""One fold: its rising training positions, and its test positions."""

# A fold of more unbroken runs than this counts as scattered.
_MOST_RUNS = 32


class Folds:
    """The splits of so many `rows` into training and test positions."""

    def __init__(self, rows: int, splits: Sequence[Split]) -> None:
        self.rows = rows
        self._splits = splits

    def __len__(self) -> int:
        return len(self._splits)

    def __getitem__(self, fold: int) -> Split:
        return self._splits[fold]

    def __iter__(self) -> Iterator[Split]:
        return (self[fold] for fold in range(len(self)))

    @cached_property
    def is_in_stretches(self) -> bool:
        """Whether each fold is a few unbroken runs of rows, whose ends the folds mostly share."""
        most_edges = 4 * len(self) + 4
        edges: set[int] = set()
        for train, test in self:
            runs = _runs(train) + _runs(test)
            edges.update(edge for run in runs for edge in run)
            if len(runs) > _MOST_RUNS or len(edges) > most_edges:
                return False
        return True

    def by_dates(self, edges: Ints) -> "Folds":
        """Turn folds of dates into folds of rows, where date i has the rows ``range(edges[i], edges[i + 1])``."""

        def rows_of(dates: RowSet) -> RowSet:
            if not len(dates):
                return range(0)
            runs = [range(edges[start], edges[stop]) for start, stop in _runs(dates)]
            if len(runs) == 1:
                return runs[0]
            return np.concatenate([np.arange(run.start, run.stop) for run in runs])

        return Folds(int(edges[-1]), [(rows_of(train), rows_of(test)) for train, test in self])

    @cached_property
    def stretches(self) -> tuple[list[int], Floats] | None:
        """Cut the rows into stretches that no fold divides, or return None if they are scattered.

        Returns the stretches' edges, and a membership matrix of ones and zeros with shape (2 * n_folds, n_stretches):
        first every fold's training set, and then every fold's test set.
        """
        if not self.is_in_stretches:
            return None
        row_sets = [train for train, _ in self] + [test for _, test in self]
        runs_by_set = [_runs(rows) for rows in row_sets]
        edges = sorted({edge for runs in runs_by_set for run in runs for edge in run})
        membership = np.zeros((len(row_sets), len(edges) - 1))
        for row_set, runs in enumerate(runs_by_set):
            for start, stop in runs:
                membership[row_set, bisect_left(edges, start) : bisect_left(edges, stop)] = 1.0
        return edges, membership

    @cached_property
    def smallest_training(self) -> int:
        return min((len(train) for train, _ in self), default=0)

    @cached_property
    def has_empty_part(self) -> bool:
        return not len(self) or not all(len(train) and len(test) for train, test in self)

    @cached_property
    def chronological(self) -> bool:
        """Whether every fold trains on one block that ends before its test rows."""
        return all(isinstance(train, range) and train[-1] < test[0] for train, test in self)


class LeaveOneOutFolds(Folds):
    """A fold for each row, made on demand because together they are quadratic in size."""

    def __init__(self, rows: int) -> None:
        super().__init__(rows, ())
        self.smallest_training = rows - 1
        self.has_empty_part = rows < 2
        self.chronological = False
        self.is_in_stretches = False

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, fold: int) -> Split:
        return np.delete(np.arange(self.rows), fold), range(fold, fold + 1)


def _runs(rows: RowSet) -> list[tuple[int, int]]:
    """Return the start and stop of each unbroken run of rows."""
    if isinstance(rows, range):
        return [(rows.start, rows.stop)]
    before_gaps = np.flatnonzero(np.diff(rows) > 1)
    starts = rows[np.r_[0, before_gaps + 1]]
    stops = rows[np.r_[before_gaps, -1]] + 1
    return list(zip(starts.tolist(), stops.tolist(), strict=True))
