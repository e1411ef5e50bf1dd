"""Forecast errors, and intervals from a model's own past errors, which hold where its standard deviation does not."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from walkfold.metrics.performance import ratio
from walkfold.metrics.significance import NORMAL
from walkfold.utils.arrays import Floats
from walkfold.utils.parallel import run_loop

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
    ahead : int
        The bars that each forecast covers, and so how much later its error is known.
    """
    forecast, (symbols, names) = forecasts["forecast"].to_numpy(), forecasts["symbol"].factorize()
    errors, stds = np.abs(forecasts["actual"].to_numpy() - forecast), forecasts["std"].to_numpy(copy=True)
    shares = np.array(LEVELS) / 100
    normal = np.array([NORMAL.inv_cdf(0.5 + share / 2) for share in shares])
    margins = run_loop(_margins, errors, stds, symbols.astype(np.int64), len(names), ahead, shares, normal)
    bounds: dict[str, Floats] = {}
    for level, margin in zip(LEVELS, margins, strict=True):
        bounds |= {f"low_{level}": forecast - margin, f"high_{level}": np.add(forecast, margin, out=margin)}
    return pd.DataFrame(bounds, forecasts.index, copy=False)


def _margins(errors: Any, stds: Any, symbols: Any, count: int, ahead: int, shares: Any, normal: Any) -> Floats:
    """Return half the width of each interval: a scale, times the quantile tracking of online conformal prediction.

    A quantile starts at the normal's, rises on a miss and falls on a hit. The steps balance only when its share are
    hits. An error is seen once its label has ended. Those that overlap say much the same, so they share one step.
    """
    decay, levels = 1 - (1 - _DECAY) / math.sqrt(ahead), len(shares)
    margins = np.empty((levels, len(errors)))
    quantiles = [normal[k % levels] for k in range(count * levels)]
    # For each symbol: the errors and scales that wait for their labels, and its counts and sums.
    waiting, scales = [math.nan] * (count * ahead), [math.nan] * (count * ahead)
    rows, seen, steps, squares, mass = [0] * count, [0] * count, [0] * count, [0.0] * count, [0.0] * count
    for row in range(len(errors)):
        i = symbols[row]
        slot, rows[i] = i * ahead + rows[i] % ahead, rows[i] + 1
        error = waiting[slot]
        if error >= 0:
            squares[i], mass[i], seen[i] = decay * squares[i] + error * error, decay * mass[i] + 1, seen[i] + 1
        if error >= 0 and scales[slot] > 0:
            step, steps[i] = max(_FIRST_STEP / math.sqrt(1 + steps[i] / ahead), _LEAST_STEP) / ahead, steps[i] + 1
            for k in range(levels):
                is_hit = error / scales[slot] <= quantiles[i * levels + k]
                quantiles[i * levels + k] *= math.exp(step * (shares[k] - is_hit))
        scale = math.sqrt(squares[i] / mass[i]) if seen[i] >= _FEWEST_ERRORS else stds[row]
        waiting[slot], scales[slot] = errors[row], scale
        for k in range(levels):
            margins[k, row] = scale * quantiles[i * levels + k]
    return margins


def coverage(actual: pd.Series, bounds: pd.DataFrame) -> dict[str, float]:
    """Return the share of outcomes within each interval, over the rows that have both."""
    shares = {}
    for level in LEVELS:
        low, high = bounds[f"low_{level}"], bounds[f"high_{level}"]
        judged = (low < high) & actual.notna()
        if judged.any():
            shares[f"{level}%"] = float(actual.between(low, high)[judged].mean())
    return shares
