"""The rows that a model learns from: their features, their labels, and when each of those is known."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from walkfold.errors import ConfigError, Option
from walkfold.utils.arrays import Floats, Ints

RowSet = range | Ints
"""Rising row numbers. An unbroken block is a range, which costs nothing however long it is."""

Scorer = Callable[..., float]
"""Takes a spread and its hedge at each close, the two returns after it and a `delay`. Returns the net loss per bar."""


def take(values: Floats, rows: RowSet, lag: int = 0) -> Floats:
    """Return the values a number of places before each row.

    Parameters
    ----------
    rows : range or numpy.ndarray
        Rising row numbers, none below `lag`. A range gives a view, and an array a copy.
    """
    if isinstance(rows, range):
        return values[rows.start - lag : rows.stop - lag]
    return values[rows - lag]


class PeerReturns(NamedTuple):
    """What the other symbols did.

    Attributes
    ----------
    names : tuple of str
        The symbols, in the order of the columns.
    returns : numpy.ndarray
        The log returns that became known over each value's bar, with a column for each name.
    """

    names: tuple[str, ...]
    returns: Floats


class Exogenous(NamedTuple):
    """The features that come from outside the series' own past.

    Attributes
    ----------
    names, origins : tuple of str
        Each column's name, and the entry of the `features` option that made it.
    table : numpy.ndarray
        Shape (n_values + 1, n_features). Row ``i`` was known at the close before value ``i``.
    """

    names: tuple[str, ...]
    origins: tuple[str, ...]
    table: Floats

    def columns(self, kept: list[int]) -> "Exogenous | None":
        """Return some of the columns, or None for none."""
        names, origins = (tuple(labels[column] for column in kept) for labels in (self.names, self.origins))
        return Exogenous(names, origins, self.table[:, kept]) if kept else None


class Features(NamedTuple):
    """The columns of a dataset's `X`: lags of the series itself, lags of other symbols' returns, and the rest.

    The methods that take `rows` build those columns in bulk, and `advance` does the same bar by bar.

    Attributes
    ----------
    lags : int
        How many of the latest values of the series are used.
    cross_lags : int
        How many of the latest returns of each other symbol are used.
    columns : tuple of int
        Which of the dataset's `others` are used.
    symbols : tuple of str
        Their names.
    known : tuple of str
        The names of the dataset's `known` features.
    """

    lags: int = 0
    cross_lags: int = 0
    columns: tuple[int, ...] = ()
    symbols: tuple[str, ...] = ()
    known: tuple[str, ...] = ()

    @classmethod
    def of_moving_symbols(cls, dataset: "Dataset") -> "Features":
        """Take the other symbols that moved, with no lags as yet. One that is not listed explains nothing."""
        if dataset.others is None:
            raise ConfigError(f"{Option('cross_lags')} needs several symbols in one run. Give more, or leave it out.")
        columns = np.flatnonzero(take(dataset.others.returns, dataset.rows).any(axis=0)).tolist()
        return cls(columns=tuple(columns), symbols=tuple(dataset.others.names[column] for column in columns))

    @property
    def outside_count(self) -> int:
        """How many of the columns come from outside the series."""
        return self.cross_lags * len(self.columns) + len(self.known)

    @property
    def outside_names(self) -> list[str]:
        return [f"{symbol} lag{lag}" for lag in range(1, self.cross_lags + 1) for symbol in self.symbols] + list(
            self.known
        )

    @property
    def names(self) -> list[str]:
        return [*(f"lag{lag}" for lag in range(1, self.lags + 1)), *self.outside_names]

    def series_lags(self, dataset: "Dataset", rows: RowSet) -> list[Floats]:
        """Return an array for each lag of the series, lag 1 first."""
        return [take(dataset.values, rows, dataset.overlap + lag) for lag in range(1, self.lags + 1)]

    def outside(self, dataset: "Dataset", rows: RowSet) -> Floats:
        """Return the outside features, transposed: shape (n_features, n_rows).

        Parameters
        ----------
        dataset : Dataset
            Supplies the other symbols' returns. Without any, the result is empty.
        """
        parts = []
        if self.cross_lags and dataset.others is not None:
            lags = range(dataset.overlap + 1, dataset.overlap + self.cross_lags + 1)
            parts += [take(dataset.others.returns, rows, lag)[:, self.columns].T for lag in lags]
        if self.known and dataset.known is not None:
            parts.append(take(dataset.known.table, rows, dataset.overlap).T)
        return np.concatenate(parts) if parts else np.empty((0, len(rows)))

    def matrix(self, dataset: "Dataset", rows: RowSet) -> Floats:
        """Return shape (n_rows, n_features), in the order of `names`."""
        return np.column_stack([*self.series_lags(dataset, rows), self.outside(dataset, rows).T])

    def latest_cross(self, dataset: "Dataset") -> tuple[float, ...]:
        """Return the lags of other symbols for the next row to be forecast."""
        if not self.cross_lags:
            return ()
        following = len(dataset.values) + dataset.overlap
        return tuple(self._replace(known=()).outside(dataset, range(following, following + 1))[:, 0].tolist())

    def advance(self, state: tuple[float, ...], value: float, others: Sequence[float]) -> tuple[float, ...]:
        """Return the features after one more bar.

        Parameters
        ----------
        state : tuple of float
            The latest values of the series, newest first, followed by the lags of other symbols.
        others : sequence of float
            The other symbols' returns. It is empty when looking past the next bar, and they then count as zero.
        """
        end = len(state) - self.cross_lags * len(self.columns)
        if end == len(state):
            return (value, *state)[:end]
        moves = (others[column] if len(others) else 0.0 for column in self.columns)
        return (*(value, *state)[:end], *moves, *state[end : -len(self.columns)])


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to learn from, as read-only views of a series. Nothing after the last row's label is present.

    Row ``i`` has the label ``labels[i]``. Its features are known at its `time`, and its label at its `label_end`.

    Parameters
    ----------
    values : numpy.ndarray
        Log returns or prices, oldest first.
    days : numpy.ndarray
        The time of each value's bar, in calendar days since 1970.
    rows : range or numpy.ndarray
        The rows to learn from. Values outside them only supply lags.
    symbol : str
        Whose rows they are.
    features : Features
        The columns of `X`.
    others : PeerReturns, optional
        With `cross_lags` or a pair, what the other symbols did.
    overlap : int
        How many later rows are decided before a row's label has ended. It is 0 for labels of one bar.
    span : int
        How many values a label is the sum of: the bars ahead on returns, and 1 on price.
    known : Exogenous, optional
        With `features` or `inputs`, what else was known at each close.
    """

    values: Floats
    days: Floats
    rows: RowSet
    _: KW_ONLY
    symbol: str = ""
    features: Features = Features()  # noqa: RUF009
    others: PeerReturns | None = None
    overlap: int = 0
    span: int = 1
    known: Exogenous | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def X(self) -> Floats:
        """The `features`, with shape (n_rows, n_features)."""
        return self.features.matrix(self, self.rows)

    @property
    def y(self) -> Floats:
        """The value to be forecast in each row."""
        return take(self.labels, self.rows)

    @property
    def labels(self) -> Floats:
        """For each value, the sum of the `span` that end with it."""
        if self.span == 1:
            return self.values
        if "_labels" not in vars(self):
            vars(self)["_labels"] = np.convolve(self.values, np.ones(self.span))[: len(self.values)]
        labels: Floats = vars(self)["_labels"]
        return labels

    def known_for(self, row: int) -> tuple[float, ...]:
        """Return the `known` features of one row.

        Parameters
        ----------
        row : int
            It may be up to ``overlap + 1`` past the last value, which is the row being forecast now.
        """
        return () if self.known is None else tuple(self.known.table[row - self.overlap].tolist())

    def complete(self) -> Self:
        """Keep the rows whose label has begun within the values, and that lack no `known` feature."""
        if self.known is None and not self.overlap:
            return self
        rows = self.rows[bisect_left(self.rows, self.overlap) :]
        if self.known is not None and len(rows):
            rows = np.asarray(rows)[np.isfinite(take(self.known.table, rows, self.overlap)).all(axis=1)]
            if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
                rows = range(int(rows[0]), int(rows[-1]) + 1)
        return replace(self, rows=rows)

    @property
    def time(self) -> Floats:
        """When each row's forecast is made, in the units of `days`. It is NaN where that is before the first value."""
        bars = np.asarray(self.rows) - 1 - self.overlap
        return np.where(bars >= 0, self.days[bars], np.nan)

    @property
    def label_end(self) -> Floats:
        """When each row's label is known, in the units of `days`."""
        return take(self.days, self.rows)

    @property
    def date_edges(self) -> Ints | None:
        """Where each date's rows begin and the last one's end, or None if every row has a date of its own."""
        return None

    def with_lags(self, lags: int) -> Self:
        """Take lags of the series as the features, and keep the rows that have them.

        Parameters
        ----------
        lags : int
            How many values before a row must be present.
        """
        features = Features(lags) if self.known is None else Features(lags, known=self.known.names)
        if self.rows[0] >= lags + self.overlap and self.features == features:
            return self
        # Every refit comes here several times, and `replace` would take a tenth of it.
        lagged = object.__new__(type(self))
        rows = self.rows[bisect_left(self.rows, lags + self.overlap) :]
        vars(lagged).update(vars(self), rows=rows, features=features)
        return lagged

    def pick(self, positions: RowSet) -> RowSet:
        """Return the numbers of some rows, which index `values`.

        Parameters
        ----------
        positions : range or numpy.ndarray
            Places among the `rows`, as folds give them: 0 is the first row.
        """
        if isinstance(positions, range):
            return self.rows[positions.start : positions.stop]
        if isinstance(self.rows, range):
            return positions + self.rows.start
        return self.rows[positions]

    def subset(self, positions: RowSet) -> Self:
        """Keep some rows, and drop every value after the last of them.

        Parameters
        ----------
        positions : range or numpy.ndarray
            Rising places among the `rows`, at least one: 0 is the first row.
        """
        rows = self.pick(positions)
        end = rows[-1] + 1
        others = self.others and PeerReturns(self.others.names, self.others.returns[:end])
        known = self.known and self.known._replace(table=self.known.table[: end + 1])
        return replace(self, values=self.values[:end], days=self.days[:end], rows=rows, others=others, known=known)


