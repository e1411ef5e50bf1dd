"""How many differences make a series stationary, by the ADF and KPSS tests."""

import math
import warnings

import numpy as np

from walkfold.arrays import Floats

MAX_DIFFERENCES = 2
_LEVEL = 0.05
_OVERWHELMING = 0.001
_FEWEST_VALUES = 10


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
    """Return the p-values of ADF, against a unit root, and of KPSS, against stationarity. NaN for a constant."""
    from statsmodels.tsa.stattools import adfuller, kpss

    if np.ptp(series) <= 1e-12 * np.max(np.abs(series)):
        return math.nan, math.nan
    series = (series - series.mean()) / series.std()
    with warnings.catch_warnings():
        # KPSS warns whenever its p-value lies beyond its table, which is the usual case.
        warnings.simplefilter("ignore")
        return float(adfuller(series, result_object=True).pvalue), float(kpss(series, result_object=True).pvalue)


def _is_stationary(series: Floats) -> bool:
    """ADF must reject a unit root, and KPSS must not reject stationarity unless ADF leaves no doubt.

    Without that exception, KPSS's false alarms would difference one window of returns in twenty.
    """
    adf, kpss = unit_root_tests(series)
    return adf < _OVERWHELMING or (adf < _LEVEL and kpss > _LEVEL)
