"""A run divided up: by calendar period, by drawdown, by side and over a moving span."""

import numpy as np
import pandas as pd

from walkfold.metrics.performance import drawdown
from walkfold.utils.arrays import Floats


def by_period(returns: pd.Series, monthly: bool) -> pd.Series:
    """Compound returns over each calendar year, or each year and month, in their own time zone.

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
        A value at each close, and its time. A drawdown that lasts to the end has a recovery of NaT.
    """
    depths = drawdown(curve)
    is_underwater = depths < -1e-12
    # Crossings alternate between the first bar of a drawdown and the bar that recovers from it.
    crossings = np.flatnonzero(np.diff(is_underwater, prepend=False, append=False))
    starts = crossings[0::2]
    ends = crossings[1::2]
    deepest = np.minimum.reduceat(depths, starts) if len(starts) else np.zeros(0)
    rows = []
    for fall in np.argsort(deepest, kind="stable")[:count]:
        start = starts[fall]
        end = ends[fall]
        peak = start - 1
        trough = start + depths[start:end].argmin()
        recovery = times[end] if end < len(times) else pd.NaT
        bars = min(end, len(times) - 1) - peak
        rows.append((deepest[fall], times[peak], times[trough], recovery, bars))
    return pd.DataFrame(rows, columns=["depth", "peak", "trough", "recovery", "bars"])


def by_side(trades: pd.DataFrame) -> pd.DataFrame:
    """Return the figures of the long and of the short round trips, a column for each.

    Parameters
    ----------
    trades : pandas.DataFrame
        As in trades.csv. Those still open count only in ``costs`` and ``net``.
    """
    figures = {}
    for side in ("long", "short"):
        on_side = trades[trades["side"] == side]
        closed = on_side[on_side["exit_time"].notna()]
        gross = (on_side["realised"] + on_side["unrealised"]).sum()
        net = on_side["net"].sum()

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
