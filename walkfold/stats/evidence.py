"""How far a run's figures can be told from luck."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from walkfold.arrays import Floats
from walkfold.stats import significance
from walkfold.stats.performance import returns_until_ruin

LEVEL = 0.05
Interval = tuple[float, float]


@dataclass(frozen=True)
class Skill:
    """Tests of the forecasts of the next bar's log return, as p-values.

    Attributes
    ----------
    found : bool
        Whether both Clark-West tests reject at 5%.
    clark_west : float or None
        Against the window's mean, so that drift is not skill.
    clark_west_naive : float or None
        Against no change. A model that does not nest the mean can beat it merely by being less noisy.
    diebold_mariano : float or None
        Equal accuracy with no change. It is biased against larger models, so it does not judge skill.
    pesaran_timmermann : float or None
        None for a portfolio, whose signs are not independent.
    coverage : dict
        The share of outcomes within the central 50%, 80% and 95% of the forecast's normal distribution.
    """

    found: bool
    clark_west: float | None
    clark_west_naive: float | None
    diebold_mariano: float | None
    pesaran_timmermann: float | None
    coverage: dict[str, float]

    @classmethod
    def of(cls, forecasts: pd.DataFrame) -> "Skill":
        """Test a table laid out as forecasts.csv."""
        known = (forecasts["forecast"].notna() & forecasts["actual"].notna()).to_numpy()
        actual, forecast, mean, std = (
            forecasts[name].to_numpy()[known] for name in ("actual", "forecast", "window_mean", "std")
        )
        zero = np.zeros(len(actual))
        times = None if forecasts["time"].is_unique else pd.factorize(forecasts["time"][known])[0]
        tests = [significance.clark_west(actual, forecast, baseline, times) for baseline in (mean, zero)]
        misses = np.abs(actual - forecast)[std > 0] / std[std > 0]
        shares = (50, 80, 95) if len(misses) else ()
        return cls(
            all(p is not None and p < LEVEL for p in tests),
            tests[0],
            tests[1],
            significance.diebold_mariano(actual, forecast, zero, times),
            significance.pesaran_timmermann(actual, forecast) if times is None else None,
            {f"{share}%": float(np.mean(misses <= significance.NORMAL.inv_cdf(0.5 + share / 200))) for share in shares},
        )


@dataclass(frozen=True)
class Confidence:
    """The uncertainty of the yearly Sharpe ratio, for one strategy that was not picked from many.

    Attributes
    ----------
    sharpe_interval, over_holding_interval : tuple or None
        95% bootstrap intervals for the Sharpe ratio, and for it less that of holding.
    probabilistic_sharpe : float or None
        The confidence that the true ratio is above zero, allowing for skew and fat tails.
    """

    sharpe_interval: Interval | None = None
    over_holding_interval: Interval | None = None
    probabilistic_sharpe: float | None = None

    @classmethod
    def of(cls, curve: Floats, held: Floats, bars_per_year: float, risk_free: float) -> "Confidence":
        returns = returns_until_ruin(curve)[-(len(held) - 1) :] - risk_free / bars_per_year
        if len(returns) < significance.FEWEST or returns.std() < 1e-14:
            return cls()
        holding = returns_until_ruin(held)[: len(returns)] - risk_free / bars_per_year
        own, other = significance.bootstrap_sharpes(np.array([returns, holding])) * math.sqrt(bars_per_year)
        sharpe = float(returns.mean() / returns.std(ddof=1))
        confidence = significance.probabilistic_sharpe(sharpe, len(returns), *significance.shape(returns))
        return cls(_central(own), _central(own - other), confidence)


def _central(draws: Floats) -> Interval:
    low, high = np.quantile(draws, [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)
