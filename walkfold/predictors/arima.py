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

_ROOT_MARGIN = 1.01
MAX_DIFFERENCES = 2
_LEVEL = 0.05
_OVERWHELMING = 0.001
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
        return (0.0, state[0], 2 * state[0] - state[1])[self.d]

    def start(self, values: Floats, lookback: int) -> State:
        filtered = self.arma.prior()
        self.arma.advance(filtered, np.diff(values, self.d))
        return super().start(values, self.d) + tuple(filtered.tolist())

    def update(self, state: State, value: float) -> State:
        filtered = np.array(state[self.d :])
        self.arma.advance(filtered, [value - self._undifferenced(state)])
        return (value, *state)[: self.d] + tuple(filtered.tolist())

    def forecast(self, state: State, day: float) -> float:
        return self._undifferenced(state) + self.arma.mean + state[self.d]

    def std(self, state: State) -> float:
        return math.sqrt(self.arma.variance * state[self.d + self.arma.size])

    def backcast(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        first = int(sample.rows[0])
        differences = np.diff(sample.values[first - self.d : int(rows[-1]) + 1], self.d)
        errors = self.arma.advance(self.arma.prior(), differences)
        return take(sample.values, rows) - take(errors, rows, first)

    def coefficients(self) -> Mapping[str, float]:
        constant = {("mean", "drift")[self.d]: self.arma.mean} if self.d < 2 else {}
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
        self._pairs = sorted(product(order.p, order.q), key=lambda pair: (sum(pair), pair[1]))
        # Until `settle` has fixed d, the candidates ask for the history that the largest d needs.
        d = MAX_DIFFERENCES if order.d is None else order.d
        self._seasonal = seasonal
        P, D, Q, season = seasonal or (0, 0, 0, 0)
        self._candidates = tuple(
            Candidate({"order": (p, d, q)}, p + q + P + Q + (d < 2 and not D), d + D * season) for p, q in self._pairs
        )

    def settle(self, sample: Sample) -> "ARIMA":
        settled = self
        if self._order.d is None:
            series = take(sample.values, sample.end_rows)
            if self._seasonal and self._seasonal[1]:
                series = series[self._seasonal[3] :] - series[: -self._seasonal[3]]
            order = replace(self._order, d=differences_needed(series))
            settled = ARIMA(order, self._stepwise, self._jobs, self._seasonal, self._span)
        if count := len(sample.exogenous_names):
            settled = copy.copy(settled)
            settled._candidates = tuple(replace(plain, terms=plain.terms + count) for plain in settled._candidates)
        return settled

    def shortlist(self, best: int | None) -> Sequence[int]:
        """Follow Hyndman and Khandakar: four starting orders, then the neighbours of the best."""
        if not self._stepwise:
            return super().shortlist(best)
        if best is None:
            wanted = {self._nearest(p, q) for p, q in ((2, 2), (0, 0), (1, 0), (0, 1))}
        else:
            p, q = self._pairs[best]
            wanted = set(product((p - 1, p, p + 1), (q - 1, q, q + 1)))
        return [position for position, pair in enumerate(self._pairs) if pair in wanted]

    def _likelihood_of(self, model: Model) -> float:
        """Like Hyndman and Khandakar, pass over roots near the unit circle in a stepwise search.

        Where AR and MA roots nearly cancel there, the likelihood has spikes that fit one wave in the noise.
        """
        if self._stepwise and isinstance(model, _ARIMAModel) and len(self._pairs) > 1:
            arma = model.arma
            if len(arma.phi) and len(arma.theta) and arma.has_root_within(_ROOT_MARGIN):
                raise FitError("a root lies within 1% of the unit circle")
        return super()._likelihood_of(model)

    def _nearest(self, p: int, q: int) -> tuple[int, int]:
        order = self._order
        return min(max(p, order.p[0]), order.p[-1]), min(max(q, order.q[0]), order.q[-1])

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
        if np.ptp(series) <= 1e-12 * np.max(np.abs(values)):
            # Both tests raise on a constant.
            return d
        if len(series) < _FEWEST_VALUES:
            return 1
        if _is_stationary(series):
            return d
    return MAX_DIFFERENCES


def unit_root_tests(series: Floats) -> tuple[float, float]:
    """Return the p-values of ADF, against a unit root, and of KPSS, against stationarity. NaN for a constant.

    Parameters
    ----------
    series : numpy.ndarray
        Oldest first, in any units: it is standardised here.
    """
    from statsmodels.tsa.stattools import adfuller, kpss

    if np.ptp(series) <= 1e-12 * np.max(np.abs(series)):
        return math.nan, math.nan
    series = (series - series.mean()) / series.std()
    with warnings.catch_warnings():
        # KPSS warns whenever its p-value lies beyond its table, which is the usual case.
        warnings.simplefilter("ignore")
        adf = adfuller(series, adf_lags(series), autolag=None, result_object=True)
        return float(adf.pvalue), float(kpss(series, result_object=True).pvalue)


def adf_lags(series: Floats, constant: bool = True) -> int:
    """Return the lags that statsmodels' ADF test chooses by AIC, from one factorisation and not a fit of each."""
    most = max(min(math.ceil(12 * (len(series) / 100) ** 0.25), len(series) // 2 - constant - 1), 0)
    changes = sliding_window_view(np.diff(series), most + 1)[:, ::-1]
    table = np.column_stack([np.ones((len(changes), int(constant))), series[most:-1], changes[:, 1:], changes[:, 0]])
    coordinates = np.asarray(np.linalg.qr(table, mode="r"))[:, -1]
    squares = np.cumsum(np.pad(coordinates, (0, table.shape[1] - len(coordinates)))[::-1] ** 2)[::-1][constant + 1 :]
    return int(np.argmin(len(changes) * np.log(np.maximum(squares, 1e-300)) + 2 * np.arange(most + 1)))


def _is_stationary(series: Floats) -> bool:
    """ADF must reject a unit root, and KPSS must not reject stationarity unless ADF leaves no doubt.

    Without that exception, KPSS's false alarms would difference one window of returns in twenty.
    """
    adf, kpss = unit_root_tests(series)
    return adf < _OVERWHELMING or (adf < _LEVEL and kpss > _LEVEL)
