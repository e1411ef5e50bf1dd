"""The training and test rows of one cross-validation, as positions among a sample's rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from walkfold.predictors.sample import RowSet

Split = tuple[RowSet, RowSet]


class Folds:
    """Pairs of training and test positions over `rows` rows."""

    def __init__(self, rows: int, splits: Sequence[Split]) -> None:
        self.rows = rows
        self._splits = splits

    def __len__(self) -> int:
        return len(self._splits)

    def __iter__(self) -> Iterator[Split]:
        return iter(self._splits)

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

    def __len__(self) -> int:
        return self.rows

    def __iter__(self) -> Iterator[Split]:
        everything = np.arange(self.rows)
        return ((np.delete(everything, row), range(row, row + 1)) for row in range(self.rows))