@dataclass(frozen=True, eq=False)
class Sample(Dataset):
    """The dataset that one fit is given. Its `X` holds the candidate's `lookback` lags, lag 1 first, then features.

    Learn from `X` and `y`, or from `lagged` and `target`, which is another name for `y`. In cross-validation the rows
    may have gaps, and `values` then holds test rows too, which a fit must not learn from.

    Parameters
    ----------
    values : numpy.ndarray
        Log returns or prices, oldest first, read-only. Row ``i`` has the label ``values[i]``.
    days : numpy.ndarray
        The time of each value's bar, in calendar days since 1970.
    rows : range or numpy.ndarray
        The rising positions in `values` to learn from. Values outside them only supply lags.
    symbol : str
        Whose rows they are.
    features : Features
        The columns of `X`.
    others : PeerReturns, optional
        With `cross_lags` or a pair, what the other symbols did.
    overlap : int
        How many later rows are decided before a row's label has ended. It is 0 for labels of one bar.
    seed : int
        The seed for anything random in a fit.
    offset : int
        How many earlier values of the series lie before ``values[0]``.
    memo : dict, optional
        Lasts from refit to refit of one series. It may hold only what could be worked out again from the sample at
        hand, since a restart empties it.
    scorer : callable, optional
        For a model that is selected by its profit: trades a spread, and returns the net loss per bar.
    """

    seed: int = 0
    offset: int = 0
    memo: dict[Any, Any] | None = None
    scorer: Scorer | None = None

    target = Dataset.y

    def lagged(self, lags: int) -> Floats:
        """Return lag 1, lag 2 and so on, with shape (n_rows, lags).

        Parameters
        ----------
        lags : int
            The number of columns: at most the candidate's `lookback`.
        """
        if lags + self.overlap > self.rows[0]:
            raise ValueError(f"{lags} lags reach before the sample; declare them as the candidate's lookback")
        return Features(lags).matrix(self, self.rows)
