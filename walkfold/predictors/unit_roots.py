"""How many differences make a series stationary, by the ADF and KPSS tests."""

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
        if _is_stationary((series - series.mean()) / series.std()):
            return d
    return MAX_DIFFERENCES


def _is_stationary(series: Floats) -> bool:
    """ADF must reject a unit root, and KPSS must not reject stationarity unless ADF leaves no doubt.

    Without that exception, KPSS's false alarms would difference one window of returns in twenty.
    """
    from statsmodels.tsa.stattools import adfuller, kpss

    with warnings.catch_warnings():
        # KPSS warns whenever its p-value lies beyond its table, which is the usual case.
        warnings.simplefilter("ignore")
        unit_root = adfuller(series, result_object=True).pvalue
        if unit_root < _OVERWHELMING:
            return True
        return bool(unit_root < _LEVEL and kpss(series, result_object=True).pvalue > _LEVEL)
