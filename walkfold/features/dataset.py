"""The table that a model learns from: each row's features, its label, and when each of those is known."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np

from walkfold.features.columns import Exogenous, Features, PeerReturns, RowSet, shifted, take
from walkfold.features.targets import Labels
from walkfold.utils.arrays import Floats, Ints

Scorer = Callable[..., float]
"""Takes a spread and its hedge at each close, the two returns after it and a `delay`. Returns the net loss per bar."""

_NEXT_VALUE = Labels(np.empty(0))


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table with the columns `X`, `y`, `weight`, `time` and `label_end`, made from read-only views of a series.

    Row ``i`` is decided at the close before ``values[i]``, so its lag 1 is ``values[i - 1]``. Nothing after the end of
    the last row's label is present. The fields are described under `Sample`.
    """

    values: Floats
    days: Floats
    rows: RowSet
    _: KW_ONLY
    labels: Labels = _NEXT_VALUE
    symbol: str = ""
    features: Features = field(default_factory=Features)
    peer_returns: PeerReturns | None = None
    exogenous: Exogenous | None = None
    weights: Floats | None = None

    def __post_init__(self) -> None:
        if self.labels is _NEXT_VALUE:
            vars(self)["labels"] = Labels(self.values)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def X(self) -> Floats:
        """The `features`, with shape (n_rows, n_features)."""
        return self.features.matrix(self, self.rows)

    @property
    def y(self) -> Floats:
        """The label of each row: what is to be forecast."""
        return take(self.labels.y, self.rows)

    @property
    def weight(self) -> Floats:
        """How much each row counts in a fit. The mean is 1."""
        weights = self.weights_of(self.rows)
        return np.ones(len(self)) if weights is None else weights

    def weights_of(self, rows: RowSet) -> Floats | None:
        """Return the weights of some rows, scaled to a mean of 1, or None where all rows count alike."""
        if self.weights is None:
            return None
        weights = take(self.weights, rows)
        return np.asarray(weights / weights.mean())

    @property
    def time(self) -> Floats:
        """When each row's forecast is made, in the units of `days`. It is NaN where that is before the first value."""
        bars = np.asarray(self.rows) - 1
        return np.where(bars >= 0, self.days[bars], np.nan)

    @property
    def label_end(self) -> Floats:
        """When each row's label is known, in the units of `days`."""
        return take(self.days, self.end_rows)

    @property
    def window_rows(self) -> RowSet:
        """The positions in `values` of the window's own bars, each once: where the labels end if none is prolonged."""
        return shifted(self.rows, self.overlap)

    @property
    def end_rows(self) -> RowSet:
        """For each row, the position in `values` with which its label ends."""
        return self.ends_of(self.rows)

    def ends_of(self, rows: RowSet) -> RowSet:
        """Return the positions in `values` with which the labels of some rows end."""
        if self.labels.lengths is None:
            return shifted(rows, self.overlap)
        rows = np.asarray(rows)
        return np.asarray(rows + self.labels.lengths[rows.clip(0)] - 1)

    @property
    def overlap(self) -> int:
        """How many later rows are decided before a row's label has ended. Cross-validation purges that many."""
        return self.labels.horizon - 1

    @property
    def date_edges(self) -> Ints | None:
        """Where each date's rows begin and the last one's end, or None if every row has a date of its own."""
        return None

    @property
    def exogenous_names(self) -> tuple[str, ...]:
        """The names of the exogenous features, if there are any."""
        return self.exogenous.names if self.exogenous else ()

    def exogenous_at(self, row: int) -> tuple[float, ...]:
        """Return the exogenous features of one row, which may be the one after the last value."""
        return tuple(self.exogenous.table[row].tolist()) if self.exogenous else ()

    def complete(self) -> Self:
        """Drop the rows that lack a label, a feature or a weight, and any decided before the series begins."""
        begun = self._from_row(0)
        is_complete = np.isfinite(begun.y)
        if self.exogenous is not None:
            is_complete &= np.isfinite(take(self.exogenous.table, begun.rows)).all(axis=1)
        if self.weights is not None:
            is_complete &= take(self.weights, begun.rows) > 0
        return begun if is_complete.all() else begun._keeping(is_complete)

    def with_lags(self, lags: int) -> Self:
        """Make `X` so many lags of the series and then the exogenous features, and keep the rows that have those."""
        features = Features(lags, exogenous=self.exogenous_names)
        return self._from_row(lags)._with(features=features)

    def delayed(self) -> Self:
        """Return the same labels with each row decided a bar earlier, as when orders fill only at the next close."""
        return self._relabelled(self.labels.delayed(), rows_moved=-1)

    def one_bar_ahead(self) -> Self:
        """Return rows whose labels end when these do, and are each the next value of the series."""
        return self._relabelled(Labels(self.values), rows_moved=self.overlap)

    def pick(self, positions: RowSet) -> RowSet:
        """Return the numbers of the rows at some positions, as folds give them: 0 is the first of the `rows`."""
        if isinstance(positions, range):
            return self.rows[positions.start : positions.stop]
        if isinstance(self.rows, range):
            return positions + self.rows.start
        return self.rows[positions]

    def subset(self, positions: RowSet) -> Self:
        """Keep the rows at some rising positions, and drop everything that comes after the last one's label."""
        rows = self.pick(positions)
        ends = self.ends_of(rows)
        end = (ends[-1] if isinstance(ends, range) else ends.max()) + 1
        return self._with(
            values=self.values[:end],
            days=self.days[:end],
            rows=rows,
            labels=self.labels.rows(slice(rows[-1] + 1)),
            peer_returns=self.peer_returns and self.peer_returns._replace(returns=self.peer_returns.returns[:end]),
            exogenous=self.exogenous and self.exogenous._replace(table=self.exogenous.table[: end + 1]),
        )

    def _from_row(self, values_before: int) -> Self:
        """Keep the rows that have so many values before them."""
        return self._with(rows=self.rows[bisect_left(self.rows, values_before) :])

    def _keeping(self, is_kept: Any) -> Self:
        rows = np.asarray(self.rows)[is_kept]
        is_unbroken = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        return self._with(rows=range(int(rows[0]), int(rows[-1]) + 1) if is_unbroken else rows)

    def _relabelled(self, labels: Labels, rows_moved: int) -> Self:
        return self._with(rows=shifted(self.rows, rows_moved), labels=labels)

    def _with(self, **fields: Any) -> Self:
        # Every refit comes here many times, and `dataclasses.replace` would take a tenth of it.
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **fields)
        return changed


