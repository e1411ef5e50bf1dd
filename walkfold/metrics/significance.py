"""Tests of forecasts and of Sharpe ratios. Each returns None where it is undefined.

They are a few lines of NumPy each, because importing statsmodels would double the time of a run.

Two parameters recur. `reach` is the fewest bars that a standard error's lags or a bootstrap's blocks must span, which
matters where forecasts overlap. `times` numbers each row's time where symbols share times, and the rows of one time
then count as one observation.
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
_BLOCKS_A_BATCH = 20_000
_NORMAL_BLOCKS = 3000
_MOST_POINTS = 5000


def _bandwidth(count: int, reach: int) -> int:
    """Return the lags of a standard error, or the length of a block: n^(1/3), or more for forecasts that overlap."""
    return max(math.ceil(count ** (1 / 3)), min(reach, count // 2))


def t_statistic(values: Floats, reach: int = 1) -> float | None:
    """Return a series' mean over its Newey-West standard error, with Bartlett weights up to lag n^(1/3).

    Fewer than `FEWEST` values, or one that is not finite, give None.
    """
    n = len(values)
    if n < FEWEST or not np.isfinite(values).all():
        return None
    centred = values - values.mean()
    lags = _bandwidth(n, reach)
    # The Bartlett-weighted sum of autocovariances is the mean square of the sums over lags + 1 neighbours.
    running = np.cumsum(np.pad(centred, (lags + 1, lags)))
    sums = running[lags + 1 :] - running[: -lags - 1]
    variance_of_sum = float(np.einsum("i,i", sums, sums)) / (lags + 1)
    if variance_of_sum > 0:
        return float(values.sum()) / math.sqrt(variance_of_sum)
    return None


def for_short_record(t: float, count: int) -> float:
    """Put a `t_statistic` of `count` values on the scale of the normal distribution, however few they are.

    With a bandwidth that is a share b of the sample, the Newey-West variance is too small by about that share, and as
    uncertain as one with 1.5 / b degrees of freedom. Ten years of months have a b of 0.05, and of days 0.006.
    """
    share = (_bandwidth(count, 1) + 1) / count
    return _normal_deviate(t * math.sqrt(1 - share), 1.5 / share)


def _normal_deviate(t: float, freedom: float) -> float:
    """Return the normal deviate with the same tail as Student's t, by Wallace's formula."""
    deviate = math.sqrt(freedom * math.log1p(t**2 / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)
    return math.copysign(deviate, t)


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
    return _normal_deviate(t, waves)


def mean_pvalue(values: Floats, two_sided: bool = False, reach: int = 1) -> float | None:
    """Return the p-value of `t_statistic`, for a true mean of zero. One-sided, only a mean above zero is evidence."""
    t = t_statistic(values, reach)
    if t is None:
        return None
    if two_sided:
        return 2 * NORMAL.cdf(-abs(t))
    return NORMAL.cdf(-t)


def _differ(forecast: Floats, baseline: Floats, actual: Floats) -> bool:
    """Tell whether two forecasts differ by more than rounding, on the scale of the outcomes."""
    return len(actual) > 0 and bool(np.abs(forecast - baseline).max() > 1e-9 * np.abs(actual).max())


def _by_time(values: Floats, times: Ints | None) -> Floats:
    """Add up the terms of each time, since symbols that move together are not separate evidence."""
    if times is None:
        return values
    return np.bincount(times, values).astype(np.float64)


def clark_west(
    actual: Floats, forecast: Floats, baseline: Floats, times: Ints | None = None, reach: int = 1
) -> float | None:
    """Return the one-sided p-value of Clark and West (2007) that a forecast adds nothing to a simpler one."""
    if not _differ(forecast, baseline, actual):
        return None
    terms = _by_time((actual - baseline) * (forecast - baseline), times)
    return mean_pvalue(terms, reach=reach)


def recursively_demeaned(forecasts: Floats) -> Floats:
    """Return weights for the outcomes that sum to zero, and of which each was known before its outcome.

    Each forecast is taken less the mean of those so far, and set against its outcome less the mean of the later ones.
    The weights gather those products by outcome. Their sum with the outcomes is expected to be zero even for a series
    that was picked for its total return.
    """
    n = len(forecasts)
    weights: Floats = forecasts - forecasts.cumsum() / np.arange(1, n + 1)
    # The last forecast has no later outcomes to be set against.
    weights[-1] = 0.0
    # Each forecast's weight is taken off the later outcomes, in equal parts.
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
    """
    terms = np.zeros(len(actual))
    any_varies = False
    for rows in series:
        forecasts = forecast[rows]
        outcomes = actual[rows]
        if _differ(forecasts, forecasts[:1], outcomes):
            terms[rows] = recursively_demeaned(forecasts) * (outcomes - outcomes.mean())
            any_varies = True
    if not any_varies:
        return None
    return mean_pvalue(_by_time(terms, times), reach=reach)


def diebold_mariano(
    actual: Floats, forecast: Floats, baseline: Floats, times: Ints | None = None, reach: int = 1
) -> float | None:
    """Return the two-sided p-value that two forecasts have the same mean squared error."""
    if not _differ(forecast, baseline, actual):
        return None
    loss_differences = (actual - forecast) ** 2 - (actual - baseline) ** 2
    return mean_pvalue(_by_time(loss_differences, times), two_sided=True, reach=reach)


