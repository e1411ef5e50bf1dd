"""Are these the same prices as before? They are if their returns agree on most of the shorter history.

Returns survive what changes a digest: another bar, a cut, another name, and a dividend that rescales the past.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from walkfold.feeds import MarketData
from walkfold.utils.arrays import Ints

# A sample holds about this many returns over all symbols, within these limits on its number of times.
_SAMPLED_RETURNS = 16_384
_FEWEST_TIMES = 32
_MOST_TIMES = 256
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
    """A market's returns, to be sampled or compared with a sample. Its symbols' names and order play no part."""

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

        The share of its returns that agree with this history's is scaled up to its whole history. That must come to
        over half of the returns of the shorter of the two.
        """
        if earlier.digest == self._digest:
            return True
        rows = self._instants.searchsorted(earlier.instants).clip(max=len(self._instants) - 1)
        is_shared = self._instants[rows] == earlier.instants
        sizes = np.abs(earlier.returns[np.isfinite(earlier.returns)])
        if not is_shared.any() or not len(sizes):
            return False
        tolerance = _TOLERANCE * sizes.mean()
        current = self._returns[rows[is_shared]]
        sampled = earlier.returns[is_shared]
        # Most samples are of other prices, which a few rows are enough to show.
        step = max(len(current) // _FEW_ROWS, 1)
        if not _count_agreeing(sampled[::step], current[::step], tolerance):
            return False
        agreeing_share = _count_agreeing(sampled, current, tolerance) / len(sizes)
        return agreeing_share * earlier.moves > min(earlier.moves, self.sample.moves) / 2


def _count_agreeing(sampled: Any, current: Any, tolerance: float) -> int:
    """Count the sampled returns that agree with the current ones, both of shape (n_times, n_symbols).

    Each sampled symbol is paired with the current one that it agrees with most often, and counts only if the two agree
    on most of the times that both have.
    """
    agreements = np.zeros((sampled.shape[1], current.shape[1]), np.int16)
    # Every symbol is compared with every other, so rows go in batches to bound the memory.
    step = max(_MOST_COMPARED // agreements.size, 1)
    for first in range(0, len(current), step):
        rows = slice(first, first + step)
        agrees = np.abs(sampled[rows, :, None] - current[rows, None, :]) <= tolerance
        agreements += agrees.sum(axis=0, dtype=np.int16)
    partners = agreements.argmax(axis=1)
    with_partner = agreements.max(axis=1)
    compared = np.isfinite(sampled + current[:, partners]).sum(axis=0)
    is_same_symbol = (with_partner >= _FEWEST_AGREEING) & (with_partner > compared / 2)
    return int(with_partner[is_same_symbol].sum())
