"""A run's gains over stretches of the calendar, by which runs on different cuts of the data are compared."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.metrics import Record
from walkfold.metrics.luck import BLOCKS
from walkfold.metrics.relative import regress_on_market

_ALIKE = 0.9
_MOST_STRETCHES = 8 * BLOCKS


class Gains(NamedTuple):
    """Returns beyond the market, less their mean, summed over stretches of 2 ** `scale` nanoseconds since 1970.

    Stretches of one scale are the same for every run, and two of them make one of the next, so any runs line up.
    """

    scale: int
    first: int
    sums: Any

    @classmethod
    def of(cls, record: Record) -> "Gains":
        held, returns = record.benchmark_returns, record.returns
        returns = returns[returns.index >= held.index[0]] if len(held) else returns[:0]
        if len(returns) < 2:
            return cls(0, 0, np.zeros(0, np.float32))
        _, gains = regress_on_market(returns.to_numpy(), held.to_numpy()[: len(returns)])
        instants = pd.DatetimeIndex(returns.index).as_unit("ns").asi8
        scale = (int(instants[-1] - instants[0]) // (2 * BLOCKS)).bit_length()
        stretches = instants >> scale
        sums = np.bincount(stretches - stretches[0], gains - gains.mean())
        return cls(scale, int(stretches[0]), sums.astype(np.float32))

    def to_bytes(self) -> bytes:
        return np.array([self.scale, self.first], "<i8").tobytes() + bytes(self.sums.astype("<f4").tobytes())

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Gains":
        scale, first = np.frombuffer(stored[:16], "<i8").tolist()
        return cls(scale, first, np.frombuffer(stored[16:], "<f4"))


def lined_up(runs: Sequence[Gains]) -> Any:
    """Return several runs' gains over the same stretches, shape (n_runs, n_stretches), with NaN outside each one's."""
    spans = [(run.first << run.scale, (run.first + len(run.sums)) << run.scale) for run in runs if len(run.sums)]
    if not spans:
        return np.full((len(runs), 1), np.nan)
    start, end = min(start for start, _ in spans), max(end for _, end in spans)
    scale = max(*(run.scale for run in runs), ((end - start) // _MOST_STRETCHES).bit_length())
    table = np.full((len(runs), (end >> scale) - (start >> scale) + 1), np.nan, np.float32)
    for row, run in zip(table, runs, strict=True):
        if len(run.sums):
            columns = ((run.first + np.arange(len(run.sums))) >> (scale - run.scale)) - (start >> scale)
            row[columns[0] : columns[-1] + 1] = np.bincount(columns - columns[0], run.sums)
    return table


def are_alike(one: Any, other: Any) -> bool:
    """Tell whether two rows of `lined_up` traded much the same where both ran. Two that never traded did."""
    both = np.isfinite(one + other)
    lengths = np.linalg.norm(one[both]) * np.linalg.norm(other[both])
    if lengths < 1e-20:
        return bool(np.allclose(one[both], other[both]))
    return bool(one[both] @ other[both] >= _ALIKE * lengths)
