"""A run's gains over stretches of the calendar, by which runs on different cuts of the data are compared."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.metrics import Record
from walkfold.metrics.luck import BLOCKS
from walkfold.metrics.relative import regress_on_market

# Runs whose gains have at least this cosine similarity traded alike.
_ALIKE = 0.9
_MOST_STRETCHES = 8 * BLOCKS
_HEADER_BYTES = 16


class Gains(NamedTuple):
    """Returns beyond the market, less their mean, summed over stretches of 2 ** `scale` nanoseconds since 1970.

    Stretches of one scale are the same for every run, and two of them make one of the next, so any runs line up.
    `first` is the number of the stretch that `sums` starts with.
    """

    scale: int
    first: int
    sums: Any

    @classmethod
    def of(cls, record: Record) -> "Gains":
        """Take a run's gains, at the scale that gives it one to two times `BLOCKS` stretches."""
        no_gains = cls(0, 0, np.zeros(0, np.float32))
        market = record.benchmark_returns
        if market.empty:
            return no_gains
        # A fill on the first bar gives the run a return before the benchmark's first.
        returns = record.returns
        returns = returns[returns.index >= market.index[0]]
        if len(returns) < 2:
            return no_gains
        _, gains = regress_on_market(returns.to_numpy(), market.to_numpy()[: len(returns)])
        instants = pd.DatetimeIndex(returns.index).as_unit("ns").asi8
        duration = int(instants[-1] - instants[0])
        scale = (duration // (2 * BLOCKS)).bit_length()
        stretches = instants >> scale
        sums = np.bincount(stretches - stretches[0], gains - gains.mean())
        return cls(scale, int(stretches[0]), sums.astype(np.float32))

    def to_bytes(self) -> bytes:
        header = np.array([self.scale, self.first], "<i8").tobytes()
        return header + bytes(self.sums.astype("<f4").tobytes())

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Gains":
        scale, first = np.frombuffer(stored[:_HEADER_BYTES], "<i8").tolist()
        return cls(scale, first, np.frombuffer(stored[_HEADER_BYTES:], "<f4"))


def lined_up(runs: Sequence[Gains]) -> Any:
    """Return several runs' gains over the same stretches, shape (n_runs, n_stretches), with NaN outside each one's.

    The common scale is the coarsest of the runs', or coarser if their whole span would need too many stretches.
    """
    with_gains = [run for run in runs if len(run.sums)]
    if not with_gains:
        return np.full((len(runs), 1), np.nan)
    # Shifting left by a scale turns a stretch's number into nanoseconds, and shifting right turns them back.
    start = min(run.first << run.scale for run in with_gains)
    end = max((run.first + len(run.sums)) << run.scale for run in with_gains)
    finest_allowed = ((end - start) // _MOST_STRETCHES).bit_length()
    scale = max(finest_allowed, *(run.scale for run in runs))
    first_stretch = start >> scale
    last_stretch = end >> scale
    table = np.full((len(runs), last_stretch - first_stretch + 1), np.nan, np.float32)
    for row, run in zip(table, runs, strict=True):
        if len(run.sums):
            stretches = run.first + np.arange(len(run.sums))
            columns = (stretches >> (scale - run.scale)) - first_stretch
            row[columns[0] : columns[-1] + 1] = np.bincount(columns - columns[0], run.sums)
    return table


def are_alike(one: Any, other: Any) -> bool:
    """Tell whether two rows of `lined_up` traded much the same where both ran. Two that never traded did."""
    both = np.isfinite(one + other)
    norms = np.linalg.norm(one[both]) * np.linalg.norm(other[both])
    if norms < 1e-20:
        return bool(np.allclose(one[both], other[both]))
    return bool(one[both] @ other[both] >= _ALIKE * norms)
