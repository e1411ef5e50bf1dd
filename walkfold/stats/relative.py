"""Where a profit came from: the market or the strategy, and the whole run or a small part of it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from walkfold.arrays import Floats
from walkfold.stats.performance import ratio, returns_until_ruin
from walkfold.stats.significance import LEVEL, NORMAL, t_statistic

# Returns that vary less than this are constant but for rounding.
_FLAT = 1e-12
# The smaller side of such a book is at least half of the larger.
_MOST_NET_SHARE = 1 / 3


def regress_on_market(returns: Any, market: Any) -> tuple[Any, Any]:
    """Fit returns = alpha + beta x market by least squares, along the last axis.

    Returns beta, and a term for each bar whose mean is alpha. The terms are alpha's influence function, so the error
    of their mean includes that which comes from estimating beta.
    """
    mean = market.mean(axis=-1, keepdims=True)
    centred = market - mean
    variance = np.mean(centred**2, axis=-1, keepdims=True)
    leverage = centred / np.where(variance > _FLAT**2, variance, np.inf)
    beta = np.mean(returns * leverage, axis=-1, keepdims=True)
    rest = returns - beta * market
    alpha = rest.mean(axis=-1, keepdims=True)
    return beta[..., 0], alpha + (rest - alpha) * (1 - mean * leverage)


def is_market_neutral(equity: pd.DataFrame) -> bool:
    """Tell from a table laid out as equity.csv whether longs and shorts have mostly offset each other."""
    return bool(equity["position"].abs().sum() < _MOST_NET_SHARE * equity["exposure"].sum())


@dataclass(frozen=True)
class Relative:
    """The strategy against the benchmark, from returns per bar less the risk-free rate.

    Attributes
    ----------
    alpha, beta : float or None
        The intercept of a regression on the benchmark, times the bars in a year, and its slope.
    alpha_pvalue : float or None
        Two-sided, with a Newey-West standard error.
    information_ratio : float or None
        The mean return over the benchmark's, divided by the standard deviation of that difference, per year.
    market_neutral : bool
        Whether it holds longs against shorts, so that its yardstick is `cash_return` and not the benchmark.
    cash_return : float
        What the risk-free rate would have made over the same bars.
    """

    alpha: float | None
    alpha_pvalue: float | None
    beta: float | None
    information_ratio: float | None
    market_neutral: bool
    cash_return: float

    @classmethod
    def of(cls, curve: Floats, held: Floats, bars_per_year: float, risk_free: float, neutral: bool) -> "Relative":
        rate = risk_free / bars_per_year
        cash_return = (1 + rate) ** (len(held) - 1) - 1
        returns = returns_until_ruin(curve[-len(held) :]) - rate
        if len(returns) < 3:
            return cls(None, None, None, None, neutral, cash_return)
        market = returns_until_ruin(held)[: len(returns)] - rate
        beta, terms = regress_on_market(returns, market)
        t = t_statistic(terms) if terms.std() > _FLAT else None
        active = returns - market
        tracking_error = float(active.std(ddof=1))
        return cls(
            alpha=float(terms.mean()) * bars_per_year,
            alpha_pvalue=None if t is None else 2 * NORMAL.cdf(-abs(t)),
            beta=float(beta) if market.std() > _FLAT else None,
            information_ratio=ratio(
                active.mean() * math.sqrt(bars_per_year), tracking_error * (tracking_error > _FLAT)
            ),
            market_neutral=neutral,
            cash_return=cash_return,
        )

    @property
    def owes_all_to_market(self) -> bool:
        """Whether a book that is exposed to the market shows nothing beyond it that chance would not."""
        has_alpha = self.alpha_pvalue is not None and self.alpha_pvalue < LEVEL and (self.alpha or 0) > 0
        return not (self.market_neutral or has_alpha)


@dataclass(frozen=True)
class Concentration:
    """How much of a profit came from a small part of the run. It is counted in log returns, so every year weighs alike.

    Attributes
    ----------
    best_year : int
        The calendar year that gained most, and `best_year_share` its gain over that of the whole run.
    bars_for_half : int
        The fewest bars whose gains come to over half of the whole run's.
    """

    best_year: int
    best_year_share: float
    bars_for_half: int

    @classmethod
    def of(cls, curve: Floats, times: pd.DatetimeIndex) -> "Concentration | None":
        """Measure a curve that ends with these times. One that made no profit has nothing to measure."""
        curve = curve[-len(times) :]
        if curve.min() <= 0 or curve[-1] <= curve[0] * (1 + _FLAT):
            return None
        gains = np.diff(np.log(curve))
        total, by_year = gains.sum(), pd.Series(gains).groupby(times.year[1:].to_numpy()).sum()
        best_first = np.sort(gains)[::-1].cumsum()
        return cls(int(by_year.idxmax()), float(by_year.max() / total), int(np.argmax(best_first > total / 2)) + 1)
