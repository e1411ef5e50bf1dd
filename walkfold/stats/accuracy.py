"""Forecast errors, beside those of the no-change forecast."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from walkfold.arrays import Floats
from walkfold.stats.performance import ratio


@dataclass(frozen=True)
class Accuracy:
    """Errors over the `n` forecasts whose outcome is known, in the `units` that the model saw.

    The hit rate is the share of right signs, skipping zero forecasts and zero returns.
    """

    n: int
    units: str
    mae: float | None
    rmse: float | None
    naive_mae: float | None
    naive_rmse: float | None
    hit_rate: float | None

    @classmethod
    def of(cls, forecasts: pd.DataFrame) -> "Accuracy":
        """Measure a table laid out as forecasts.csv."""
        known = (forecasts["forecast"].notna() & forecasts["actual"].notna()).to_numpy()
        forecast, actual = (forecasts[name].to_numpy()[known] for name in ("forecast", "actual"))
        signs = np.sign(forecast) * np.sign(actual)
        hit_rate = ratio(int((signs > 0).sum()), int((signs != 0).sum()))
        on_price = "price_forecast" in forecasts
        if on_price:
            close = forecasts["close"].to_numpy()[known]
            forecast, actual = forecasts["price_forecast"].to_numpy()[known] - close, close * np.expm1(actual)
        units = "price" if on_price else "spread" if "hedge" in forecasts else "log return"
        return cls(len(actual), units, *_sizes(actual - forecast), *_sizes(actual), hit_rate)


def _sizes(errors: Floats) -> tuple[float | None, float | None]:
    if not len(errors):
        return None, None
    return float(np.abs(errors).mean()), float(np.sqrt(np.mean(errors**2)))