def pesaran_timmermann(actual: Floats, forecast: Floats) -> float | None:
    """Return the one-sided p-value that signs agree no more often than independence would have them.

    Parameters
    ----------
    actual, forecast : numpy.ndarray
        Returns and their forecasts. A row in which either is zero is skipped.
    """
    has_signs = (actual != 0) & (forecast != 0)
    n = int(has_signs.sum())
    if n < FEWEST:
        return None
    went_up = actual[has_signs] > 0
    called_up = forecast[has_signs] > 0
    up_share = float(went_up.mean())
    called_share = float(called_up.mean())
    hit_rate = float(np.mean(went_up == called_up))
    chance_hit_rate = up_share * called_share + (1 - up_share) * (1 - called_share)
    variance = 4 * up_share * (1 - up_share) * called_share * (1 - called_share) / n
    if variance > 0:
        return NORMAL.cdf((chance_hit_rate - hit_rate) / math.sqrt(variance))
    return None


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
    if variance > 0 and bars > 1:
        return NORMAL.cdf((sharpe - against) * math.sqrt((bars - 1) / variance))
    return None


def shape(returns: Floats) -> tuple[float, float]:
    """Return skewness and kurtosis, which are 0 and 3 for a normal distribution."""
    z = (returns - returns.mean()) / returns.std()
    squares = z * z
    return float(np.mean(squares * z)), float(np.mean(squares * squares))


def bootstrap_sharpes(returns: Floats, seed: int = 0, reach: int = 1) -> Floats:
    """Draw Sharpe ratios per bar by the circular block bootstrap, shape (n_series, n_draws).

    Blocks have n^(1/3) bars. A Sharpe ratio needs only the sums of returns and of their squares, so those are worked
    out once for the block that starts at each bar, and a draw only adds up the sums of its blocks.

    Parameters
    ----------
    returns : numpy.ndarray
        Shape (n_series, n_bars). All series are drawn on the same blocks, so their differences are paired.
    """
    n_series, n_bars = returns.shape
    length = _bandwidth(n_bars, reach)
    n_blocks = n_bars // length
    # The columns hold each series' sums, and then each one's sums of squares.
    block_sums = np.empty((n_bars, 2 * n_series))
    for column, (power, series) in enumerate(product((1, 2), returns)):
        running = np.cumsum(np.r_[0.0, series, series[: length - 1]] ** power)
        block_sums[:, column] = running[length:] - running[:-length]

    moments = _mean_of_draws(block_sums, n_blocks, np.random.default_rng(seed)).T / length
    means = moments[:n_series]
    variances = moments[n_series:] - means**2
    # A draw in which nothing was held has earned nothing.
    return np.asarray(means / np.sqrt(np.where(variances > 1e-24, variances, np.inf)))


def _mean_of_draws(rows: Floats, count: int, random: np.random.Generator) -> Floats:
    """Draw so many of some rows and take their mean, again and again. The mean of thousands is as good as normal."""
    if count >= _NORMAL_BLOCKS:
        mean = rows.mean(axis=0)
        covariance = (rows.T @ rows / len(rows) - np.outer(mean, mean)) / count
        # The columns differ vastly in size, so each is drawn in its own units.
        scales = np.sqrt(np.diag(covariance).clip(1e-300))
        correlations = covariance / np.outer(scales, scales)
        deviates = random.multivariate_normal(0 * mean, correlations, _DRAWS, check_valid="ignore")
        return np.asarray(mean + scales * deviates)
    to_mean = np.full(count, 1 / count)
    means = []
    for batch in np.array_split(range(_DRAWS), math.ceil(_DRAWS * count / _BLOCKS_A_BATCH)):
        picks = random.integers(len(rows), size=(len(batch), count))
        means.append(to_mean @ rows.take(picks, axis=0))
    return np.concatenate(means)


def confidence_set(losses: Floats, seed: int, reach: int = 1) -> Floats:
    """Return each model's p-value for being in the model confidence set, or NaN if the bars are too few.

    Parameters
    ----------
    losses : numpy.ndarray
        Shape (n_models, n_bars).
    """
    from arch.bootstrap import MCS

    n_models, n_bars = losses.shape
    if n_bars < FEWEST:
        return np.full(n_models, np.nan)
    # arch keeps every resampled index, so a long run is first averaged over neighbouring bars.
    bars_a_point = math.ceil(n_bars / _MOST_POINTS)
    n_points = n_bars // bars_a_point
    losses = losses[:, : n_points * bars_a_point].reshape(n_models, n_points, bars_a_point).mean(axis=2)

    def first_twin(model: int) -> int:
        return next(other for other in range(n_models) if np.allclose(losses[model], losses[other], rtol=1e-9, atol=0))

    # Models with the same losses would make arch divide zero by zero, so the first of them stands for all.
    twins = [first_twin(model) for model in range(n_models)]
    distinct = sorted(set(twins))
    if len(distinct) == 1:
        return np.ones(n_models)
    block_size = _bandwidth(n_points, math.ceil(reach / bars_a_point))
    test = MCS(losses[distinct].T, size=0.05, block_size=block_size, seed=seed)
    test.compute()
    pvalues = test.pvalues.iloc[:, 0]
    return np.array([pvalues[distinct.index(twin)] for twin in twins], dtype=np.float64)
