"""What a model learns to forecast: the label of each row, and when that is known."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.utils.arrays import Floats, read_only


class Labels(NamedTuple):
    """The labels of a series' rows. Row ``i`` is decided at the close before value ``i``.

    Attributes
    ----------
    y : numpy.ndarray
        Each row's label. It stops at the last row whose label has ended.
    horizon : int
        How many bars after its decision a label ends. With 1, a row's label is known with its value.
    """

    y: Floats
    horizon: int = 1


class Target(Protocol):
    """A rule that labels rows."""

    def labels(self, values: Floats) -> Labels:
        """Label the rows of a stretch of the series."""


@dataclass(frozen=True)
class ForwardReturn:
    """The log return over the next `ahead` bars, from a series of log returns."""

    ahead: int

    def labels(self, values: Floats) -> Labels:
        if self.ahead == 1:
            return Labels(values)
        sums = np.convolve(values, np.ones(self.ahead))
        return Labels(read_only(sums[self.ahead - 1 : len(values)]), self.ahead)


@dataclass(frozen=True)
class FuturePrice:
    """The close `ahead` bars later, from a series of prices."""

    ahead: int

    def labels(self, values: Floats) -> Labels:
        return Labels(values[self.ahead - 1 :], self.ahead)


def make_target(options: ForecastOptions) -> Target:
    if options.on == "price":
        return FuturePrice(options.bars_ahead)
    return ForwardReturn(options.bars_ahead)
