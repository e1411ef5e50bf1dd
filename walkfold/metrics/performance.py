"""Return and risk of an equity curve. Whatever is undefined is None, never 0."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from walkfold.utils.arrays import Floats, Records
from walkfold.utils.parallel import run_loop

# Returns that vary less than this are constant but for rounding.
_FLAT = 1e-14
# The same, for a run's growth.
_NO_GROWTH = 1e-12

MOMENTS = np.dtype(
    [(name, np.float64) for name in ("returns", "total", "squares", "squared_losses", "drawdown", "drawdown_bars")]
)
"""All that a curve's figures need: the number of its returns, what `sum_returns` gives, and its deepest drawdown."""


def ratio(top: float | None, bottom: float | None) -> float | None:
    """Return top / bottom, or None if either is undefined or the quotient is not finite."""
    if top is None or not bottom:
        return None
    quotient = top / bottom
    return float(quotient) if math.isfinite(quotient) else None


@dataclass(frozen=True)
class Performance:
    """Figures from net simple returns per bar. Rates are yearly fractions.

    Attributes
    ----------
    final_equity : float
        The last value, with any deposits.
    total_return : float
        Growth over the whole run, without deposits.
    cagr : float or None
        Growth per calendar year.
    volatility : float or None
        The standard deviation of the returns, scaled to a year.
    sharpe, sortino : float or None
        The mean return less the risk-free rate, over the volatility or over that of the shortfalls alone.
    calmar : float or None
        `cagr` over the size of the deepest drawdown.
    max_drawdown : float
        The deepest fall from a peak, as a fraction of it: zero or negative.
    max_drawdown_bars : int
        From the peak before that fall to the recovery, or to the last bar.
    """

    final_equity: float
    total_return: float
    cagr: float | None
    volatility: float | None
    sharpe: float | None
    sortino: float | None
    calmar: float | None
    max_drawdown: float
    max_drawdown_bars: int

    @classmethod
    def of(
        cls, curve: Floats, final_equity: float, years: float, bars_per_year: float, risk_free: float | Floats
    ) -> "Performance":
        """Measure an equity curve.

        Parameters
        ----------
        curve : numpy.ndarray
            It starts at the opening equity, and has no deposits in it.
        final_equity : float
            With any deposits.
        risk_free : float or numpy.ndarray
            A yearly rate as a fraction, or one for each return.
        """
        # A copy is contiguous and writable, so one compiled version of the loops serves every caller.
        curve = np.array(curve)
        rates = np.zeros(len(curve) - 1) + risk_free / bars_per_year
        depth, drawdown_bars, end = run_loop(deepest_drawdown, curve)
        total, squares, squared_losses = run_loop(sum_returns, curve[:end], rates)
        moments = np.array((end - 1, total, squares, squared_losses, depth, drawdown_bars), MOMENTS)
        figures = performance_figures(moments, curve[-1] / curve[0], years, bars_per_year)
        fields: dict[str, Any] = {name: None if np.isnan(value) else float(value) for name, value in figures.items()}
        fields["max_drawdown_bars"] = drawdown_bars
        return cls(final_equity, **fields)


def performance_figures(moments: Records, growth: Floats, years: float, bars_per_year: float) -> dict[str, Floats]:
    """Return the fields of `Performance` but `final_equity`, for any number of curves, with NaN where undefined.

    Parameters
    ----------
    moments : numpy.ndarray
        A record of `MOMENTS` for each curve.
    growth : numpy.ndarray
        Each curve's last value over its first.
    """
    n = moments["returns"]
    total = moments["total"]
    squares = moments["squares"]
    to_yearly = math.sqrt(bars_per_year)
    with np.errstate(all="ignore"):
        variance = (squares - total**2 / n) / (n - 1)
        is_rounding_error = variance < 1e-9 * squares / n
        std = np.sqrt(np.where(is_rounding_error, 0, variance))
        downside_deviation = np.sqrt(moments["squared_losses"] / n)
        scaled_mean = np.where(std > _FLAT, total / n * to_yearly, np.nan)
        log_growth = np.log(np.where(growth > 0, growth, np.nan))
        cagr = np.expm1(log_growth / (years or np.nan))
        figures = {
            "total_return": growth - 1,
            "cagr": cagr,
            "volatility": std * to_yearly,
            "sharpe": scaled_mean / std,
            "sortino": scaled_mean / downside_deviation,
            "calmar": cagr / -moments["drawdown"],
            "max_drawdown": moments["drawdown"],
            "max_drawdown_bars": moments["drawdown_bars"],
        }
    return {name: np.where(np.isfinite(values), values, np.nan) for name, values in figures.items()}


def sum_returns(curve: Any, rates: Any) -> tuple[float, float, float]:
    """Return the sums of the excess returns, of their squares, and of the losses' squares.

    Parameters
    ----------
    curve : sequence of float
        Equity at each close, positive until the last.
    rates : sequence of float
        The risk-free return of each bar, which is taken off its return.
    """
    total = squares = losses = 0.0
    for t in range(len(curve) - 1):
        excess = curve[t + 1] / curve[t] - 1 - rates[t]
        total += excess
        squares += excess * excess
        losses += min(excess, 0.0) ** 2
    return total, squares, losses


