"""What a model learns to forecast: the label of each row, and when that is known."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.feeds.bars import Given
from walkfold.utils.arrays import Bools, Floats, Ints, read_only

_NOTHING: Mapping[str, Floats] = {}


class Labels(NamedTuple):
    """The labels of a series' rows. Row ``i`` is decided at the close before value ``i``.

    Attributes
    ----------
    y : numpy.ndarray
        Each row's label, or NaN if it has none. It stops at the last row whose label has ended.
    horizon : int
        How many bars after its decision a label ends. With 1, a row's label is known with its value.
    lengths : numpy.ndarray or None
        Each row's own number of bars, where they differ. None is less than the horizon.
    returns : numpy.ndarray or None
        Where the labels are no returns: the log return of each row over the horizon, signed by any side.
    up_above : float or None
        For such labels, the value that one must exceed to count as the upper class. A return need only reach zero.
    """

    y: Floats
    horizon: int = 1
    lengths: Ints | None = None
    returns: Floats | None = None
    up_above: float | None = None

    def rows(self, part: slice) -> "Labels":
        """Return those of some rows."""
        lengths = None if self.lengths is None else self.lengths[part]
        returns = None if self.returns is None else self.returns[part]
        return self._replace(y=self.y[part], lengths=lengths, returns=returns)

    def delayed(self) -> "Labels":
        """Give each row the label of the next, which ends one bar later."""
        later = self.rows(slice(1, None))
        lengths = None if later.lengths is None else later.lengths + 1
        return later._replace(horizon=self.horizon + 1, lengths=lengths)

    def is_up(self, y: Floats) -> Bools:
        """Mark the labels that a classifier learns as the upper class."""
        return y >= 0 if self.up_above is None else y > self.up_above


class Target(Protocol):
    """A rule that labels rows."""

    def labels(self, values: Floats, given: Mapping[str, Floats] = _NOTHING) -> Labels:
        """Label the rows of a stretch of the series, given any `Given` columns at each row's decision."""


@dataclass(frozen=True)
class ForwardReturn:
    """The log return over the next `ahead` bars, from a series of log returns."""

    ahead: int

    def labels(self, values: Floats, given: Mapping[str, Floats] = _NOTHING) -> Labels:
        if self.ahead == 1:
            return Labels(values)
        sums = np.convolve(values, np.ones(self.ahead))
        return Labels(read_only(sums[self.ahead - 1 : len(values)]), self.ahead)


@dataclass(frozen=True)
class FuturePrice:
    """The close `ahead` bars later, from a series of prices."""

    ahead: int

    def labels(self, values: Floats, given: Mapping[str, Floats] = _NOTHING) -> Labels:
        return Labels(values[self.ahead - 1 :], self.ahead)


@dataclass(frozen=True)
class GivenLabels:
    """Labels that were worked out for the whole market, of which only those that have ended are shown.

    Attributes
    ----------
    up_above : float or None
        As in `Labels`. It is None for labels that are returns already.
    """

    ahead: int
    up_above: float | None

    def labels(self, values: Floats, given: Mapping[str, Floats] = _NOTHING) -> Labels:
        returns = ForwardReturn(self.ahead).labels(values).y
        rows = slice(len(returns))
        lengths = np.fmax(given[Given.LABEL_BARS][rows], self.ahead).astype(np.int64)
        has_ended = np.arange(len(returns)) + lengths <= len(values)
        y = np.where(has_ended, given[Given.LABEL][rows], np.nan)
        if Given.SIDE in given:
            returns = returns * given[Given.SIDE][rows]
        lengths[np.isnan(y)] = self.ahead
        return Labels(
            read_only(y),
            self.ahead,
            lengths=lengths,
            returns=None if self.up_above is None else returns,
            up_above=self.up_above,
        )


def labels_within(target: Target, values: Floats, given: Mapping[str, Floats]) -> Labels:
    """Label a stretch of the series, except for the rows that were decided outside any universe."""
    labels = target.labels(values, given)
    if Given.MEMBER not in given:
        return labels
    is_member = given[Given.MEMBER][: len(labels.y)] > 0
    return labels._replace(y=read_only(np.where(is_member, labels.y, np.nan)))


def make_target(options: ForecastOptions) -> Target:
    ahead = options.bars_ahead
    if options.on == "price":
        return FuturePrice(ahead)
    if not options.has_other_target:
        return ForwardReturn(ahead)
    if options.target == "relative":
        return GivenLabels(ahead, up_above=None)
    return GivenLabels(ahead, up_above=0.5 if options.target == "rank" else 0.0)
