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
_FIRST_STEP = 0.5
_LEAST_STEP = 0.03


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
        is_scored = (forecasts["forecast"].notna() & forecasts["actual"].notna()).to_numpy()
        forecast = forecasts["forecast"].to_numpy()[is_scored]
        actual = forecasts["actual"].to_numpy()[is_scored]

        agreement = np.sign(forecast) * np.sign(actual)
        is_call = agreement != 0
        calls = int(is_call.sum())
        hit_rate = ratio(int((agreement > 0).sum()), calls)
        up_rate = ratio(int((actual[is_call] > 0).sum()), calls)

        units = "spread" if "hedge" in forecasts else "log return"
        if "price_forecast" in forecasts:
            units = "price"
            close = forecasts["close"].to_numpy()[is_scored]
            forecast = forecasts["price_forecast"].to_numpy()[is_scored] - close
            actual = close * np.expm1(actual)
        mae, rmse = _mae_and_rmse(actual - forecast)
        naive_mae, naive_rmse = _mae_and_rmse(actual)
        return cls(len(actual), units, mae, rmse, naive_mae, naive_rmse, hit_rate, up_rate)


def _mae_and_rmse(errors: Floats) -> tuple[float | None, float | None]:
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
    forecast = forecasts["forecast"].to_numpy()
    errors = np.abs(forecasts["actual"].to_numpy() - forecast)
    stds = forecasts["std"].to_numpy(copy=True)
    symbols, names = forecasts["symbol"].factorize()
    coverages = np.array(LEVELS) / 100
    normal_quantiles = np.array([NORMAL.inv_cdf(0.5 + share / 2) for share in coverages])
    margins = run_loop(_margins, errors, stds, symbols.astype(np.int64), len(names), ahead, coverages, normal_quantiles)
    bounds: dict[str, Floats] = {}
    for level, margin in zip(LEVELS, margins, strict=True):
        bounds[f"low_{level}"] = forecast - margin
        # The upper bound overwrites the margin, to save memory.
        bounds[f"high_{level}"] = np.add(forecast, margin, out=margin)
    return pd.DataFrame(bounds, forecasts.index, copy=False)


def _margins(
    errors: Any, stds: Any, symbols: Any, n_symbols: int, ahead: int, coverages: Any, normal_quantiles: Any
) -> Floats:
    """Return half the width of each interval, shape (n_levels, n_rows), by online conformal prediction.

    A half width is a scale times a quantile. The scale is the exponentially weighted RMS of the symbol's past errors.
    The quantile starts at the normal's, rises on a miss and falls on a hit, by steps that cancel only when the share of
    hits equals the coverage that is wanted.

    A forecast's error is known `ahead` bars later, and waits in a ring buffer until then. Overlapping errors say much
    the same, so `ahead` of them share one step. `run_loop` may compile this, hence the flat lists.
    """
    decay = 1 - (1 - _DECAY) / math.sqrt(ahead)
    n_levels = len(coverages)
    margins = np.empty((n_levels, len(errors)))
    # Indexed by symbol * n_levels + level.
    quantiles = [normal_quantiles[k % n_levels] for k in range(n_symbols * n_levels)]
    # The ring buffers, with `ahead` slots for each symbol.
    pending_errors = [math.nan] * (n_symbols * ahead)
    pending_scales = [math.nan] * (n_symbols * ahead)
    # Indexed by symbol.
    rows_seen = [0] * n_symbols
    errors_seen = [0] * n_symbols
    steps_taken = [0] * n_symbols
    weighted_squares = [0.0] * n_symbols
    total_weight = [0.0] * n_symbols

    for row in range(len(errors)):
        symbol = symbols[row]
        slot = symbol * ahead + rows_seen[symbol] % ahead
        rows_seen[symbol] += 1
        # It is NaN, and fails these comparisons, if no error has fallen due.
        error = pending_errors[slot]
        if error >= 0:
            weighted_squares[symbol] = decay * weighted_squares[symbol] + error * error
            total_weight[symbol] = decay * total_weight[symbol] + 1
            errors_seen[symbol] += 1
        if error >= 0 and pending_scales[slot] > 0:
            step = max(_FIRST_STEP / math.sqrt(1 + steps_taken[symbol] / ahead), _LEAST_STEP) / ahead
            steps_taken[symbol] += 1
            for level in range(n_levels):
                at = symbol * n_levels + level
                hit = 1.0 if error / pending_scales[slot] <= quantiles[at] else 0.0
                quantiles[at] *= math.exp(step * (coverages[level] - hit))

        if errors_seen[symbol] >= _FEWEST_ERRORS:
            scale = math.sqrt(weighted_squares[symbol] / total_weight[symbol])
        else:
            scale = stds[row]
        pending_errors[slot] = errors[row]
        pending_scales[slot] = scale
        for level in range(n_levels):
            margins[level, row] = scale * quantiles[symbol * n_levels + level]
    return margins


def coverage(actual: pd.Series, bounds: pd.DataFrame) -> dict[str, float]:
    """Return the share of outcomes within each interval, over the rows that have both."""
    shares = {}
    for level in LEVELS:
        low = bounds[f"low_{level}"]
        high = bounds[f"high_{level}"]

        judged = (low < high) & actual.notna()
        if judged.any():
            shares[f"{level}%"] = float(actual.between(low, high)[judged].mean())
    return shares
