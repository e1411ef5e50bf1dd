"""ARIMA with a season, with regressors, or more than one bar ahead.

With features it is a regression of the next value with ARIMA errors. Further ahead, a label's forecast is the sum of
those of its bars, and the features are regressed on what that misses. Errors of overlapping labels are no ARIMA
process of their own, and are not independent of later features, which would bias the joint fit.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.signal import lfilter

from walkfold.features import RowSet, Sample, take
from walkfold.predictors.arma import Arma, estimate
from walkfold.predictors.base import Model, State
from walkfold.predictors.least_squares import solve
from walkfold.utils.arrays import Floats

_MOST_ROUNDS = 30
# The rounds of a regression end once one adds less than this to the log-likelihood.
_GAIN = 1e-7


@dataclass(frozen=True, eq=False)
class _ARIMAXModel(Model):
    """`errors` is an ARMA process of the differences of ``z``, which is the series or else ``value - beta x``.

    The state is the latest values of z, newest first, and the Kalman filter's state.
    """

    errors: Arma
    differencing: Floats
    beta: Floats
    overlap: int
    span: int
    terms: Mapping[str, float]
    reads_day = False

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        """Where the filter's state begins and ends."""
        first = len(self.differencing) - 1
        return first, first + len(self.errors.prior())

    @cached_property
    def _responses(self) -> Floats:
        """How much of each shock since a forecast is in its label, the latest shock first."""
        impulse = np.eye(1, self.overlap + 1)[0]
        psi = lfilter(np.r_[1, self.errors.theta], np.convolve(np.r_[1, -self.errors.phi], self.differencing), impulse)
        return np.asarray(np.convolve(psi, np.ones(self.span))[: self.overlap + 1])

    def _next(self, state: State) -> float:
        first = self._sizes[0]
        return self.errors.mean + state[first] - float(self.differencing[1:] @ state[:first])

    def _observe(self, state: State, z: float) -> State:
        """Take in one more value of z. One that is missing counts as its forecast."""
        (first, end), z = self._sizes, z if math.isfinite(z) else self._next(state)
        filtered = np.array(state[first:end])
        self.errors.advance(filtered, [z + float(self.differencing[1:] @ state[:first])])
        return (z, *state)[:first] + tuple(filtered.tolist())

    def _series(self, sample: Sample, end: int) -> tuple[int, Floats]:
        """Return the row at which z begins, and z from there to a row, with NaN where it is missing."""
        start = max(int(sample.rows[0]) - self._sizes[0], 0)
        if not len(self.beta):
            return start, sample.values[start:end]
        return start, sample.values[start:end] - _exogenous(sample, range(start, end)) @ self.beta

    def _filter(self, z: Floats) -> tuple[State, Floats]:
        """Return the state after z, and each value's error as forecast one bar ahead."""
        first, prior, known = self._sizes[0], self.errors.prior(), np.isfinite(z)
        begin = int(known.argmax()) + first
        shocks = np.zeros(len(z))
        if known[begin - first :].all():
            shocks[begin:] = self.errors.advance(prior, np.convolve(z[begin - first :], self.differencing, "valid"))
            return (*z[::-1][:first].tolist(), *prior.tolist()), shocks
        state = (*np.nan_to_num(z[begin - first : begin], nan=z[begin - first])[::-1].tolist(), *prior.tolist())
        for row, value in enumerate(z[begin:].tolist(), begin):
            shocks[row] = value - self._next(state) if known[row] else 0.0
            state = self._observe(state, value)
        return state, shocks

    def state_after(self, sample: Sample, lookback: int) -> State:
        return self._filter(self._series(sample, len(sample.values))[1])[0]

    def advance(self, state: State, value: float, peer_returns: Sequence[float], exogenous: State = ()) -> State:
        return self._observe(state, value - float(self.beta @ exogenous) if len(self.beta) else value)

    def forecast(self, state: State, day: float) -> float:
        path, ahead = [self._next(state)], state
        for _ in range(self.overlap):
            ahead = self._observe(ahead, path[-1])
            path.append(self._next(ahead))
        if not len(self.beta):
            return sum(path[-self.span :])
        return path[-1] + float(self.beta @ state[-len(self.beta) :])

    def std(self, state: State) -> float:
        return math.sqrt(self.errors.variance * float(self._responses @ self._responses))

    def backcast(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        ends = sample.ends_of(rows)
        start, z = self._series(sample, int(ends[-1]) + 1)
        unforeseen = np.convolve(self._filter(z)[1], self._responses)
        return take(sample.labels.y, rows) - take(unforeseen, ends, start)

    def coefficients(self) -> Mapping[str, float]:
        return {**self.terms, "variance": self.errors.variance}

    def log_likelihood(self) -> float:
        return self.errors.log_likelihood


@dataclass(frozen=True, eq=False)
class _CorrectedModel(Model):
    """ARIMA of the series, plus a regression of its errors over the label on the features."""

    arima: Model
    intercept: float
    beta: Floats
    names: tuple[str, ...]
    residual_std: float
    reads_day = False

    def state_after(self, sample: Sample, lookback: int) -> State:
        return self.arima.state_after(sample, lookback)

    def advance(self, state: State, value: float, peer_returns: Sequence[float], exogenous: State = ()) -> State:
        return self.arima.advance(state, value, peer_returns)

    def forecast(self, state: State, day: float) -> float:
        return self.arima.forecast(state, day) + self.intercept + float(self.beta @ state[-len(self.beta) :])

    def std(self, state: State) -> float:
        return self.residual_std

    def backcast(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        return np.asarray(
            self.arima.backcast(sample, rows, lookback) + self.intercept + _exogenous(sample, rows) @ self.beta
        )

    def coefficients(self) -> Mapping[str, float]:
        slopes = dict(zip(self.names, self.beta.tolist(), strict=True))
        return {**self.arima.coefficients(), "intercept": self.intercept, **slopes}

    def log_likelihood(self) -> float | None:
        return self.arima.log_likelihood()


def _exogenous(sample: Sample, rows: RowSet) -> Floats:
    return take(sample.exogenous.table, rows) if sample.exogenous else np.zeros((len(rows), 0))


def fit_arimax(
    sample: Sample, order: tuple[int, int, int], seasonal: tuple[int, int, int, int] | None, span: int
) -> Model:
    """Fit by exact maximum likelihood of the differenced rows. Those on either side of a missing one are joined."""
    if sample.exogenous and sample.overlap:
        return _corrected(fit_arimax(replace(sample, exogenous=None), order, seasonal, span), sample)
    p, d, q = order
    P, D, Q, season = seasonal or (0, 0, 0, 1)
    differencing = np.ones(1)
    for lag in [1] * d + [season] * D:
        differencing = np.convolve(differencing, np.r_[1, np.zeros(lag - 1), -1])
    y, X = _differenced(sample, differencing)
    has_mean = d < 2 and not D
    if P or Q:
        errors, beta, terms = _seasonal(y, X, (p, 0, q), (P, 0, Q, season), has_mean)
    else:
        errors, beta = _regression(y, X, p, q, has_mean)
        terms = _numbered("ar", errors.phi) | _numbered("ma", errors.theta)
    constant = {("mean", "drift")[d]: errors.mean} if has_mean else {}
    slopes = dict(zip(sample.exogenous_names, beta.tolist(), strict=True))
    return _ARIMAXModel(errors, differencing, beta, sample.overlap, span, constant | terms | slopes)


def _corrected(arima: Model, sample: Sample) -> _CorrectedModel:
    """Regress what a model of the series misses of each label on the features."""
    X = _exogenous(sample, sample.rows)
    misses = sample.y - arima.backcast(sample, sample.rows, 0)
    slopes = np.array(solve(X, misses).beta[1:])
    residuals = misses - X @ slopes
    return _CorrectedModel(arima, float(residuals.mean()), slopes, sample.exogenous_names, float(residuals.std()))


def _differenced(sample: Sample, differencing: Floats) -> tuple[Floats, Floats]:
    """Return the differences of the series and of the features, over the values that end the sample's labels."""
    ends = sample.end_rows
    rows = range(int(ends[0]) - len(differencing) + 1, int(ends[-1]) + 1)
    levels = np.column_stack([take(sample.values, rows), _exogenous(sample, rows)])
    table = np.column_stack([np.convolve(column, differencing, "valid") for column in levels.T])
    table = table[np.isfinite(table).all(axis=1)]
    return table[:, 0], table[:, 1:]


def _numbered(name: str, values: Floats) -> dict[str, float]:
    return {f"{name}{lag}": value for lag, value in enumerate(np.asarray(values).tolist(), 1)}


def _regression(y: Floats, X: Floats, p: int, q: int, has_mean: bool) -> tuple[Arma, Floats]:
    """Alternate between the errors' ARMA and generalised least squares. Each raises the same likelihood."""
    if not X.shape[1]:
        return estimate(y, p, q, has_mean), np.zeros(0)
    beta = np.array(solve(X, y).beta[1:])
    errors = estimate(y - X @ beta, p, q, has_mean)
    for _ in range(_MOST_ROUNDS * bool(p or q or not has_mean)):
        white = _whitened(errors, np.column_stack([y, X, np.ones((len(y), int(has_mean)))]))
        sizes = np.linalg.norm(white[:, 1:], axis=0)
        sizes[sizes == 0] = np.inf
        slopes = (np.linalg.lstsq(white[:, 1:] / sizes, white[:, 0], rcond=1e-11)[0] / sizes)[: X.shape[1]]
        better = estimate(y - X @ slopes, p, q, has_mean)
        gain = better.log_likelihood - errors.log_likelihood
        if gain > 0:
            errors, beta = better, slopes
        if not gain > _GAIN * len(y):
            break
    return errors, beta


def _whitened(errors: Arma, columns: Floats) -> Floats:
    """Return each column's errors of prediction under an ARMA process, over their standard deviations."""
    state, variances = errors.prior(), np.ones(len(columns))
    for row in range(len(columns)):
        variances[row] = state[errors.size]
        if variances[row] < 1 + 1e-6:
            break
        errors.advance(state, [errors.mean])
    shocks = [errors.advance(errors.prior(), column + errors.mean) for column in columns.T]
    return np.asarray(np.column_stack(shocks) / np.sqrt(variances)[:, None])


def _seasonal(
    y: Floats, X: Floats, order: tuple[int, ...], seasonal: tuple[int, ...], has_mean: bool
) -> tuple[Arma, Floats, dict[str, float]]:
    """Let statsmodels fit the product of the two polynomials, on standardised columns."""
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    moving = np.ptp(X, axis=0) > 0
    scale, centres, sizes = float(y.std()) or 1.0, X.mean(axis=0) * has_mean, X.std(axis=0)[moving]
    columns = np.column_stack([(X - centres)[:, moving] / sizes, np.ones((len(y), int(has_mean)))])
    with warnings.catch_warnings():
        # It warns of its starting values, and where it stops at a peak that is merely flat.
        warnings.simplefilter("ignore")
        model = SARIMAX(y / scale, columns if columns.size else None, order, seasonal, concentrate_scale=True)
        fitted = model.fit(disp=False, maxiter=200, cov_type="none")
    slopes, beta = scale * fitted.params[: columns.shape[1]], np.zeros(X.shape[1])
    beta[moving] = slopes[: len(sizes)] / sizes
    errors = Arma(
        float(slopes[-1] - centres @ beta) if has_mean else 0.0,
        -fitted.polynomial_reduced_ar[1:],
        fitted.polynomial_reduced_ma[1:].copy(),
        float(fitted.scale) * scale**2,
        float(fitted.llf) - len(y) * math.log(scale),
    )
    parts = {
        "ar": fitted.arparams,
        "ma": fitted.maparams,
        "sar": fitted.seasonalarparams,
        "sma": fitted.seasonalmaparams,
    }
    return (
        errors,
        beta,
        {term: value for name, values in parts.items() for term, value in _numbered(name, values).items()},
    )
