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
"""The number of blocks of bars over which a trial's returns are summed."""
_DRAWS = 1000


def expected_maximum(trials: float) -> float:
    """Return the expected largest of some standard normal draws, after Bailey and López de Prado (2014)."""
    if trials < 2:
        return 0.0
    first = NORMAL.inv_cdf(1 - 1 / trials)
    second = NORMAL.inv_cdf(1 - 1 / (trials * math.e))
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
    best_by_luck = math.sqrt(variance) * expected_maximum(trials)
    return probabilistic_sharpe(sharpe, bars, skew, kurtosis, against=best_by_luck)


def minimum_track_record(sharpe: float, against: float, skew: float, kurtosis: float) -> float | None:
    """Return the bars needed to be 95% sure that a Sharpe ratio is above another, or None if it is not above it.

    Parameters
    ----------
    sharpe, against : float
        The observed ratio and the one to beat, both per bar.
    skew, kurtosis : float
        Of the returns. Normal ones have 0 and 3.
    """
    if sharpe > against:
        variance = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
        return 1 + variance * (NORMAL.inv_cdf(0.95) / (sharpe - against)) ** 2
    return None


def _batches(count: int, size: int) -> Iterator[slice]:
    """Cut `count` rows into slices of `size`, which bounds the memory that each step takes."""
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
    for batch in _batches(len(varying), 2048):
        rows = varying[batch]
        centred = sums[rows] - sums[rows].mean(axis=1, keepdims=True)
        # Unit vectors times normal shocks are standard normal, and correlated as the trials are.
        t_values = (centred / np.linalg.norm(centred, axis=1, keepdims=True)).astype(np.float32) @ shocks
        highest = np.maximum(highest, t_values.max(axis=0))
        lowest = np.minimum(lowest, t_values.min(axis=0))
    # Each draw's mirror image is a draw too.
    critical = float(np.quantile(np.r_[highest, -lowest], 1 - LEVEL))
    # The best of n independent trials stays below the critical value with probability cdf(critical) ** n.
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

    For each way to take half of the groups of bars as the sample, return where its best trial ranks on the other half,
    from 0 for the worst to 1 for the best.

    Parameters
    ----------
    sums, squares : numpy.ndarray
        Sums of returns and of their squares, shape (n_trials, n_groups).
    """
    n_trials, n_groups = sums.shape
    # Only the halves without group 0 are listed. The rest are their complements.
    halves = np.array([np.isin(range(n_groups), half) for half in combinations(range(1, n_groups), n_groups // 2)])
    sums = sums.T.astype(np.float32)
    squares = squares.T.astype(np.float32)

    def scores_on(masks: Any) -> Any:
        weights = masks.astype(np.float32)
        return ranking(weights @ sums, weights @ squares)

    ranks = []
    for batch in _batches(len(halves), max(200_000 // n_trials, 4)):
        on_halves = scores_on(halves[batch])
        on_complements = scores_on(~halves[batch])
        for in_sample, out_of_sample in ((on_halves, on_complements), (on_complements, on_halves)):
            for scores, best in zip(out_of_sample, in_sample.argmax(axis=1), strict=True):
                below = np.count_nonzero(scores < scores[best])
                above = np.count_nonzero(scores > scores[best])
                ranks.append(0.5 + (below - above) / (2 * (n_trials + 1)))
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
        Shape (n_trials, n_blocks). If no trial's gains vary, the p-value is None.
    mean_block : float
        The mean length of the runs that the stationary bootstrap draws, in columns.
    """
    n = gains.shape[1]
    # Gains times these weights give each draw's mean, less the mean of the sample.
    weights = (_stationary_counts(n, mean_block, seed) - 1).astype(np.float32) / n
    observed_best = 0.0
    simulated_best = np.zeros(_DRAWS)
    tested = 0
    for batch in _batches(len(gains), 4096):
        errors = gains[batch] @ weights.T
        standard_errors = np.sqrt(np.mean(errors**2, axis=1))
        varies = standard_errors > 1e-12
        t_values = gains[batch].mean(axis=1)[varies] / standard_errors[varies]
        # A trial that is clearly worse keeps its handicap, so that poor ones do not hide a good one.
        is_clearly_worse = t_values < -math.sqrt(2 * math.log(math.log(n)))
        handicaps = np.where(is_clearly_worse, t_values, 0)
        draws = errors[varies] / standard_errors[varies, None] + handicaps[:, None]
        observed_best = max(observed_best, t_values.max(initial=0))
        simulated_best = np.maximum(simulated_best, draws.max(axis=0, initial=0))
        tested += len(t_values)
    if not tested:
        return None
    return float((1 + np.sum(simulated_best >= observed_best)) / (1 + _DRAWS))


def _stationary_counts(n: int, mean_block: float, seed: int) -> Floats:
    """Return how often each of n points is drawn by Politis and Romano's stationary bootstrap, shape (n_draws, n).

    At each position, a new block begins with probability 1 / `mean_block`. It starts at a random point of the sample,
    and runs on from there, wrapping round at the end.
    """
    random = np.random.default_rng(seed)
    positions = np.arange(n)
    begins_block = random.random((_DRAWS, n)) < 1 / mean_block
    block_began = np.maximum.accumulate(np.where(begins_block, positions, 0), axis=1)
    first_points = np.take_along_axis(random.integers(n, size=(_DRAWS, n)), block_began, axis=1)
    picks = (first_points + positions - block_began) % n
    return np.array([np.bincount(draw, minlength=n) for draw in picks], dtype=np.float64)
