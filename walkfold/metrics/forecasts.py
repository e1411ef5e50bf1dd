"""Forecast errors, and intervals from a model's own past errors, which hold where its standard deviation does not."""

import math
from array import array
from dataclasses import dataclass

import numpy as np
import pandas as pd

from walkfold.metrics.performance import ratio
from walkfold.metrics.significance import NORMAL
from walkfold.utils.arrays import Floats

LEVELS = (50, 80, 95)
# RiskMetrics' decay for daily variances.
_DECAY = 0.94
_FEWEST_ERRORS = 10
# The first steps find the quantile quickly, and the later ones are large enough to follow it when it moves.
_FIRST_STEP, _LEAST_STEP = 0.5, 0.03


@dataclass(frozen=True)
class Accuracy:
    """The errors of the forecasts whose outcome is known. A figure is None if there is nothing to measure.

    Attributes
    ----------
    n : int
        How many there are.
    units : str
        What the model saw: ``log return``, ``price`` or ``spread``.
    mae, rmse : float or None
        The mean absolute and the root mean squared error, in those units.
    naive_mae, naive_rmse : float or None
        The same for a forecast of no change.
    hit_rate : float or None
        The share of right signs, skipping zero forecasts and zero returns.
    up_rate : float or None
        The hit rate of always saying "up", on the same bars.
    """

    n: int
    units: str
    mae: float | None
    rmse: float | None
    naive_mae: float | None
    naive_rmse: float | None
    hit_rate: float | None
    up_rate: float | None = None

    @classmethod
    def of(cls, forecasts: pd.DataFrame) -> "Accuracy":
        """Measure the errors.

        Parameters
        ----------
        forecasts : pandas.DataFrame
            Laid out as forecasts.csv. With a ``price_forecast`` column, errors are in price.
        """
        known = (forecasts["forecast"].notna() & forecasts["actual"].notna()).to_numpy()
        forecast, actual = (forecasts[name].to_numpy()[known] for name in ("forecast", "actual"))
        signs = np.sign(forecast) * np.sign(actual)
        hit_rate = ratio(int((signs > 0).sum()), int((signs != 0).sum()))
        up_rate = ratio(int((actual[signs != 0] > 0).sum()), int((signs != 0).sum()))
        units = "spread" if "hedge" in forecasts else "log return"
        if "price_forecast" in forecasts:
            units = "price"
            close = forecasts["close"].to_numpy()[known]
            forecast, actual = forecasts["price_forecast"].to_numpy()[known] - close, close * np.expm1(actual)
        return cls(len(actual), units, *_sizes(actual - forecast), *_sizes(actual), hit_rate, up_rate)


def _sizes(errors: Floats) -> tuple[float | None, float | None]:
    if not len(errors):
        return None, None
    return float(np.abs(errors).mean()), float(np.sqrt(np.mean(errors**2)))


def forecast_intervals(forecasts: pd.DataFrame, ahead: int = 1) -> pd.DataFrame:
    """Return ``low_50``, ``high_50`` and so on for each forecast, from earlier rows alone.

    An interval is a multiple of the exponentially weighted size of the errors so far or, before there are ten, of the
    model's ``std``.

    Parameters
    ----------
    forecasts : pandas.DataFrame
        One symbol's rows of forecasts.csv, oldest first.
    ahead : int
        The bars that each forecast covers, and so how much later its error is known.
    """
    errors = (forecasts["actual"] - forecasts["forecast"]).abs()
    variance = (
        (errors**2)
        .ewm(alpha=(1 - _DECAY) / math.sqrt(ahead), min_periods=_FEWEST_ERRORS, ignore_na=True)
        .mean()
        .shift(ahead)
    )
    scale = np.sqrt(variance).fillna(forecasts["std"])
    ratios = (errors / scale.where(scale > 0)).to_numpy()
    bounds: dict[str, pd.Series] = {}
    for level in LEVELS:
        margin = scale * _tracked_quantile(ratios, level / 100, ahead)
        bounds |= {f"low_{level}": forecasts["forecast"] - margin, f"high_{level}": forecasts["forecast"] + margin}
    return pd.DataFrame(bounds, copy=False)


def _tracked_quantile(ratios: Floats, share: float, ahead: int) -> Floats:
    """Return, before each ratio, an estimate of their quantile: the quantile tracking of online conformal prediction.

    It starts at the normal's, rises on a miss and falls on a hit. The steps balance only when `share` are hits.
    """
    # A ratio is seen once its label has ended. Those that overlap say much the same, so they share one step.
    seen = np.r_[np.full(ahead - 1, np.nan), ratios][: len(ratios)]
    known = ~np.isnan(seen)
    steps = np.maximum(_FIRST_STEP / np.sqrt(np.arange(ahead, known.sum() + ahead) / ahead), _LEAST_STEP) / ahead
    quantile = NORMAL.inv_cdf(0.5 + share / 2)
    path = array("d", [quantile])
    for observed, step in zip(seen[known].data, steps.data, strict=True):
        quantile *= math.exp(step * (share - (observed <= quantile)))
        path.append(quantile)
    return np.asarray(np.array(path)[known.cumsum() - known])


def coverage(forecasts: pd.DataFrame) -> dict[str, float]:
    """Return the share of outcomes within each interval, over the rows that have both.

    Parameters
    ----------
    forecasts : pandas.DataFrame
        Has ``actual`` and the columns of `forecast_intervals`.
    """
    shares = {}
    for level in LEVELS:
        low, actual, high = forecasts[f"low_{level}"], forecasts["actual"], forecasts[f"high_{level}"]
        judged = (low < high) & actual.notna()
        if judged.any():
            shares[f"{level}%"] = float(actual.between(low, high)[judged].mean())
    return shares
