"""ARIMA(p, d, q) with a mean (d = 0) or a drift (d = 1)."""

import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from walkfold.config import Order
from walkfold.errors import FitError
from walkfold.features import RowSet, Sample, take
from walkfold.predictors.base import Candidate, ListedPredictor, Model, State
from walkfold.utils.arrays import Floats

if TYPE_CHECKING:
    from walkfold.predictors.arma import Arma

Seasonal = tuple[int, int, int, int]
"""P, D, Q and the length of the season."""

MAX_DIFFERENCES = 2
# A stepwise search rejects a fit with a root of this modulus or less.
_ROOT_MARGIN = 1.01
# Hyndman and Khandakar's first (p, q) to try.
_STARTING_ORDERS = ((2, 2), (0, 0), (1, 0), (0, 1))
# The level of the unit root tests, and the p-value at which ADF overrules KPSS.
_SIGNIFICANCE = 0.05
_DECISIVE_P_VALUE = 0.001
# A shorter series is not tested for a unit root.
_FEWEST_VALUES = 10


@dataclass(frozen=True, eq=False)
class _ARIMAModel(Model):
    """An ARMA process of the d-th differences.

    The state is the `d` latest values, newest first, followed by the Kalman filter's state.
    """

    arma: "Arma"
    d: int
    reads_day = False

    def _undifferenced(self, state: State) -> float:
        """Return the next value if its d-th difference were zero."""
        if self.d == 0:
            return 0.0
        if self.d == 1:
            return state[0]
        return 2 * state[0] - state[1]

    def start(self, values: Floats, lookback: int) -> State:
        filter_state = self.arma.prior()
        self.arma.advance(filter_state, np.diff(values, self.d))
        return super().start(values, self.d) + tuple(filter_state.tolist())

    def update(self, state: State, value: float) -> State:
        filter_state = np.array(state[self.d :])
        self.arma.advance(filter_state, [value - self._undifferenced(state)])
        return (value, *state)[: self.d] + tuple(filter_state.tolist())

    def forecast(self, state: State, day: float) -> float:
        return self._undifferenced(state) + self.arma.mean + state[self.d]

    def std(self, state: State) -> float:
        # The first entry of the filter's covariance: the forecast's variance, in units of the innovations'.
        variance_ratio = state[self.d + self.arma.size]
        return math.sqrt(self.arma.variance * variance_ratio)

    def backcast(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        first = int(sample.rows[0])
        differences = np.diff(sample.values[first - self.d : int(rows[-1]) + 1], self.d)
        errors = self.arma.advance(self.arma.prior(), differences)
        return take(sample.values, rows) - take(errors, rows, first)

    def coefficients(self) -> Mapping[str, float]:
        constant = {}
        if self.d < 2:
            constant["drift" if self.d else "mean"] = self.arma.mean
        ar = {f"ar{lag}": value for lag, value in enumerate(self.arma.phi.tolist(), 1)}
        ma = {f"ma{lag}": value for lag, value in enumerate(self.arma.theta.tolist(), 1)}
        return {**constant, **ar, **ma, "variance": self.arma.variance}

    def log_likelihood(self) -> float:
        return self.arma.log_likelihood


class ARIMA(ListedPredictor):
    """ARIMA for each of several orders.

    With d = 2 there is no constant, since one would extrapolate a parabola. `span` is how many values a label is the
    sum of: the bars ahead on returns, and 1 on price.
    """

    sequential = True

    def __init__(
        self, order: Order, stepwise: bool = False, jobs: int = 1, seasonal: Seasonal | None = None, span: int = 1
    ) -> None:
        # Importing Numba and loading the kernels takes longer than a whole AR backtest.
        from walkfold.predictors.arma import estimate

        self._estimate = estimate
        self._jobs = jobs
        self._span = span
        self._order = order
        self._stepwise = stepwise
        self._seasonal = seasonal
        # Simplest first: by p + q, and then by q.
        self._pq_orders = sorted(product(order.p, order.q), key=lambda pq: (sum(pq), pq[1]))
        # Until `settle` has fixed d, the candidates ask for the history that the largest d needs.
        d = MAX_DIFFERENCES if order.d is None else order.d
        P, D, Q, season = seasonal or (0, 0, 0, 0)
        has_constant = d < 2 and not D
        self._candidates = tuple(
            Candidate({"order": (p, d, q)}, terms=p + q + P + Q + int(has_constant), lookback=d + D * season)
            for p, q in self._pq_orders
        )

    def settle(self, sample: Sample) -> "ARIMA":
        """Choose d by unit root tests unless it is given, and count the exogenous features among the terms."""
        settled = self
        if self._order.d is None:
            series = take(sample.values, sample.end_rows)
            _, D, _, season = self._seasonal or (0, 0, 0, 0)
            if D:
                series = series[season:] - series[:-season]
            order = replace(self._order, d=differences_needed(series))
            settled = ARIMA(order, self._stepwise, self._jobs, self._seasonal, self._span)
        if n_features := len(sample.exogenous_names):
            settled = copy.copy(settled)
            settled._candidates = tuple(
                replace(candidate, terms=candidate.terms + n_features) for candidate in settled._candidates
            )
        return settled

    def shortlist(self, best: int | None) -> Sequence[int]:
        """Follow Hyndman and Khandakar: four starting orders, then the neighbours of the best."""
        if not self._stepwise:
            return super().shortlist(best)
        if best is None:
            wanted = {self._nearest_allowed(p, q) for p, q in _STARTING_ORDERS}
        else:
            p, q = self._pq_orders[best]
            wanted = set(product((p - 1, p, p + 1), (q - 1, q, q + 1)))
        return [position for position, pq in enumerate(self._pq_orders) if pq in wanted]

    def _log_likelihood_of(self, model: Model) -> float:
        """Like Hyndman and Khandakar, pass over roots near the unit circle in a stepwise search.

        Where AR and MA roots nearly cancel there, the likelihood has spikes that fit one wave in the noise.
        """
        if self._stepwise and isinstance(model, _ARIMAModel) and len(self._pq_orders) > 1:
            arma = model.arma
            if len(arma.phi) and len(arma.theta) and arma.has_root_within(_ROOT_MARGIN):
                raise FitError("a root lies within 1% of the unit circle")
        return super()._log_likelihood_of(model)

    def _nearest_allowed(self, p: int, q: int) -> tuple[int, int]:
        allowed = self._order
        nearest_p = min(max(p, allowed.p[0]), allowed.p[-1])
        nearest_q = min(max(q, allowed.q[0]), allowed.q[-1])
        return nearest_p, nearest_q

    def fit(self, sample: Sample, candidate: Candidate) -> Model:
        p, d, q = candidate.params["order"]
        if self._seasonal or sample.exogenous or sample.overlap:
            from walkfold.predictors.arimax import fit_arimax

            return fit_arimax(sample, (p, d, q), self._seasonal, self._span)
        differences = np.diff(sample.values[int(sample.rows[0]) - d :], d)
        return _ARIMAModel(self._estimate(differences, p, q, has_mean=d < 2), d)


def differences_needed(values: Floats) -> int:
    """Return the smallest d, up to 2, at which the differenced series looks stationary."""
    for d in range(MAX_DIFFERENCES):
        series = np.diff(values, d)
        if _is_constant(series, levels=values):
            # Both tests raise on a constant.
            return d
        if len(series) < _FEWEST_VALUES:
            return 1
        if _is_stationary(series):
            return d
    return MAX_DIFFERENCES


def unit_root_tests(series: Floats) -> tuple[float, float]:
    """Return the p-values of ADF, against a unit root, and of KPSS, against stationarity. NaN for a constant."""
    from statsmodels.tsa.stattools import adfuller, kpss

    if _is_constant(series, levels=series):
        return math.nan, math.nan
    series = (series - series.mean()) / series.std()
    with warnings.catch_warnings():
        # KPSS warns whenever its p-value lies beyond its table, which is the usual case.
        warnings.simplefilter("ignore")
        adf = adfuller(series, adf_lags(series), autolag=None, result_object=True)
        return float(adf.pvalue), float(kpss(series, result_object=True).pvalue)


def adf_lags(series: Floats, constant: bool = True) -> int:
    """Return the number of lags that statsmodels' ADF test would choose by AIC.

    The regressions for 0, 1, 2 ... lags are nested, so one QR factorisation gives all of their squared errors. With
    the target as the last column, a regression's is the sum of squares of R's last column below its own terms.
    """
    n_constants = int(constant)
    schwert_lags = math.ceil(12 * (len(series) / 100) ** 0.25)
    max_lags = max(min(schwert_lags, len(series) // 2 - n_constants - 1), 0)

    # Column 0 is the change to be explained, and the others are its lags.
    changes = sliding_window_view(np.diff(series), max_lags + 1)[:, ::-1]
    n_rows = len(changes)
    lagged_level = series[max_lags:-1]
    table = np.column_stack([np.ones((n_rows, n_constants)), lagged_level, changes[:, 1:], changes[:, 0]])

    coordinates = np.asarray(np.linalg.qr(table, mode="r"))[:, -1]
    # R is cut short where the table has fewer rows than columns.
    coordinates = np.pad(coordinates, (0, table.shape[1] - len(coordinates)))
    tail_sums = np.cumsum(coordinates[::-1] ** 2)[::-1]
    # Every regression has the constant, if any, and the lagged level.
    squared_errors = tail_sums[n_constants + 1 :]
    aic = n_rows * np.log(np.maximum(squared_errors, 1e-300)) + 2 * np.arange(max_lags + 1)
    return int(np.argmin(aic))


def _is_constant(series: Floats, levels: Floats) -> bool:
    """Tell whether a series varies by no more than the rounding error of the levels that it was made from."""
    return bool(np.ptp(series) <= 1e-12 * np.max(np.abs(levels)))


def _is_stationary(series: Floats) -> bool:
    """ADF must reject a unit root, and KPSS must not reject stationarity unless ADF leaves no doubt.

    Without that exception, KPSS's false alarms would difference one window of returns in twenty.
    """
    adf_p_value, kpss_p_value = unit_root_tests(series)
    if adf_p_value < _DECISIVE_P_VALUE:
        return True
    return adf_p_value < _SIGNIFICANCE and kpss_p_value > _SIGNIFICANCE
