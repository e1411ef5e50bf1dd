"""Is the best of many trials luck? Trials come as sums of their returns over blocks of bars, a row each."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from walkfold.metrics.significance import LEVEL, NORMAL, probabilistic_sharpe
from walkfold.utils.arrays import Floats

BLOCKS = 256
"""Over how many stretches of bars a trial's returns are summed."""
_DRAWS = 1000


def expected_maximum(trials: float) -> float:
    """Return the expected largest of some standard normal draws, after Bailey and López de Prado (2014)."""
    if trials < 2:
        return 0.0
    first, second = (NORMAL.inv_cdf(1 - 1 / count) for count in (trials, trials * math.e))
    return float((1 - np.euler_gamma) * first + np.euler_gamma * second)


def deflated_sharpe(
    sharpe: float, variance: float, trials: float, bars: int, skew: float, kurtosis: float
) -> float | None:
    """Return the confidence that a Sharpe ratio per bar beats the best that luck would give among the trials.

    Parameters
    ----------
    sharpe : float
        The best trial's ratio, per bar.
    variance : float
        Of the ratios per bar, across the trials.
    trials : float
        How many of them count as independent.
    bars : int
        The number of returns behind `sharpe`.
    skew, kurtosis : float
        Of those returns. Normal ones have 0 and 3.
    """
    return probabilistic_sharpe(sharpe, bars, skew, kurtosis, math.sqrt(variance) * expected_maximum(trials))


def minimum_track_record(sharpe: float, against: float, skew: float, kurtosis: float) -> float | None:
    """Return the bars needed to be 95% sure that a Sharpe ratio is above another, or None if it is not above it.

    Parameters
    ----------
    sharpe, against : float
        The observed ratio and the one to beat, both per bar.
    skew, kurtosis : float
        Of the returns. Normal ones have 0 and 3.
    """
    variance = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return 1 + variance * (NORMAL.inv_cdf(0.95) / (sharpe - against)) ** 2 if sharpe > against else None


def _slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def independent_trials(sums: Any) -> int:
    """Return how many independent trials would give luck the same chance as these correlated ones.

    Worthless trials with the same correlations are simulated, to find the t-value that their best exceeds one time in
    twenty. The answer is the number of independent trials whose best exceeds it as often. Twins therefore count once,
    and a trial that never trades, and so cannot be lucky, does not count. How well the trials did plays no part.

    Parameters
    ----------
    sums : numpy.ndarray
        Returns summed over blocks of bars, shape (n_trials, n_blocks).
    """
    varying = np.flatnonzero(np.ptp(sums, axis=1) > 1e-12)
    if len(varying) < 2:
        return len(varying)
    shocks = _shocks(sums.shape[1])
    highest = np.full(_DRAWS, -np.inf)
    lowest = np.full(_DRAWS, np.inf)
    for part in _slices(len(varying), 2048):
        centred = sums[varying[part]] - sums[varying[part]].mean(axis=1, keepdims=True)
        t_values = (centred / np.linalg.norm(centred, axis=1, keepdims=True)).astype(np.float32) @ shocks
        highest = np.maximum(highest, t_values.max(axis=0))
        lowest = np.minimum(lowest, t_values.min(axis=0))
    # Each draw's mirror image is a draw too.
    critical = float(np.quantile(np.r_[highest, -lowest], 1 - LEVEL))
    count = math.log(1 - LEVEL) / math.log(NORMAL.cdf(critical))
    return min(max(round(count), 1), len(varying))


@lru_cache(maxsize=4)
def _shocks(blocks: int) -> Any:
    return np.random.default_rng(0).standard_normal((blocks, _DRAWS), np.float32)


def ranking(sums: Any, squares: Any) -> Any:
    """Return a figure that orders trials on the same bars as their Sharpe ratios do. Never trading scores 0."""
    return sums * np.abs(sums) / (squares + np.float32(1e-30))


def out_of_sample_ranks(sums: Any, squares: Any) -> Floats:
    """Run combinatorially symmetric cross-validation, after Bailey, Borwein, López de Prado and Zhu (2017).

    Returns, for each way to take half of the groups, where that half's best trial ranks on the other: 0 to 1.

    Parameters
    ----------
    sums, squares : numpy.ndarray
        Sums of returns and of their squares, with a row for each trial and a column for each group of bars.
    """
    count, groups = sums.shape
    halves = np.array([np.isin(range(groups), half) for half in combinations(range(1, groups), groups // 2)])
    sums, squares, ranks = sums.T.astype(np.float32), squares.T.astype(np.float32), []
    for part in _slices(len(halves), max(200_000 // count, 4)):
        masks = (halves[part].astype(np.float32), (~halves[part]).astype(np.float32))
        scores = [ranking(mask @ sums, mask @ squares) for mask in masks]
        for inside, outside in (scores, scores[::-1]):
            for line, best in zip(outside, inside.argmax(axis=1), strict=True):
                below, above = np.count_nonzero(line < line[best]), np.count_nonzero(line > line[best])
                ranks.append(0.5 + (below - above) / (2 * (count + 1)))
    return np.array(ranks)


def overfitting(ranks: Floats) -> float:
    """Return the probability of backtest overfitting: how often the best in sample is in the worse half out of it.

    Parameters
    ----------
    ranks : numpy.ndarray
        From `out_of_sample_ranks`. One of exactly 0.5 counts half.
    """
    return float(np.mean(ranks < 0.5) + np.mean(ranks == 0.5) / 2)


def spa_pvalue(gains: Any, mean_block: float, seed: int = 0) -> float | None:
    """Return the consistent p-value of Hansen's (2005) test that no trial's mean gain over the benchmark is above 0.

    Parameters
    ----------
    gains : numpy.ndarray
        A row for each trial and a column for each block of bars. If no row varies, the p-value is None.
    mean_block : float
        The mean length of the runs that the stationary bootstrap draws, in columns.
    """
    n = gains.shape[1]
    weights = (_stationary_counts(n, mean_block, seed) - 1).astype(np.float32) / n
    observed, simulated, tested = 0.0, np.zeros(_DRAWS), 0
    for part in _slices(len(gains), 4096):
        errors = gains[part] @ weights.T
        spreads = np.sqrt(np.mean(errors**2, axis=1))
        varies = spreads > 1e-12
        t = gains[part].mean(axis=1)[varies] / spreads[varies]
        # A trial that is clearly worse keeps its handicap, so that poor ones do not hide a good one.
        handicaps = np.where(t < -math.sqrt(2 * math.log(math.log(n))), t, 0)
        draws = errors[varies] / spreads[varies, None] + handicaps[:, None]
        observed, tested = max(observed, t.max(initial=0)), tested + len(t)
        simulated = np.maximum(simulated, draws.max(axis=0, initial=0))
    return float((1 + np.sum(simulated >= observed)) / (1 + _DRAWS)) if tested else None


def _stationary_counts(n: int, mean_block: float, seed: int) -> Floats:
    """Return how often each of n points is drawn, in each draw of Politis and Romano's stationary bootstrap."""
    random, steps = np.random.default_rng(seed), np.arange(n)
    began = np.maximum.accumulate(np.where(random.random((_DRAWS, n)) < 1 / mean_block, steps, 0), axis=1)
    picks = (np.take_along_axis(random.integers(n, size=(_DRAWS, n)), began, axis=1) + steps - began) % n
    return np.array([np.bincount(draw, minlength=n) for draw in picks], dtype=np.float64)
