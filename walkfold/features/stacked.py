"""The rows of several symbols as one sample, for a pooled model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from walkfold.features.dataset import Features, RowSet, Sample, take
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
        """Stack the windows of some symbols."""
        first, known = samples[0], samples[0].known
        offsets = np.cumsum([0, *(len(sample.values) for sample in samples)])
        places = np.concatenate([np.arange(sample.rows[0], sample.rows[-1] + 1) for sample in samples])
        rows, every = places + offsets[:-1].repeat(list(map(len, samples))), np.concatenate(dates)
        # NumPy sorts small integers by radix, which is many times faster.
        order = np.argsort((every - every.min()).astype(np.min_scalar_type(int(np.ptp(every)))), kind="stable")
        if known:
            # Each table ends with the row that is being forecast, which is needed only once.
            tables = [sample.known.table[:-1] for sample in samples if sample.known]
            known = known._replace(table=np.concatenate([*tables, known.table[-1:]]))
        values, days = (np.concatenate([getattr(sample, name) for sample in samples]) for name in ("values", "days"))
        return cls(
            read_only(values),
            read_only(days),
            rows[order],
            first.seed,
            overlap=first.overlap,
            span=first.span,
            known=known,
            dates=every[order],
            places=places[order],
        )

    @property
    def date_edges(self) -> Ints:
        return np.flatnonzero(np.diff(self.dates, prepend=-1, append=-1))

    def _keeping(self, part: Any) -> Self:
        return replace(self, rows=np.asarray(self.rows)[part], dates=self.dates[part], places=self.places[part])

    def complete(self) -> Self:
        usable = self.places >= self.overlap
        if self.known is not None:
            usable &= np.isfinite(take(self.known.table.sum(axis=1), self.rows, self.overlap))
        return self if usable.all() else self._keeping(usable)

    def with_lags(self, lags: int) -> Self:
        usable = self.places >= lags + self.overlap
        features = Features(lags, known=self.known.names if self.known else ())
        return replace(self if usable.all() else self._keeping(usable), features=features)

    def subset(self, positions: RowSet) -> Self:
        return self._keeping(slice(positions.start, positions.stop) if isinstance(positions, range) else positions)
