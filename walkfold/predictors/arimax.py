"""ARIMA with a season, with regressors, or more than one bar ahead.

With features it is a regression of the next value with ARIMA errors. Further ahead, a label's forecast is the sum of
those of its bars, and its errors are then regressed on the features. A joint fit would be biased there: the errors
of overlapping labels are not an ARIMA process, and are not independent of later features.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from walkfold.features import RowSet, Sample, take
from walkfold.predictors.arma import Arma, estimate
from walkfold.predictors.base import Model, State
from walkfold.predictors.least_squares import solve
from walkfold.utils.arrays import Floats

_MOST_ROUNDS = 30
# The rounds of a regression end once one adds less than this, for each row, to the log-likelihood.
_LEAST_GAIN_PER_ROW = 1e-7


@dataclass(frozen=True, eq=False)
class _ARIMAXModel(Model):
    """ARIMA of ``z``, which is the series or, with features x, ``value - beta x``.

    The state is the latest values of z, newest first, and then the Kalman filter's state.

    Attributes
    ----------
    arma : Arma
        The process of the differences of z.
    differencing : numpy.ndarray
        The differencing polynomial, plain and seasonal, from lag 0 on.
    overlap : int
        How many bars after the next one a label ends.
    span : int
        How many values a label is the sum of.
    terms : mapping
        The named coefficients, for the refit log.
    """

    arma: Arma
    differencing: Floats
    beta: Floats
    overlap: int
    span: int
    terms: Mapping[str, float]
    reads_day = False

    @cached_property
    def _n_lags(self) -> int:
        """How many values of z the differencing needs, and so where in the state the filter's part begins."""
        return len(self.differencing) - 1

    @cached_property
    def _state_size(self) -> int:
        """The length of the state, without the features that may follow it."""
        return self._n_lags + len(self.arma.prior())

    @cached_property
    def _shock_weights(self) -> Floats:
        """The weight in a label's error of each shock since its forecast, the latest shock first."""
        if not self.overlap:
            return np.ones(1)
        from scipy.signal import lfilter

        ma_polynomial = np.r_[1, self.arma.theta]
        ar_polynomial = np.convolve(np.r_[1, -self.arma.phi], self.differencing)
        impulse = np.eye(1, self.overlap + 1)[0]
        impulse_response = lfilter(ma_polynomial, ar_polynomial, impulse)
        return np.asarray(np.convolve(impulse_response, np.ones(self.span))[: self.overlap + 1])

    def _lagged_part(self, state: State) -> float:
        """Return what the earlier values of z add to the next one to make its difference."""
        return float(self.differencing[1:] @ state[: self._n_lags])

    def _next_z(self, state: State) -> float:
        expected_difference = self.arma.mean + state[self._n_lags]
        return expected_difference - self._lagged_part(state)

    def _observe(self, state: State, z: float) -> State:
        """Take in one more value of z. One that is missing counts as its forecast."""
        if not math.isfinite(z):
            z = self._next_z(state)
        filter_state = np.array(state[self._n_lags : self._state_size])
        self.arma.advance(filter_state, [z + self._lagged_part(state)])
        return (z, *state)[: self._n_lags] + tuple(filter_state.tolist())

    def _z_until(self, sample: Sample, stop: int) -> tuple[int, Floats]:
        """Return the row at which z begins, and z from there until `stop`, with NaN where a feature is missing."""
        start = max(int(sample.rows[0]) - self._n_lags, 0)
        values = sample.values[start:stop]
        if not len(self.beta):
            return start, values
        return start, values - _exogenous(sample, range(start, stop)) @ self.beta

    def _filter(self, z: Floats) -> tuple[State, Floats]:
        """Run the Kalman filter from the first finite z. Return the last state, and each value's one-step error.

        Without gaps that is one call to the kernel. With them it goes value by value, and fills each with its forecast.
        """
        filter_state = self.arma.prior()
        is_finite = np.isfinite(z)
        first_finite = int(is_finite.argmax())
        first_difference = first_finite + self._n_lags
        shocks = np.zeros(len(z))
        if is_finite[first_finite:].all():
            differences = np.convolve(z[first_finite:], self.differencing, "valid")
            shocks[first_difference:] = self.arma.advance(filter_state, differences)
            latest = z[::-1][: self._n_lags]
            return (*latest.tolist(), *filter_state.tolist()), shocks

        earliest = np.nan_to_num(z[first_finite:first_difference], nan=z[first_finite])
        state = (*earliest[::-1].tolist(), *filter_state.tolist())
        for row, value in enumerate(z[first_difference:].tolist(), first_difference):
            if is_finite[row]:
                shocks[row] = value - self._next_z(state)
            state = self._observe(state, value)
        return state, shocks

    def state_after(self, sample: Sample, lookback: int) -> State:
        _, z = self._z_until(sample, len(sample.values))
        state, _ = self._filter(z)
        return state

    def advance(self, state: State, value: float, peer_returns: Sequence[float], exogenous: State = ()) -> State:
        if not len(self.beta):
            return self._observe(state, value)
        return self._observe(state, value - float(self.beta @ exogenous))

    def forecast(self, state: State, day: float) -> float:
        path = [self._next_z(state)]
        later_state = state
        for _ in range(self.overlap):
            later_state = self._observe(later_state, path[-1])
            path.append(self._next_z(later_state))
        if not len(self.beta):
            return sum(path[-self.span :])
        features = state[-len(self.beta) :]
        return path[-1] + float(self.beta @ features)

    def std(self, state: State) -> float:
        return math.sqrt(self.arma.variance * float(self._shock_weights @ self._shock_weights))

    def backcast(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        """A label's forecast is the label less the shocks that came after it, so one pass of the filter gives all."""
        ends = sample.ends_of(rows)
        start, z = self._z_until(sample, int(ends[-1]) + 1)
        _, shocks = self._filter(z)
        forecast_errors = np.convolve(shocks, self._shock_weights)
        return take(sample.labels.y, rows) - take(forecast_errors, ends, start)

    def coefficients(self) -> Mapping[str, float]:
        return {**self.terms, "variance": self.arma.variance}

    def log_likelihood(self) -> float:
        return self.arma.log_likelihood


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
        features = state[-len(self.beta) :]
        return self.arima.forecast(state, day) + self.intercept + float(self.beta @ features)

    def std(self, state: State) -> float:
        return self.residual_std

    def backcast(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        uncorrected = self.arima.backcast(sample, rows, lookback)
        return np.asarray(uncorrected + self.intercept + _exogenous(sample, rows) @ self.beta)

    def coefficients(self) -> Mapping[str, float]:
        slopes = dict(zip(self.names, self.beta.tolist(), strict=True))
        return {**self.arima.coefficients(), "intercept": self.intercept, **slopes}

    def log_likelihood(self) -> float | None:
        return self.arima.log_likelihood()


def _exogenous(sample: Sample, rows: RowSet) -> Floats:
    if sample.exogenous is None:
        return np.zeros((len(rows), 0))
    return take(sample.exogenous.table, rows)


def fit_arimax(
    sample: Sample, order: tuple[int, int, int], seasonal: tuple[int, int, int, int] | None, span: int
) -> Model:
    """Fit by exact maximum likelihood of the differenced rows. Those on either side of a missing one are joined."""
    if sample.exogenous and sample.overlap:
        arima = fit_arimax(replace(sample, exogenous=None), order, seasonal, span)
        return _fit_correction(arima, sample)
    p, d, q = order
    P, D, Q, season = seasonal or (0, 0, 0, 1)
    # The polynomial (1 - B)^d (1 - B^season)^D.
    differencing = np.ones(1)
    for lag in [1] * d + [season] * D:
        differencing = np.convolve(differencing, np.r_[1, np.zeros(lag - 1), -1])
    y, X = _differenced(sample, differencing)
    has_mean = d < 2 and not D
    if P or Q:
        arma, beta, terms = _fit_seasonal(y, X, (p, 0, q), (P, 0, Q, season), has_mean)
    else:
        arma, beta = _fit_with_arma_errors(y, X, p, q, has_mean)
        terms = _named_by_lag("ar", arma.phi) | _named_by_lag("ma", arma.theta)
    constant = {}
    if has_mean:
        constant["drift" if d else "mean"] = arma.mean
    slopes = dict(zip(sample.exogenous_names, beta.tolist(), strict=True))
    return _ARIMAXModel(arma, differencing, beta, sample.overlap, span, constant | terms | slopes)


def _fit_correction(arima: Model, sample: Sample) -> _CorrectedModel:
    """Regress the errors that a model of the series makes of the labels on the features."""
    X = _exogenous(sample, sample.rows)
    errors = sample.y - arima.backcast(sample, sample.rows, 0)
    slopes = np.array(solve(X, errors).beta[1:])
    residuals = errors - X @ slopes
    return _CorrectedModel(arima, float(residuals.mean()), slopes, sample.exogenous_names, float(residuals.std()))


def _differenced(sample: Sample, differencing: Floats) -> tuple[Floats, Floats]:
    """Return the differences of the series and of the features, over the values that end the sample's labels."""
    ends = sample.end_rows
    rows = range(int(ends[0]) - len(differencing) + 1, int(ends[-1]) + 1)
    levels = np.column_stack([take(sample.values, rows), _exogenous(sample, rows)])
    table = np.column_stack([np.convolve(column, differencing, "valid") for column in levels.T])
    table = table[np.isfinite(table).all(axis=1)]
    return table[:, 0], table[:, 1:]


def _named_by_lag(name: str, values: Floats) -> dict[str, float]:
    return {f"{name}{lag}": value for lag, value in enumerate(np.asarray(values).tolist(), 1)}


def _fit_with_arma_errors(y: Floats, X: Floats, p: int, q: int, has_mean: bool) -> tuple[Arma, Floats]:
    """Regress y on X with ARMA errors, and return the errors' process and the slopes.

    From a least-squares start, it alternates between fitting the ARMA to the residuals and generalised least squares
    under that ARMA. Both steps raise the same likelihood.
    """
    if not X.shape[1]:
        return estimate(y, p, q, has_mean), np.zeros(0)
    beta = np.array(solve(X, y).beta[1:])
    arma = estimate(y - X @ beta, p, q, has_mean)
    if has_mean and p == q == 0:
        # With white noise about a mean, ordinary least squares is already the answer.
        return arma, beta
    for _ in range(_MOST_ROUNDS):
        new_beta = _gls_slopes(arma, y, X, has_mean)
        new_arma = estimate(y - X @ new_beta, p, q, has_mean, near=arma)
        gain = new_arma.log_likelihood - arma.log_likelihood
        if gain > 0:
            arma = new_arma
            beta = new_beta
        # Written so that a gain of NaN ends the rounds too.
        if not gain > _LEAST_GAIN_PER_ROW * len(y):
            break
    return arma, beta


def _gls_slopes(arma: Arma, y: Floats, X: Floats, has_mean: bool) -> Floats:
    """Return the slopes of generalised least squares: ordinary least squares on the whitened columns."""
    constant = np.ones((int(has_mean), len(y)))
    whitened = arma.whitened(np.vstack([y, X.T, constant])).T
    target = whitened[:, 0]
    regressors = whitened[:, 1:]
    norms = np.linalg.norm(regressors, axis=0)
    # An infinite norm gives a column of zeros a slope of zero.
    norms[norms == 0] = np.inf
    coefficients = np.linalg.lstsq(regressors / norms, target, rcond=1e-11)[0] / norms
    return np.asarray(coefficients[: X.shape[1]])


def _fit_seasonal(
    y: Floats, X: Floats, order: tuple[int, ...], seasonal: tuple[int, ...], has_mean: bool
) -> tuple[Arma, Floats, dict[str, float]]:
    """Regress y on X with seasonal ARMA errors. Return their process, the slopes, and the named ARMA coefficients.

    statsmodels does the fit, on standardised columns so that the result does not depend on their units. The plain
    and the seasonal polynomials are then multiplied into one long ARMA, which our own filter can follow.
    """
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    y_scale = float(y.std()) or 1.0
    varies = np.ptp(X, axis=0) > 0
    x_centres = X.mean(axis=0) if has_mean else np.zeros(X.shape[1])
    x_scales = X.std(axis=0)[varies]
    constant = np.ones((len(y), int(has_mean)))
    regressors = np.column_stack([(X - x_centres)[:, varies] / x_scales, constant])
    with warnings.catch_warnings():
        # It warns of its starting values, and where it stops at a peak that is merely flat.
        warnings.simplefilter("ignore")
        exog = regressors if regressors.size else None
        model = SARIMAX(y / y_scale, exog, order, seasonal, concentrate_scale=True)
        fitted = model.fit(disp=False, maxiter=200, cov_type="none")

    coefficients = y_scale * fitted.params[: regressors.shape[1]]
    beta = np.zeros(X.shape[1])
    beta[varies] = coefficients[: len(x_scales)] / x_scales
    mean = float(coefficients[-1] - x_centres @ beta) if has_mean else 0.0
    arma = Arma(
        mean=mean,
        phi=-fitted.polynomial_reduced_ar[1:],
        theta=fitted.polynomial_reduced_ma[1:].copy(),
        variance=float(fitted.scale) * y_scale**2,
        log_likelihood=float(fitted.llf) - len(y) * math.log(y_scale),
    )
    terms = {
        **_named_by_lag("ar", fitted.arparams),
        **_named_by_lag("ma", fitted.maparams),
        **_named_by_lag("sar", fitted.seasonalarparams),
        **_named_by_lag("sma", fitted.seasonalmaparams),
    }
    return arma, beta, terms
