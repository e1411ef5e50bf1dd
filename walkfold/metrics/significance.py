"""Tests of forecasts and of Sharpe ratios. Each returns None where it is undefined.

They are a few rows of NumPy each, because importing statsmodels would double the time of a run.
"""

import math
from collections.abc import Iterable
from itertools import product
from statistics import NormalDist

import numpy as np

from walkfold.utils.arrays import Floats, Ints

NORMAL = NormalDist()
LEVEL = 0.05
FEWEST = 20
"""Below this many observations, the normal approximations mean little."""
_FEWEST_WAVES = 4
_DRAWS = 2000
_MOST_POINTS = 5000


def _length(count: int, reach: int) -> int:
    """Return how far a standard error or a block reaches: n^(1/3), or further for forecasts that overlap."""
    return max(math.ceil(count ** (1 / 3)), min(reach, count // 2))


def t_statistic(values: Floats, reach: int = 1) -> float | None:
    """Return the mean over its Newey-West standard error, with Bartlett weights up to lag n^(1/3).

    Parameters
    ----------
    values : numpy.ndarray
        In order of time. Fewer than `FEWEST`, or one that is not finite, give None.
    reach : int
        The fewest bars that its standard errors or blocks must span.
    """
    n = len(values)
    if n < FEWEST or not np.isfinite(values).all():
        return None
    centred, lags = values - values.mean(), _length(n, reach)
    # The Bartlett-weighted sum of autocovariances is the mean square of the sums over lags + 1 neighbours.
    running = np.cumsum(np.pad(centred, (lags + 1, lags)))
    sums = running[lags + 1 :] - running[: -lags - 1]
    variance = float(np.einsum("i,i", sums, sums)) / (lags + 1)
    return float(values.sum()) / math.sqrt(variance) if variance > 0 else None


def cosine_t_value(values: Floats, memory: float) -> float | None:
    """Return the t-value of a persistent series' mean, on the scale of the normal distribution.

    Newey-West errors are too small where the memory is a fair part of the sample. Here the error comes from the
    slowest cosine waves of the series, one for each three stretches of memory, which gives Student's t with as many
    degrees of freedom. Wallace's formula turns that into the normal deviate with the same tail.

    Parameters
    ----------
    values : numpy.ndarray
        In order of time. Fewer than `FEWEST` give None.
    memory : float
        For about how many bars they stay correlated.
    """
    n = len(values)
    if n < FEWEST:
        return None
    waves = max(int(min(n / (3 * memory), 0.4 * n ** (2 / 3))), _FEWEST_WAVES)
    # The spectrum of the series and its mirror image is the cosine transform.
    spectrum = np.fft.rfft(np.r_[values, values[::-1]] - values.mean())[1 : waves + 1]
    variance_of_mean = float(np.mean(np.abs(spectrum) ** 2)) / (2 * n**2)
    if variance_of_mean < 1e-28:
        return None
    t = float(values.mean()) / math.sqrt(variance_of_mean)
    deviate = math.sqrt(waves * math.log1p(t**2 / waves)) * (8 * waves + 1) / (8 * waves + 3)
    return math.copysign(deviate, t)


def mean_pvalue(values: Floats, two_sided: bool = False, reach: int = 1) -> float | None:
    """Return the p-value of `t_statistic`, for a true mean of zero.

    Parameters
    ----------
    two_sided : bool
        Whether a mean below zero is evidence too, and not only one above it.
    reach : int
        The fewest bars that its standard errors or blocks must span.
    """
    t = t_statistic(values, reach)
    if t is None:
        return None
    return 2 * NORMAL.cdf(-abs(t)) if two_sided else NORMAL.cdf(-t)


def _differ(forecast: Floats, baseline: Floats, actual: Floats) -> bool:
    return len(actual) > 0 and bool(np.abs(forecast - baseline).max() > 1e-9 * np.abs(actual).max())


def _by_time(values: Floats, times: Ints | None) -> Floats:
    """Symbols that move together are not separate evidence, so the terms of one time are added up."""
    return values if times is None else np.bincount(times, values).astype(np.float64)


def clark_west(
    actual: Floats, forecast: Floats, baseline: Floats, times: Ints | None = None, reach: int = 1
) -> float | None:
    """Return the one-sided p-value of Clark and West (2007) that a forecast adds nothing to a simpler one.

    Parameters
    ----------
    times : numpy.ndarray, optional
        The number of each row's time, where symbols share times. Rows of one time count as one observation.
    reach : int
        The fewest bars that its standard errors or blocks must span.
    """
    terms = _by_time((actual - baseline) * (forecast - baseline), times)
    return mean_pvalue(terms, reach=reach) if _differ(forecast, baseline, actual) else None


def recursively_demeaned(forecasts: Floats) -> Floats:
    """Return weights for the outcomes that sum to zero, and of which each was known before its outcome.

    Each forecast is taken less the mean of those so far, and set against its outcome less the mean of the later ones.
    The weights gather those products by outcome. Their sum with the outcomes is expected to be zero even for a series
    that was picked for its total return.
    """
    n = len(forecasts)
    weights: Floats = forecasts - forecasts.cumsum() / np.arange(1, n + 1)
    weights[-1] = 0.0
    weights[1:] -= np.cumsum(weights[:-1] / np.arange(n - 1, 0, -1))
    return weights


def timing(
    actual: Floats, forecast: Floats, series: Iterable[Ints], times: Ints | None = None, reach: int = 1
) -> float | None:
    """Return the one-sided p-value that forecasts and outcomes have no covariance within each series.

    A plain covariance favours any forecast that leans against past moves, since the mean outcome holds those moves too.
    So the forecasts are `recursively_demeaned`.

    Parameters
    ----------
    series : iterable of numpy.ndarray
        The row numbers of each symbol.
    times : numpy.ndarray, optional
        The number of each row's time, where symbols share times. Rows of one time count as one observation.
    reach : int
        The fewest bars that its standard errors or blocks must span.
    """
    terms, varies = np.zeros(len(actual)), False
    for rows in series:
        forecasts, outcomes = forecast[rows], actual[rows]
        if _differ(forecasts, forecasts[:1], outcomes):
            terms[rows] = recursively_demeaned(forecasts) * (outcomes - outcomes.mean())
            varies = True
    return mean_pvalue(_by_time(terms, times), reach=reach) if varies else None


def diebold_mariano(
    actual: Floats, forecast: Floats, baseline: Floats, times: Ints | None = None, reach: int = 1
) -> float | None:
    """Return the two-sided p-value that two forecasts have the same mean squared error.

    Parameters
    ----------
    times : numpy.ndarray, optional
        The number of each row's time, where symbols share times. Rows of one time count as one observation.
    reach : int
        The fewest bars that its standard errors or blocks must span.
    """
    gaps = (actual - forecast) ** 2 - (actual - baseline) ** 2
    return (
        mean_pvalue(_by_time(gaps, times), two_sided=True, reach=reach) if _differ(forecast, baseline, actual) else None
    )


def pesaran_timmermann(actual: Floats, forecast: Floats) -> float | None:
    """Return the one-sided p-value that signs agree no more often than independence would have them.

    Parameters
    ----------
    actual, forecast : numpy.ndarray
        Returns and their forecasts. A row in which either is zero is skipped.
    """
    moved = (actual != 0) & (forecast != 0)
    up, called, n = actual[moved] > 0, forecast[moved] > 0, int(moved.sum())
    if n < FEWEST:
        return None
    y, z = float(up.mean()), float(called.mean())
    chance = y * z + (1 - y) * (1 - z)
    variance = 4 * y * (1 - y) * z * (1 - z) / n
    return NORMAL.cdf((chance - float(np.mean(up == called))) / math.sqrt(variance)) if variance > 0 else None


def probabilistic_sharpe(sharpe: float, bars: int, skew: float, kurtosis: float, against: float = 0.0) -> float | None:
    """Return Bailey and López de Prado's confidence that the true Sharpe ratio exceeds another.

    Parameters
    ----------
    sharpe : float
        The observed ratio, per bar.
    skew, kurtosis : float
        Of those returns. Normal ones have 0 and 3.
    against : float
        The ratio to beat, per bar.
    """
    variance = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return NORMAL.cdf((sharpe - against) * math.sqrt((bars - 1) / variance)) if variance > 0 and bars > 1 else None


def shape(returns: Floats) -> tuple[float, float]:
    """Return skewness and kurtosis, which are 0 and 3 for a normal distribution."""
    z = (returns - returns.mean()) / returns.std()
    squares = z * z
    return float(np.mean(squares * z)), float(np.mean(squares * squares))


def bootstrap_sharpes(returns: Floats, seed: int = 0, reach: int = 1) -> Floats:
    """Draw Sharpe ratios per bar by the circular block bootstrap, with blocks of n^(1/3) bars.

    Parameters
    ----------
    returns : numpy.ndarray
        A row for each series. All are drawn on the same blocks, so their differences are paired.
    reach : int
        The fewest bars that its standard errors or blocks must span.
    """
    count, n = returns.shape
    length = _length(n, reach)
    blocks = n // length
    sums = np.empty((n, 2 * count))
    for column, (power, line) in enumerate(product((1, 2), returns)):
        running = np.cumsum(np.r_[0.0, line, line[: length - 1]] ** power)
        sums[:, column] = running[length:] - running[:-length]
    random, weights = np.random.default_rng(seed), np.full(blocks, 1 / (blocks * length))
    batches = np.array_split(range(_DRAWS), math.ceil(_DRAWS * blocks / 20_000))
    picks = (random.integers(n, size=(len(batch), blocks)) for batch in batches)
    moments = np.concatenate([weights @ sums.take(starts, axis=0) for starts in picks]).T
    means, variances = moments[:count], moments[count:] - moments[:count] ** 2
    # A draw in which nothing was held has earned nothing.
    return np.asarray(means / np.sqrt(np.where(variances > 1e-24, variances, np.inf)))


def confidence_set(losses: Floats, seed: int, reach: int = 1) -> Floats:
    """Return each model's p-value for being among the best, or NaN if the bars are too few.

    Parameters
    ----------
    losses : numpy.ndarray
        Shape (n_models, n_bars).
    reach : int
        The fewest bars that its standard errors or blocks must span.
    """
    from arch.bootstrap import MCS

    count, n = losses.shape
    if n < FEWEST:
        return np.full(count, np.nan)
    # arch keeps every resampled index, so a long run is first averaged over neighbouring bars.
    size = math.ceil(n / _MOST_POINTS)
    losses = losses[:, : n // size * size].reshape(count, -1, size).mean(axis=2)
    # Models with the same losses would make it divide zero by zero.
    twins = [next(j for j in range(count) if np.allclose(line, losses[j], rtol=1e-9, atol=0)) for line in losses]
    distinct = sorted(set(twins))
    if len(distinct) == 1:
        return np.ones(count)
    test = MCS(losses[distinct].T, size=0.05, block_size=_length(losses.shape[1], math.ceil(reach / size)), seed=seed)
    test.compute()
    pvalues = test.pvalues.iloc[:, 0]
    return np.array([pvalues[distinct.index(twin)] for twin in twins], dtype=np.float64)
