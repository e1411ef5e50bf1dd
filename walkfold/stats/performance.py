"""Return and risk of an equity curve. Whatever is undefined is None, never 0."""

import math
from dataclasses import dataclass

import numpy as np

from walkfold.arrays import Floats

# Returns that vary less than this are constant but for rounding.
_FLAT = 1e-14


def ratio(top: float | None, bottom: float | None) -> float | None:
    """Return top / bottom, or None where that is not a finite number."""
    if top is None or not bottom:
        return None
    return float(top / bottom) if math.isfinite(top / bottom) else None


@dataclass(frozen=True)
class Performance:
    """Figures from net simple returns per bar. Rates are yearly fractions.

    `max_drawdown` is zero or negative. `max_drawdown_bars` runs from the peak before it to the
    recovery, or to the last bar.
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
        cls, curve: Floats, final_equity: float, years: float, bars_per_year: float, risk_free: float
    ) -> "Performance":
        """Measure a curve that spans some calendar `years`, starts at the opening equity and has no deposits in it."""
        returns = returns_until_ruin(curve)
        excess = returns - risk_free / bars_per_year
        root = math.sqrt(bars_per_year)
        spread = float(returns.std(ddof=1)) if len(returns) > 1 else None
        mean = float(excess.mean()) if spread is not None and spread > _FLAT else None
        downside = math.sqrt(np.mean(np.minimum(excess, 0) ** 2)) if len(returns) else None
        growth = float(curve[-1] / curve[0])
        cagr = _cagr(growth, years)
        depth, length = _deepest_drawdown(curve)
        return cls(
            final_equity=final_equity,
            total_return=growth - 1,
            cagr=cagr,
            volatility=None if spread is None else spread * root,
            sharpe=ratio(mean and mean * root, spread),
            sortino=ratio(mean and mean * root, downside),
            calmar=ratio(cagr, -depth),
            max_drawdown=depth,
            max_drawdown_bars=length,
        )


def returns_until_ruin(curve: Floats) -> Floats:
    """Return simple returns up to the first bar with no equity, after which they mean nothing."""
    ruined = np.flatnonzero(curve <= 0)
    curve = curve[: ruined[0] + 1] if len(ruined) else curve
    return np.asarray(curve[1:] / curve[:-1] - 1)


def drawdown(curve: Floats) -> Floats:
    """Return the fall from the highest value so far, as a fraction of it."""
    return np.asarray(curve / np.maximum.accumulate(curve) - 1)


def _cagr(growth: float, years: float) -> float | None:
    if growth <= 0 or years <= 0 or math.log(growth) / years > 700:
        return None
    return math.expm1(math.log(growth) / years)


def _deepest_drawdown(curve: Floats) -> tuple[float, int]:
    falls = drawdown(curve)
    trough = int(falls.argmin())
    peaks = np.flatnonzero(falls == 0)
    later = peaks[peaks >= trough]
    recovery = later[0] if len(later) else len(curve) - 1
    return float(falls[trough]), int(recovery - peaks[peaks <= trough][-1])