@dataclass(frozen=True, eq=False)
class Sample(Dataset):
    """The dataset that one fit is given. Its `X` holds the candidate's `lookback` lags, lag 1 first, then features.

    Learn from `X` and `y`, or from `lagged` and `target`, which is another name for `y`. In cross-validation the rows
    may have gaps, and `values` then holds test rows too, which a fit must not learn from.

    Parameters
    ----------
    values : numpy.ndarray
        Log returns or prices, oldest first, read-only. Row ``i`` is decided at the close before ``values[i]``.
    days : numpy.ndarray
        The time of each value's bar, in calendar days since 1970.
    rows : range or numpy.ndarray
        The rising numbers of the rows to learn from. Other values only supply lags and labels.
    labels : Labels, optional
        The label of every row, and how many bars it takes to end. By default, row ``i`` has the label ``values[i]``.
    symbol : str
        Whose rows they are.
    features : Features
        The columns of `X`, which its ``names`` lists.
    peer_returns : PeerReturns, optional
        With `cross_lags` or a pair, the other symbols' log returns.
    exogenous : Exogenous, optional
        With `features` or `inputs`, what else was known at each close.
    weights : numpy.ndarray, optional
        With `sample_weight`, that of every row. Read `weight` for those of the `rows`.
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
        if lags > self.rows[0]:
            raise ValueError(f"{lags} lags reach before the sample; declare them as the candidate's lookback")
        return Features(lags).matrix(self, self.rows)
