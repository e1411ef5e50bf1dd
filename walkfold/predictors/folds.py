"""The training and test rows of one cross-validation, as positions among a sample's rows."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from walkfold.features import RowSet
from walkfold.utils.arrays import Floats, Ints

Split = tuple[RowSet, RowSet]
_MOST_RUNS = 32


class Folds:
    """Pairs of training and test positions.

    Parameters
    ----------
    splits : sequence of tuple
        For each fold, its rising training positions and then its test positions.
    """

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
        edges: set[int] = set()
        for split in self:
            runs = [run for part in split for run in _runs(part)]
            edges.update(edge for run in runs for edge in run)
            if len(runs) > _MOST_RUNS or len(edges) > 4 * len(self) + 4:
                return False
        return True

    def by_dates(self, edges: Ints) -> "Folds":
        """Return the folds of rows that stand for these folds of dates.

        Parameters
        ----------
        edges : numpy.ndarray
            Where each date's rows begin, and where the last one's end.
        """

        def rows_of(dates: RowSet) -> RowSet:
            runs = [range(edges[start], edges[stop]) for start, stop in _runs(dates)] if len(dates) else [range(0)]
            return runs[0] if len(runs) == 1 else np.concatenate([np.arange(run.start, run.stop) for run in runs])

        return Folds(int(edges[-1]), [(rows_of(train), rows_of(test)) for train, test in self])

    @cached_property
    def stretches(self) -> tuple[list[int], Floats] | None:
        """Cut the rows into stretches that no fold divides, or return None if they are scattered.

        Returns the stretches' edges, and a row of ones and zeros over them for each fold's training rows,
        then for each fold's test rows.
        """
        if not self.is_in_stretches:
            return None
        runs = [_runs(split[part]) for part in (0, 1) for split in self]
        edges = sorted({edge for part in runs for run in part for edge in run})
        membership = np.zeros((len(runs), len(edges) - 1))
        for line, part in zip(membership, runs, strict=True):
            for start, stop in part:
                line[bisect_left(edges, start) : bisect_left(edges, stop)] = 1.0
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
        self.chronological = self.is_in_stretches = False

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, fold: int) -> Split:
        return np.delete(np.arange(self.rows), fold), range(fold, fold + 1)


def _runs(rows: RowSet) -> list[tuple[int, int]]:
    """Return the start and stop of each unbroken run of rows."""
    if isinstance(rows, range):
        return [(rows.start, rows.stop)]
    breaks = np.flatnonzero(np.diff(rows) > 1)
    return list(zip(rows[np.r_[0, breaks + 1]].tolist(), (rows[np.r_[breaks, -1]] + 1).tolist(), strict=True))
