"""Cross-products of a basis's terms over stretches of rows, shared between folds and between windows."""

from itertools import pairwise

import numpy as np

from walkfold.arrays import Floats
from walkfold.predictors.basis import LagBasis
from walkfold.predictors.folds import Folds
from walkfold.predictors.sample import Sample

_BLOCK = 512
# In a shorter window, finding the shared blocks costs more than multiplying everything again.
_LONG = 16 * _BLOCK


class CrossProducts:
    """Z Z' for a sample, where Z has a line for each term and one for the target.

    A long window is pieced together from blocks that are aligned to the start of the series and summed in
    a binary tree. Each sum depends on its own rows alone and nothing is ever subtracted, so there is no
    drift, and a restart that has lost the stored blocks gets the same bits.
    """

    def __init__(self, basis: LagBasis, sample: Sample) -> None:
        self._basis, self._sample = basis, sample
        self._is_long = len(sample) >= _LONG and isinstance(sample.rows, range)
        self._table = None if self._is_long else basis.table(sample, sample.rows)
        self._blocks: dict[tuple[int, int], Floats] = {}
        if self._is_long and sample.memo is not None:
            key = (basis.lags, basis.degree, basis.levels, basis.peers)
            if sample.memo.get(key, (None,))[0] != basis.origin:
                sample.memo[key] = (basis.origin, {})
            self._blocks = sample.memo[key][1]

    def table(self) -> Floats:
        return self._basis.table(self._sample, self._sample.rows) if self._table is None else self._table

    def whole(self) -> Floats:
        return self._between(0, len(self._sample))

    def of_folds(self, folds: Folds) -> tuple[Floats, Floats]:
        """Return the training and the test products of every fold."""
        if folds.stretches is None:
            table = self.table()
            trains, tests = ([_square(table[:, split[part]]) for split in folds] for part in (0, 1))
            return np.array(trains), np.array(tests)
        edges, membership = folds.stretches
        pieces = np.array([self._between(start, stop) for start, stop in pairwise(edges)])
        sums = (membership @ pieces.reshape(len(pieces), -1)).reshape(2, len(folds), *pieces.shape[1:])
        return sums[0], sums[1]

    def _between(self, start: int, stop: int) -> Floats:
        if self._table is not None:
            return _square(self._table[:, start:stop])
        shift = self._sample.offset + int(self._sample.rows[0])
        start, stop = start + shift, stop + shift
        first, last = -(-start // _BLOCK), stop // _BLOCK
        if first >= last:
            return self._direct(start, stop)
        total = self._direct(start, first * _BLOCK) + self._direct(last * _BLOCK, stop)
        while first < last:
            # The largest aligned run of blocks that starts here and fits.
            count = min(first & -first or last, 1 << (last - first).bit_length() - 1)
            total += self._run(first, count)
            first += count
        return total

    def _run(self, first: int, count: int) -> Floats:
        if (first, count) not in self._blocks:
            half = count // 2
            self._blocks[first, count] = (
                self._run(first, half) + self._run(first + half, half)
                if half
                else self._direct(first * _BLOCK, (first + 1) * _BLOCK)
            )
        return self._blocks[first, count]

    def _direct(self, start: int, stop: int) -> Floats:
        offset = self._sample.offset
        return _square(self._basis.table(self._sample, range(start - offset, stop - offset)))


def _square(table: Floats) -> Floats:
    return table @ table.T
