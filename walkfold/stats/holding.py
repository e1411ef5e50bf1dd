"""The benchmark: holding every symbol at equal weight."""

from itertools import pairwise

import numpy as np
import pandas as pd

from walkfold.arrays import Floats


def holding(closes: Floats, opening: float) -> Floats:
    """Return the value of equal holdings, free of costs, which are shared out afresh only when a symbol lists.

    `closes` has a column for each symbol, NaN where it has no bar. One that ends stays at its last close.
    """
    closes = pd.DataFrame(closes, copy=False).ffill().to_numpy()
    listed = np.isfinite(closes)
    curve = np.full(len(closes), opening)
    changes = np.flatnonzero(np.diff(listed.sum(axis=1), prepend=0))
    for first, last in pairwise([*changes, len(closes) - 1]):
        held = closes[first : last + 1, listed[first]]
        curve[first : last + 1] = curve[first] * (held / held[0]).mean(axis=1)
    return curve
