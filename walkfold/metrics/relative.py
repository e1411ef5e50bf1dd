"""A run against its benchmark: alpha, beta, and how sure alpha is."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from walkfold.metrics.performance import ratio, returns_until_ruin
from walkfold.metrics.significance import NORMAL, mean_pvalue
from walkfold.utils.arrays import Floats

# Returns that vary less than this are constant but for rounding.
_FLAT = 1e-12
# A neutral book has at least a twentieth of its money on the smaller side, and little beta for what it holds.
_MOST_NET_SHARE = 0.9
_MOST_BETA = 0.2
# The normal distribution's tail rounds to zero beyond this.
_LEAST_PVALUE = 1e-16


def regress_on_market(returns: Any, market: Any) -> tuple[Any, Any]:
    """Fit returns = alpha + beta x market by least squares, along the last axis.

    Returns beta, and a term for each bar whose mean is alpha. The terms are alpha's influence function, so the error
    of their mean includes that which comes from estimating beta.

    Parameters
    ----------
    returns, market : numpy.ndarray
        Returns over the same bars, in shapes that broadcast. A constant market gives a beta of 0.
    """
    mean = market.mean(axis=-1, keepdims=True)
    centred = market - mean
    variance = np.mean(centred**2, axis=-1, keepdims=True)
    beta_weights = centred / np.where(variance > _FLAT**2, variance, np.inf)
    beta = np.mean(returns * beta_weights, axis=-1, keepdims=True)
    hedged = returns - beta * market
    alpha = hedged.mean(axis=-1, keepdims=True)
    return beta[..., 0], alpha + (hedged - alpha) * (1 - mean * beta_weights)


@dataclass(frozen=True, eq=False)
class ExcessReturns:
    """A run's simple returns and its benchmark's, less the risk-free rate, on the same bars until any ruin.

    Attributes
    ----------
    strategy, benchmark : numpy.ndarray
        Shape (n_bars,).
    bars_per_year : float
        Scales figures to a year.
    ahead : int
        The bars that each forecast covers, which standard errors must span.
    """

    strategy: Floats
    benchmark: Floats
    bars_per_year: float
    ahead: int

    @classmethod
    def of(cls, curve: Floats, benchmark: Floats, rates: Floats, bars_per_year: float, ahead: int) -> "ExcessReturns":
        """Take the returns of two equity curves.

        Parameters
        ----------
        curve : numpy.ndarray
            Equity without deposits. It ends on the same bar as `benchmark`, and may start earlier.
        benchmark : numpy.ndarray
            The value of the benchmark at each close.
        rates : numpy.ndarray
            The risk-free return of each of the benchmark's bars.
        """
        returns = returns_until_ruin(curve[-len(benchmark) :])
        until_ruin = slice(len(returns))
        strategy_excess = returns - rates[until_ruin]
        benchmark_excess = returns_until_ruin(benchmark) - rates
        return cls(strategy_excess, benchmark_excess[until_ruin], bars_per_year, ahead)

    @cached_property
    def regression(self) -> tuple[float, Floats]:
        """The strategy's beta, and the terms whose mean is its alpha per bar. See `regress_on_market`."""
        beta, alpha_terms = regress_on_market(self.strategy, self.benchmark)
        return float(beta), alpha_terms

    @property
    def alpha(self) -> float:
        """The strategy's alpha per bar."""
        _, alpha_terms = self.regression
        return float(alpha_terms.mean())

    def alpha_pvalue(self, two_sided: bool = False) -> float | None:
        """Return the p-value that the strategy has no alpha, or None if the regression leaves no residuals."""
        _, alpha_terms = self.regression
        if alpha_terms.std() > _FLAT:
            return mean_pvalue(alpha_terms, two_sided, self.ahead)
        return None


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
        Whether it holds longs against shorts with little beta left, so that its yardstick is `cash_return`.
    cash_return : float
        What the risk-free rate would have made over the same bars.
    appraisal_ratio : float or None
        Alpha over the yearly volatility that beta leaves unexplained.
    """

    alpha: float | None
    alpha_pvalue: float | None
    beta: float | None
    information_ratio: float | None
    market_neutral: bool
    cash_return: float
    appraisal_ratio: float | None = None

    @classmethod
    def of(cls, excess: ExcessReturns, equity: pd.DataFrame, cash_return: float) -> "Relative":
        """Regress a run on its benchmark. With fewer than three returns, the estimates are None."""
        returns = excess.strategy
        market = excess.benchmark
        if len(returns) < 3:
            return cls(None, None, None, None, market_neutral=False, cash_return=cash_return)
        beta, _ = excess.regression
        return cls(
            alpha=excess.alpha * excess.bars_per_year,
            alpha_pvalue=excess.alpha_pvalue(two_sided=True),
            beta=beta if market.std() > _FLAT else None,
            information_ratio=_yearly_ratio(returns - market, excess.bars_per_year),
            market_neutral=_is_neutral(beta, equity),
            cash_return=cash_return,
            appraisal_ratio=_yearly_ratio(returns - beta * market, excess.bars_per_year),
        )

    @property
    def alpha_t(self) -> float | None:
        """Alpha over its standard error, up to about 8 either way."""
        if self.alpha is None or self.alpha_pvalue is None:
            return None
        return math.copysign(NORMAL.inv_cdf(max(self.alpha_pvalue / 2, _LEAST_PVALUE)), self.alpha)


def _yearly_ratio(returns: Floats, bars_per_year: float) -> float | None:
    """Return the mean over the standard deviation, scaled to a year."""
    deviation = float(returns.std(ddof=1))
    if deviation > _FLAT:
        return ratio(returns.mean() * math.sqrt(bars_per_year), deviation)
    return None


def _is_neutral(beta: float, equity: pd.DataFrame) -> bool:
    """Tell whether a book holds longs and shorts at the same time, with little beta for its gross exposure.

    Equal money on each side is neither enough nor needed, since betas differ. A low beta alone is not enough either:
    one symbol that is long and short by turns has that, and is no hedge.
    """
    gross = equity["exposure"].mean()
    net = equity["position"].abs().mean()
    return bool(net < _MOST_NET_SHARE * gross and abs(beta) < _MOST_BETA * gross)
