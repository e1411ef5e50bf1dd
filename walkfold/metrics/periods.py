"""A run divided up: by calendar period, by drawdown, by side and over a moving span."""

import numpy as np
import pandas as pd

from walkfold.metrics.performance import drawdown
from walkfold.utils.arrays import Floats


def by_period(returns: pd.Series, monthly: bool) -> pd.Series:
    """Compound returns over each calendar year, or each year and month, on their own clock.

    Parameters
    ----------
    returns : pandas.Series
        Simple returns, by the time at which each ends.
    """
    keys = [returns.index.year, returns.index.month] if monthly else returns.index.year
    return (1 + returns).groupby(keys).prod() - 1


def worst_drawdowns(curve: Floats, times: pd.DatetimeIndex, count: int = 5) -> pd.DataFrame:
    """Return the ``depth``, ``peak``, ``trough``, ``recovery`` and ``bars`` of the deepest falls that do not overlap.

    Parameters
    ----------
    curve, times : array
        A value at each close, and its time. A fall that has not been made good has no recovery.
    """
    depths = drawdown(curve)
    is_below = depths < -1e-12
    changes = np.flatnonzero(np.diff(is_below, prepend=False, append=False))
    firsts, ends = changes[0::2], changes[1::2]
    deepest = np.minimum.reduceat(depths, firsts) if len(firsts) else np.zeros(0)
    rows = []
    for fall in np.argsort(deepest, kind="stable")[:count]:
        first, end = firsts[fall], ends[fall]
        recovery = times[end] if end < len(times) else pd.NaT
        trough = times[first + depths[first:end].argmin()]
        rows.append((deepest[fall], times[first - 1], trough, recovery, min(end, len(times) - 1) - first + 1))
    return pd.DataFrame(rows, columns=["depth", "peak", "trough", "recovery", "bars"])


def by_side(trades: pd.DataFrame) -> pd.DataFrame:
    """Return the figures of the long and of the short round trips, a column for each.

    Parameters
    ----------
    trades : pandas.DataFrame
        As in trades.csv. Those still open count in the money, and in nothing else.
    """
    figures = {}
    for side in ("long", "short"):
        own = trades[trades["side"] == side]
        closed = own[own["exit_time"].notna()]
        gross, net = (own["realised"] + own["unrealised"]).sum(), own["net"].sum()
        figures[side] = {
            "round_trips": len(closed),
            "win_rate": (closed["net"] > 0).mean(),
            "bars": closed["bars"].mean(),
            "best": closed["net"].max(),
            "worst": closed["net"].min(),
            "costs": net - gross,
            "net": net,
        }
    return pd.DataFrame(figures, dtype=np.float64)


def rolling_beta(returns: pd.Series, market: pd.Series, span: int) -> pd.Series:
    """Return the slope of returns on the market's, over the latest bars at each close."""
    variance = market.rolling(span).var()
    return returns.rolling(span).cov(market) / variance.where(variance > 1e-24)
