"""Are these the same prices as before? They are if their returns agree on most of the shorter history.

Returns survive what changes a digest: another bar, a cut, another name, and a dividend that rescales the past.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from walkfold.feeds import MarketData
from walkfold.utils.arrays import Ints

# A sample has as many times as keep it within this many returns, inside these limits.
_SAMPLED_RETURNS = 16_384
_FEWEST_TIMES, _MOST_TIMES = 32, 256
# Returns agree within this share of their usual size. That allows for prices rounded to the cent.
_TOLERANCE = 0.1
_FEWEST_AGREEING = 4
_FEW_ROWS = 32
_MOST_COMPARED = 1_000_000


class PriceSample(NamedTuple):
    """What is kept of some prices, to know them again.

    Attributes
    ----------
    digest : str
        The market's fingerprint.
    moves : int
        How many returns other than zero the whole history has, over all symbols.
    instants : numpy.ndarray
        Evenly spaced bars' times, in nanoseconds.
    returns : numpy.ndarray
        The log returns up to those times, shape (n_instants, n_symbols). NaN stands for no bar, or no change.
    """

    digest: str
    moves: int
    instants: Ints
    returns: Any


class PriceHistory:
    """A market's returns, to be sampled or set against a sample.

    Parameters
    ----------
    market : MarketData
        Only its closes count, and not its symbols' names or order.
    """

    def __init__(self, market: MarketData) -> None:
        self._digest = market.fingerprint
        self._instants = market.times.as_unit("ns").asi8
        returns = market.log_returns()
        # Any two quiet markets agree on their zeros.
        returns[returns == 0] = np.nan
        self._returns = returns.astype(np.float32)

    @cached_property
    def sample(self) -> PriceSample:
        times, symbols = self._returns.shape
        wanted = int(np.clip(_SAMPLED_RETURNS // symbols, _FEWEST_TIMES, _MOST_TIMES))
        rows = np.linspace(0, times - 1, min(wanted, times)).round().astype(np.int64)
        moves = int(np.isfinite(self._returns).sum())
        return PriceSample(self._digest, moves, self._instants[rows], self._returns[rows])

    def matches(self, earlier: PriceSample) -> bool:
        """Tell whether a sample is of the same prices.

        Parameters
        ----------
        earlier : PriceSample
            Each of its symbols is paired with whichever of ours agrees best.
        """
        if earlier.digest == self._digest:
            return True
        rows = self._instants.searchsorted(earlier.instants).clip(max=len(self._instants) - 1)
        shared = self._instants[rows] == earlier.instants
        sizes = np.abs(earlier.returns[np.isfinite(earlier.returns)])
        if not shared.any() or not len(sizes):
            return False
        tolerance = _TOLERANCE * sizes.mean()
        ours = self._returns[rows[shared]]
        theirs = earlier.returns[shared]
        # Most samples are of other prices, which a few rows are enough to show.
        few = slice(None, None, max(len(ours) // _FEW_ROWS, 1))
        if not _agreeing(theirs[few], ours[few], tolerance):
            return False
        agreeing = _agreeing(theirs, ours, tolerance)
        return agreeing / len(sizes) * earlier.moves > min(earlier.moves, self.sample.moves) / 2


def _agreeing(theirs: Any, ours: Any, tolerance: float) -> int:
    """Count their returns that agree with ours, in those symbols where most do."""
    counts = np.zeros((theirs.shape[1], ours.shape[1]), np.int16)
    step = max(_MOST_COMPARED // counts.size, 1)
    for first in range(0, len(ours), step):
        rows = slice(first, first + step)
        counts += (np.abs(theirs[rows, :, None] - ours[rows, None, :]) <= tolerance).sum(axis=0, dtype=np.int16)
    best = counts.max(axis=1)
    compared = np.isfinite(theirs + ours[:, counts.argmax(axis=1)]).sum(axis=0)
    return int(best[(best >= _FEWEST_AGREEING) & (best > compared / 2)].sum())
