"""What an allocation sees and remembers, and the simple ones: equal shares, shares by volatility, and given weights.

An allocation is a function of an `AllocationRule`, the `Rules`, the `Views` and the `Allocation`. It sets the shares,
and may overrule the signals. Sequences have an entry for each symbol: lists in plain Python, and arrays under Numba.
"""

import math
from typing import Any, NamedTuple

from walkfold.portfolio.signals import Rules
from walkfold.portfolio.status import FRESH, OUT

# Volatilities move on every bar, so shares by volatility stand until one is this far off.
_SHARE_BAND = 0.1


class AllocationRule(NamedTuple):
    """How the symbols share one account.

    Attributes
    ----------
    shares_equally : bool
        Whether a lone symbol simply has the whole account.
    compares_symbols : bool
        Whether symbols compete for places, so that one which cannot trade keeps its own.
    top : int
        How many symbols ``rank`` holds on each side, or 0 for a quarter of those with a forecast.
    entry, exit, stop : float
        The `Bands` of a pair.
    cap : float
        The largest size of one weight, infinite if there is no cap.
    patience : float
        For how many bars a signal stands without a forecast or, if it `holds_sides`, against one.
    holds_sides : bool
        Whether the signal lets a side stand against a small forecast.
    targets_portfolio : bool
        Whether all weights are scaled together to the target volatility.
    """

    shares_equally: bool
    compares_symbols: bool
    top: int
    entry: float
    exit: float
    stop: float
    cap: float
    patience: float
    holds_sides: bool
    targets_portfolio: bool


class Allocation(NamedTuple):
    """What is remembered from one close to the next.

    Attributes
    ----------
    signals : sequence of float
        The weight that each symbol's signal would give it if it had the whole account.
    shares : sequence of float
        Its part of the account.
    weights : sequence of float
        The capped product of those two, which is the target.
    bars_without_forecast, bars_against : sequence of float
        For how many of its bars in a row it has had no forecast, and one against its signal.
    leverage : sequence of float
        One number, which multiplies every weight to meet a portfolio's target volatility.
    spread : sequence of float
        The three fields of a pair's `SpreadPosition`.
    """

    signals: Any
    shares: Any
    weights: Any
    bars_without_forecast: Any
    bars_against: Any
    leverage: Any
    spread: Any

    @classmethod
    def flat(cls, symbols: int) -> "Allocation":
        """Return one that holds nothing, made of lists."""
        return cls(*([0.0] * length for length in (symbols, symbols, symbols, symbols, symbols, 1, 3)))


class Views(NamedTuple):
    """What an allocation knows of each symbol at a close, as of its latest bar.

    Attributes
    ----------
    status : sequence of int
        ``OUT``, ``STALE`` or ``FRESH``. Only the weight of a fresh one may change.
    forecasts, volatilities, thresholds : sequence of float
        The traded forecast, the yearly volatility, and the forecast needed to act.
    spread : sequence of float
        For a pair: its spread in standard deviations, and its hedge ratio.
    given : sequence of float
        The weight that the user has given, or NaN.
    """

    status: Any
    forecasts: Any
    volatilities: Any
    thresholds: Any
    spread: Any
    given: Any


def hold(allocation: Allocation, rules: Rules, symbol: int, weight: float) -> None:
    """Aim at a weight for one symbol, whatever its signal says. NaN is no position, and the caps still apply."""
    allocation.shares[symbol] = 1.0
    allocation.signals[symbol] = 0.0 if math.isnan(weight) or (weight < 0 and rules.lowest >= 0) else weight


def as_given(rule: AllocationRule, rules: Rules, views: Views, allocation: Allocation) -> None:
    """Hold the weights that the user has given. A symbol that is out has no share until it takes its weight again."""
    for i in range(len(views.status)):
        if views.status[i] == FRESH:
            hold(allocation, rules, i, views.given[i])
        elif views.status[i] == OUT:
            allocation.shares[i] = 0.0


def equal(rule: AllocationRule, rules: Rules, views: Views, allocation: Allocation) -> None:
    """Give every trading symbol the same share."""
    _share_out(views, allocation.shares, False, 0.0)


def inverse_volatility(rule: AllocationRule, rules: Rules, views: Views, allocation: Allocation) -> None:
    """Give each trading symbol a share in inverse proportion to its volatility."""
    _share_out(views, allocation.shares, True, _SHARE_BAND)


def _share_out(views: Views, shares: Any, by_volatility: bool, band: float) -> None:
    """Set the shares in proportion to the symbols' claims, unless all are within a band of that already."""
    total = 0.0
    for i in range(len(shares)):
        total += _claim(views, shares, i, by_volatility)
    total = total or 1.0
    has_moved = False
    for i in range(len(shares)):
        target = _claim(views, shares, i, by_volatility) / total
        has_moved = has_moved or abs(shares[i] - target) > band * target
    if has_moved:
        for i in range(len(shares)):
            shares[i] = _claim(views, shares, i, by_volatility) / total


def _claim(views: Views, shares: Any, symbol: int, by_volatility: bool) -> float:
    # A symbol joins with its first forecast, and then keeps its share over bars without one.
    has_joined = shares[symbol] != 0 or math.isfinite(views.forecasts[symbol])
    if views.status[symbol] == OUT or not has_joined:
        return 0.0
    if not by_volatility:
        return 1.0
    volatility: float = views.volatilities[symbol]
    return 1 / volatility if volatility > 0 else 0.0
