"""Targets of your own, whose labels differ in length: a triple barrier, and a meta-label on top of it.

Run them with `walkfold run --model logistic --target validators/barriers.py:triple_barrier`, or `:meta_label`.
"""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view


def triple_barrier(bars, most_bars=10, width=2.0):
    """Label each bar 1 or -1 by which barrier a later close reaches first, or by its side when time runs out.

    The barriers are `width` daily standard deviations above and below the close.
    """
    log_closes = np.log(bars["close"])
    barriers = width * log_closes.diff().ewm(span=60, min_periods=20).std().to_numpy()
    # Each row holds the moves from its bar to the next few, with NaN beyond the data.
    later = sliding_window_view(np.r_[log_closes[1:], np.full(most_bars, np.nan)], most_bars)
    moves = later - log_closes.to_numpy()[:, None]
    has_ended = np.abs(moves) >= barriers[:, None]
    has_ended[:, -1] = True

    rows = np.arange(len(bars))
    steps = has_ended.argmax(axis=1)
    labels = pd.DataFrame({"label": np.sign(moves[rows, steps])}, bars.index)
    labels["label_end"] = bars.index[np.minimum(rows + steps + 1, len(bars) - 1)]
    return labels[np.isfinite(barriers)].dropna()


def meta_label(bars):
    """Take the side of the trend, and label each bar by whether that bet won. The model learns when to trust it."""
    side = np.sign(bars["close"] - bars["close"].rolling(50).mean())
    labels = triple_barrier(bars).reindex(bars.index)
    return labels.assign(label=labels["label"] * side, side=side)
