"""Several symbols' latest returns as one table, for an estimator of weights or an allocation of the user's own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from walkfold.utils.arrays import Floats


def recent_returns(series: Mapping[str, tuple[Any, Floats]], moments: Any) -> pd.DataFrame:
    """Return the simple returns from each of some moments to the next, given each symbol's own moments and closes.

    A symbol's return is NaN before it has listed, and 0 over a holiday.
    """
    latest = np.full((len(moments), len(series)), np.nan)
    for column, (own_moments, closes) in enumerate(series.values()):
        bars = own_moments.searchsorted(moments, "right") - 1
        latest[bars >= 0, column] = closes[bars[bars >= 0]]
    return pd.DataFrame(latest[1:] / latest[:-1] - 1, columns=list(series))
