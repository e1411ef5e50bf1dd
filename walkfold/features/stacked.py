"""The rows of several symbols as one sample, for a pooled model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from walkfold.features.columns import Exogenous, RowSet
from walkfold.features.dataset import Sample
from walkfold.features.targets import Labels
from walkfold.utils.arrays import Ints, read_only


@dataclass(frozen=True, eq=False)
class StackedSample(Sample):
    """Its `values` hold one symbol's series after another, and its `rows` are in the order of their dates.

    Attributes
    ----------
    dates : numpy.ndarray
        For each row, the number of the date on which its label ends.
    places : numpy.ndarray
        For each row, how many values of its own symbol come before it.
    """

    dates: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    places: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, samples: Sequence[Sample], dates: Sequence[Ints]) -> Self:
        """Stack the windows of some symbols, given the date on which each of their labels ends."""
        starts = np.cumsum([0, *(len(sample.values) for sample in samples)])
        places = np.concatenate([np.arange(sample.rows[0], sample.rows[-1] + 1) for sample in samples])
        rows = places + starts[:-1].repeat(list(map(len, samples)))
        all_dates = np.concatenate(dates)
        order = _stable_order(all_dates)

        return cls(
            read_only(np.concatenate([sample.values for sample in samples])),
            read_only(np.concatenate([sample.days for sample in samples])),
            rows[order],
            samples[0].seed,
            labels=_stacked_labels([sample.labels for sample in samples], starts),
            weights=_laid_out([sample.weights for sample in samples], starts, np.nan),
            exogenous=_stacked_features([sample.exogenous for sample in samples if sample.exogenous]),
            dates=all_dates[order],
            places=places[order],
        )

    @property
    def date_edges(self) -> Ints:
        return np.flatnonzero(np.diff(self.dates, prepend=-1, append=-1))

    def subset(self, positions: RowSet) -> Self:
        return self._keeping(slice(positions.start, positions.stop) if isinstance(positions, range) else positions)

    def _from_row(self, values_before: int) -> Self:
        is_kept = self.places >= values_before
        return self if is_kept.all() else self._keeping(is_kept)

    def _keeping(self, is_kept: Any) -> Self:
        return self._with(rows=np.asarray(self.rows)[is_kept], dates=self.dates[is_kept], places=self.places[is_kept])

    def _relabelled(self, labels: Labels, rows_moved: int) -> Self:
        return super()._relabelled(labels, rows_moved)._with(places=self.places + rows_moved)


def _stable_order(dates: Ints) -> Ints:
    # NumPy sorts small integers by radix, which is many times faster.
    since_first = dates - dates.min()
    return np.argsort(since_first.astype(np.min_scalar_type(int(since_first.max()))), kind="stable")


def _stacked_labels(parts: Sequence[Labels], starts: Ints) -> Labels:
    return parts[0]._replace(
        y=_laid_out([part.y for part in parts], starts, np.nan),
        lengths=_laid_out([part.lengths for part in parts], starts, parts[0].horizon),
        returns=_laid_out([part.returns for part in parts], starts, np.nan),
    )


def _laid_out(columns: Sequence[Any], starts: Ints, filler: float) -> Any:
    """Put each symbol's column by row where its series starts, or return None if they have no such column."""
    if columns[0] is None:
        return None
    stacked = np.full(starts[-1], filler)
    for start, column in zip(starts, columns, strict=False):
        stacked[start : start + len(column)] = column
    return read_only(stacked)


def _stacked_features(parts: Sequence[Exogenous]) -> Exogenous | None:
    if not parts:
        return None
    # Each table ends with the row that is being forecast, which is needed only once.
    tables = [part.table[:-1] for part in parts]
    return parts[0]._replace(table=np.concatenate([*tables, parts[-1].table[-1:]]))
