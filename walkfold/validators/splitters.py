"""Ways to divide a window's rows into training and test folds."""

import copy
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.config.references import instantiate, load
from walkfold.errors import ConfigError, Option, describe
from walkfold.features import Dataset, RowSet
from walkfold.predictors import Folds, LeaveOneOutFolds
from walkfold.utils.arrays import Floats, Ints
from walkfold.utils.memory import require_memory

_MOST_SPLITS = 5000


class RowSplitter(ABC):
    """Divides the rows of a `Dataset`. scikit-learn accepts it as ``cv``."""

    @abstractmethod
    def _divide(self, rows: int) -> Folds: ...

    def folds(self, rows: int, overlap: int = 0) -> Folds:
        """Divide some rows, and purge each training row whose label overlaps a test row's.

        Parameters
        ----------
        rows, overlap : int
            The length and the `overlap` of a dataset, which are all that its folds depend on.
        """
        folds = self._divide(rows)
        if not overlap:
            return folds
        return Folds(rows, [(_purged(train, test, rows, overlap), test) for train, test in folds])

    def split(self, X: Sized, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """Yield each fold's training and test positions, as scikit-learn asks for them.

        Only the length of `X` counts, and its `overlap` if it is a `Dataset`.
        """
        overlap = X.overlap if isinstance(X, Dataset) else 0
        return ((np.asarray(train), np.asarray(test)) for train, test in self.folds(len(X), overlap))

    def get_n_splits(self, X: Sized, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds, as scikit-learn asks for it."""
        return len(self.folds(len(X)))


@dataclass(frozen=True)
class Forward(RowSplitter):
    """Forward chaining, equal to scikit-learn's ``TimeSeriesSplit``: each test block follows its training.

    Attributes
    ----------
    count : int
        How many folds. Each tests on ``rows // (count + 1)`` rows, and trains on all before them.
    """

    count: int = 5

    def _divide(self, rows: int) -> Folds:
        size = rows // (self.count + 1)
        starts = [rows - (self.count - fold) * size for fold in range(self.count)]
        return Folds(rows, [(range(start), range(start, start + size)) for start in starts])


@dataclass(frozen=True)
class Holdout(RowSplitter):
    """Train on the first two thirds and test on the rest."""

    def _divide(self, rows: int) -> Folds:
        first_test = 2 * rows // 3
        return Folds(rows, [(range(first_test), range(first_test, rows))])


@dataclass(frozen=True)
class KFold(RowSplitter):
    """Unshuffled k-fold, optionally purged, and optionally combinatorial, after López de Prado (2018).

    Attributes
    ----------
    count : int
        How many blocks the rows are cut into.
    purge : int
        Rows dropped on each side of a test block, because they share values with it through lags.
    embargo : int or None
        Further rows dropped after it. None stands for 1% of the rows.
    held_out : int
        How many blocks each split tests on. Every combination of them makes a split.
    """

    count: int = 5
    purge: int = 0
    embargo: int | None = 0
    held_out: int = 1

    @property
    def paths(self) -> int:
        """How many times each row is tested, and so how many whole out-of-sample paths the splits make."""
        return math.comb(self.count - 1, self.held_out - 1)

    def _divide(self, rows: int) -> Folds:
        """Test on every combination of blocks, and train on the rows that are clear of their purges and embargoes."""
        n_splits = math.comb(self.count, self.held_out)
        if self.held_out >= self.count or n_splits > _MOST_SPLITS:
            raise ConfigError(
                f"{Option('held_out', self.held_out)} must be below {Option('folds', self.count)}, and give at most "
                f"{_MOST_SPLITS:,} combinations. Change one of them."
            )
        _require_memory_for(n_splits, rows)
        # As in scikit-learn, the first blocks each take one of the rows that are left over.
        size, left_over = divmod(rows, self.count)
        edges = [block * size + min(block, left_over) for block in range(self.count + 1)]
        embargo = rows // 100 if self.embargo is None else self.embargo
        splits = []
        for blocks in combinations(pairwise(edges), self.held_out):
            is_train = np.ones(rows, dtype=bool)
            is_test = np.zeros(rows, dtype=bool)
            for start, stop in blocks:
                is_train[max(start - self.purge, 0) : stop + self.purge + embargo] = False
                is_test[start:stop] = True
            splits.append((_row_set(is_train), _row_set(is_test)))
        return Folds(rows, splits)


@dataclass(frozen=True)
class LeaveOneOut(RowSplitter):
    """Test on each row in turn, training on all the others."""

    def _divide(self, rows: int) -> Folds:
        return LeaveOneOutFolds(rows)


@dataclass(frozen=True)
class RandomHalves(RowSplitter):
    """Halves as scikit-learn's ``train_test_split`` draws them.

    Attributes
    ----------
    count : int
        How many times the rows are shuffled and halved.
    seed : int
        The shuffles take their seeds from ``seed + 1`` on.
    """

    count: int = 5
    seed: int = 0

    def _divide(self, rows: int) -> Folds:
        _require_memory_for(self.count, rows)
        half = (rows + 1) // 2
        orders = (np.random.RandomState(self.seed + 1 + draw).permutation(rows) for draw in range(self.count))
        return Folds(rows, [(_row_set(order[half:]), _row_set(order[:half])) for order in orders])


@dataclass(frozen=True)
class _ExternalSplitter(RowSplitter):
    """Someone else's splitter, seeded if it would otherwise shuffle differently on every run.

    It follows scikit-learn's protocol: its `split` yields pairs of training and test row numbers.
    """

    splitter: Any
    seed: int = 0

    def _divide(self, rows: int) -> Folds:
        """Ask a copy of the splitter for its folds, and check that none leaks a test row into its training."""
        splitter = copy.deepcopy(self.splitter)
        if getattr(splitter, "random_state", 0) is None:
            splitter.random_state = self.seed
        name = type(splitter).__name__
        if name == "LeaveOneOut" and type(splitter).__module__.startswith("sklearn."):
            # Ours has a closed form for linear models, and does not hold every fold in memory.
            return LeaveOneOutFolds(rows)
        try:
            pairs = splitter.split(np.arange(rows)[:, None])
            splits = [(_row_set(train), _row_set(test)) for train, test in pairs]
        except Exception as error:
            raise ConfigError(
                f"{Option('cv')}: {name} cannot split {rows} rows ({describe(error)}).\n"
                f"Use a longer {Option('window')}, or a splitter that needs no labels or groups."
            ) from error
        for train, test in splits:
            used = np.r_[train, test]
            if len(np.intersect1d(train, test)) or np.any((used < 0) | (used >= rows)):
                raise ConfigError(f"{Option('cv')}: {name} must give separate training and test rows below {rows}.")
        return Folds(rows, splits)


def _require_memory_for(splits: int, rows: int) -> None:
    require_memory(
        8 * splits * rows,
        f"Dividing {rows:,} rows in {splits:,} ways",
        f"Use fewer {Option('folds')} or a shorter {Option('window')}.",
    )


def _purged(train: RowSet, test: RowSet, rows: int, overlap: int) -> RowSet:
    """Drop the training rows that lie within `overlap` rows of a test row."""
    marks = np.zeros(rows + 1, dtype=np.int64)
    marks[np.asarray(test, dtype=np.int64) + 1] = 1
    tests_before = marks.cumsum()
    train_rows = np.asarray(train, dtype=np.int64)
    near_start = (train_rows - overlap).clip(0)
    near_stop = (train_rows + overlap + 1).clip(max=rows)
    has_no_test_near = tests_before[near_stop] == tests_before[near_start]
    return _row_set(train_rows[has_no_test_near])


def _row_set(positions: Any) -> RowSet:
    """Turn a mask, or positions in any order, into rising rows: a range if they are unbroken."""
    positions = np.asarray(positions)
    rows = np.flatnonzero(positions) if positions.dtype == bool else np.unique(positions.astype(np.int64))
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
        return range(int(rows[0]), int(rows[-1]) + 1)
    return rows


def purged_by_time(folds: Folds, starts: Floats, ends: Floats) -> Folds:
    """Purge each training row whose label shares a bar with a test row's, where labels differ in length.

    `starts` and `ends` are the times of the first and the last bar of each row's label.
    """
    splits = []
    for train, test in folds:
        kept = np.asarray(train, dtype=np.int64)
        by_start = np.asarray(test, dtype=np.int64)[np.argsort(starts[test], kind="stable")]
        # Of the test labels that begin by the end of a training label, this is the last to end.
        latest_ends = np.r_[-np.inf, np.maximum.accumulate(ends[by_start])]
        overlaps = latest_ends[starts[by_start].searchsorted(ends[kept], "right")] >= starts[kept]
        splits.append((_row_set(kept[~overlaps]), test))
    return Folds(folds.rows, splits)


def make_splitter(options: ForecastOptions, lookback: int) -> RowSplitter:
    """Build the splitter that the `cv` option names.

    Parameters
    ----------
    lookback : int
        The model's most lags, which purged folds drop on each side of a test block.
    """
    built_in = {
        "forward": Forward(options.folds),
        "kfold": KFold(options.folds),
        "purged": KFold(options.folds, lookback, options.embargo),
        "combinatorial": KFold(options.folds, lookback, options.embargo, options.held_out or 2),
        "loo": LeaveOneOut(),
        "holdout": Holdout(),
        "random": RandomHalves(options.folds, options.seed),
    }
    splitter = options.cv
    if isinstance(splitter, str):
        if splitter in built_in:
            return built_in[splitter]
        splitter = load(splitter)
    arguments = {}
    if isinstance(splitter, type) and "n_splits" in inspect.signature(splitter).parameters:
        arguments["n_splits"] = options.folds
    splitter = instantiate(splitter, "cv", **arguments)
    if not callable(getattr(splitter, "split", None)):
        raise ConfigError(f"{Option('cv', options.cv)} has no split method. Name a scikit-learn style splitter.")
    return _ExternalSplitter(splitter, options.seed)