def deepest_drawdown(curve: Any) -> tuple[float, int, int]:
    """Return the deepest drawdown, the bars from its peak to its recovery or the end, and the count of values to ruin.

    The loop keeps the equity below which a fall would be the deepest so far, so it divides only on a new record.

    Parameters
    ----------
    curve : sequence of float
        Equity at each close. The first value of zero or less is ruin, and is still counted.
    """
    peak = record_level = curve[0]
    peak_at = 0
    # The deepest drawdown so far. `recovered_at` is -1 while it lasts.
    trough_ratio = 1.0
    began_at = recovered_at = 0
    end = len(curve) if peak > 0 else 1
    for t in range(len(curve)):
        if curve[t] >= peak:
            peak = curve[t]
            peak_at = t
            record_level = peak * trough_ratio
            if recovered_at < 0:
                recovered_at = t
        elif curve[t] < record_level and peak > 0:
            record_level = curve[t]
            trough_ratio = curve[t] / peak
            began_at = peak_at
            recovered_at = -1
            if curve[t] <= 0:
                end = min(end, t + 1)
    if recovered_at < 0:
        recovered_at = len(curve) - 1
    return trough_ratio - 1, recovered_at - began_at, end


def without_deposits(equity: Floats, deposits: Floats) -> Floats:
    """Return equity as it would have grown without deposits or withdrawals.

    Parameters
    ----------
    equity, deposits : numpy.ndarray
        At each close. A deposit is part of that close's equity.
    """
    if not deposits.any():
        return equity
    return np.asarray(equity[0] * np.cumprod(np.r_[1.0, (equity[1:] - deposits[1:]) / equity[:-1]]))


def growth_of(valuations: pd.DataFrame, opening: float) -> Floats:
    """Return the curve that performance is measured on. It starts with `opening`, before any fill on the first bar.

    Parameters
    ----------
    valuations : pandas.DataFrame
        Has ``equity`` at each close, and perhaps ``deposit``.
    """
    equity = without_deposits(valuations["equity"].to_numpy(), np.asarray(valuations.get("deposit", 0.0)))
    if equity[0] == opening:
        return equity
    return np.asarray(np.r_[opening, equity])


def returns_until_ruin(curve: Floats) -> Floats:
    """Return simple returns up to the first bar with no equity, after which they mean nothing."""
    ruined = np.flatnonzero(curve <= 0)
    if len(ruined):
        curve = curve[: ruined[0] + 1]
    return np.asarray(curve[1:] / curve[:-1] - 1)


def drawdown(curve: Floats) -> Floats:
    """Return the fall from the highest value so far, as a fraction of it."""
    return np.asarray(curve / np.maximum.accumulate(curve) - 1)


def buy_and_hold(closes: Floats, opening: float, members: Floats | None = None) -> Floats:
    """Return the value of an equal-weight portfolio, free of costs, rebalanced only when a symbol lists or ends.

    Parameters
    ----------
    closes : numpy.ndarray
        Each symbol's latest close, shape (n_times, n_symbols). It is NaN before a listing and after an end.
    members : numpy.ndarray, optional
        1 where a symbol belongs to a universe. It then joins and leaves with that too.
    """
    curve = np.full(len(closes), opening)
    is_priced = np.isfinite(closes)
    # A symbol is held over a bar if it has a price at both ends.
    is_held = is_priced[:-1] & is_priced[1:]
    if members is not None:
        is_held &= members[:-1] == 1
    if not len(is_held):
        return curve
    rebalances = 1 + np.flatnonzero((is_held[1:] != is_held[:-1]).any(axis=1))
    for first, last in pairwise([0, *rebalances, len(is_held)]):
        prices = closes[first : last + 1, is_held[first]]
        growth = (prices / prices[0]).mean(axis=1) if prices.size else 1.0
        curve[first : last + 1] = curve[first] * growth
    return curve


@dataclass(frozen=True)
class Concentration:
    """How much of a profit came from a small part of the run. It is counted in log returns, so every year weighs alike.

    Attributes
    ----------
    best_year : int
        The calendar year that gained most.
    best_year_share : float
        Its gain over that of the whole run, which may be above 1.
    bars_for_half : int
        The fewest bars whose gains come to over half of the whole run's.
    """

    best_year: int
    best_year_share: float
    bars_for_half: int

    @classmethod
    def of(cls, curve: Floats, times: pd.DatetimeIndex) -> "Concentration | None":
        """Measure a curve. One that made no profit has nothing to measure, and gives None.

        Parameters
        ----------
        times : pandas.DatetimeIndex
            The times of its last values. Any earlier value is left out.
        """
        curve = curve[-len(times) :]
        if curve.min() <= 0 or curve[-1] <= curve[0] * (1 + _NO_GROWTH):
            return None
        gains = np.diff(np.log(curve))
        total = gains.sum()
        by_year = pd.Series(gains).groupby(times.year[1:].to_numpy()).sum()
        gain_of_best_bars = np.sort(gains)[::-1].cumsum()
        return cls(
            best_year=int(by_year.idxmax()),
            best_year_share=float(by_year.max() / total),
            bars_for_half=int(np.argmax(gain_of_best_bars > total / 2)) + 1,
        )
