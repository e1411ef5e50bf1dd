"""From each symbol's signal to its share of one account. Numba can compile these functions as they are.

They fill in sequences with an entry for each symbol, which may be lists or arrays.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from walkfold.portfolio.covariance import portfolio_volatility
from walkfold.portfolio.signals import Rules
from walkfold.portfolio.status import FRESH, OUT, STALE
from walkfold.utils.arrays import Floats

METHODS = ("equal", "inverse-vol", "rank")
EQUAL, INVERSE_VOL, RANK = range(3)
# Forecasts that differ by less are tied. Only rounding, which the order of the symbols can change, parts them.
_TIE = 1e-12


class AllocationRule(NamedTuple):
    """How the symbols share one account.

    Attributes
    ----------
    method : int
        A position in `METHODS`.
    top : int
        How many symbols ``rank`` holds on each side, or 0 for a quarter of those with a forecast.
    cap : float
        The largest size of one weight, infinite if there is no cap.
    patience : float
        For how many bars a signal stands without a forecast or, if it `holds_sides`, against one.
    holds_sides : bool
        Whether the signal lets a side stand against a small forecast.
    targets_portfolio : bool
        Whether all weights are scaled together to the target volatility.
    """

    method: int
    top: int
    cap: float
    patience: float
    holds_sides: bool
    targets_portfolio: bool


class Allocation(NamedTuple):
    """What allocation remembers for each symbol.

    Attributes
    ----------
    signals : sequence of float
        The weight that its signal would give it if it had the whole account.
    shares : sequence of float
        Its part of the account.
    weights : sequence of float
        The capped product of those two, which is the target.
    bars_without_forecast, bars_against : sequence of float
        For how many of its bars in a row it has had no forecast, and one against its signal.
    leverage : sequence of float
        Only the first counts: what every weight is multiplied by, to meet a portfolio's target volatility.
    """

    signals: Any
    shares: Any
    weights: Any
    bars_without_forecast: Any
    bars_against: Any
    leverage: Any


class Views(NamedTuple):
    """What is known of each symbol at a close, as of its latest bar.

    Attributes
    ----------
    status : sequence of int
        ``OUT``, ``STALE`` or ``FRESH``.
    forecasts, volatilities, thresholds : sequence of float
        The traded forecast, the yearly volatility, and the forecast needed to act.
    """

    status: Any
    forecasts: Any
    volatilities: Any
    thresholds: Any


def allocate(rule: AllocationRule, rules: Rules, views: Views, covariance: Floats, allocation: Allocation) -> None:
    """Set the weights of the fresh symbols. Those of stale ones stand, since they cannot trade.

    Parameters
    ----------
    covariance : numpy.ndarray
        That of their past returns, where the rule targets the portfolio's volatility.
    allocation : Allocation
        Holds the signals at this close and the standing weights. It is changed in place.
    """
    weights, status, leverage = allocation.weights, views.status, 1.0
    if len(weights) == 1 and rule.method == EQUAL:
        weights[0] = _capped(allocation.signals[0], rule.cap)
        return
    if rule.method == RANK:
        _rank(rule, rules, views, allocation)
    else:
        _share_out(rule.method, views, allocation.shares)
    if rule.targets_portfolio and len(weights) > 1:
        leverage = leverage_for(rules.target_vol, views, covariance, allocation)
    held = wanted = 0.0
    for i in range(len(weights)):
        if status[i] == FRESH:
            weights[i] = _capped(allocation.signals[i] * allocation.shares[i] * leverage, rule.cap)
            wanted += abs(weights[i])
        elif status[i] == STALE:
            held += abs(weights[i])
        else:
            weights[i] = allocation.signals[i] = 0.0
    if wanted and held + wanted > rules.highest * (1 + 1e-9):
        for i in range(len(weights)):
            if status[i] == FRESH:
                weights[i] *= max(rules.highest - held, 0.0) / wanted


def leverage_for(target: float, views: Views, covariance: Floats, allocation: Allocation) -> float:
    """Return what scales the portfolio to a volatility. It stands while it misses by no more than a tenth."""
    risks = np.zeros(len(allocation.signals))
    for i in range(len(risks)):
        if views.status[i] != OUT:
            risks[i] = allocation.signals[i] * allocation.shares[i] * views.volatilities[i]
    volatility = portfolio_volatility(covariance, risks)
    if volatility > 0 and abs(allocation.leverage[0] * volatility - target) > 0.1 * target:
        allocation.leverage[0] = target / volatility
    return float(allocation.leverage[0])


def within_caps(weights: Sequence[float], rules: Rules, cap: float) -> list[float]:
    """Hold weights that come from outside to what an allocation could have given.

    Parameters
    ----------
    rules : Rules
        Say whether shorts are allowed, and cap all the weights together. Those are cut in proportion.
    """
    allowed = [_capped(weight if rules.lowest < 0 else max(weight, 0.0), cap) for weight in weights]
    gross = sum(map(abs, allowed))
    if gross > rules.highest * (1 + 1e-9):
        return [weight * rules.highest / gross for weight in allowed]
    return allowed


def _capped(weight: float, cap: float) -> float:
    return min(cap, max(-cap, weight))


def _share_out(method: int, views: Views, shares: Any) -> None:
    """Divide the account among the trading symbols. Shares by volatility stand until one is a tenth off."""
    total, slack, moved = 0.0, 0.1 if method == INVERSE_VOL else 0.0, False
    for i in range(len(shares)):
        total += _claim(method, views, shares, i)
    total = total or 1.0
    for i in range(len(shares)):
        target = _claim(method, views, shares, i) / total
        moved = moved or abs(shares[i] - target) > slack * target
    if moved:
        for i in range(len(shares)):
            shares[i] = _claim(method, views, shares, i) / total


def _claim(method: int, views: Views, shares: Any, symbol: int) -> float:
    # A symbol joins with its first forecast, and then keeps its share over bars without one.
    if views.status[symbol] == OUT or not (shares[symbol] or math.isfinite(views.forecasts[symbol])):
        return 0.0
    if method == EQUAL:
        return 1.0
    volatility: float = views.volatilities[symbol]
    return 1 / volatility if volatility > 0 else 0.0


def _rank(rule: AllocationRule, rules: Rules, views: Views, allocation: Allocation) -> None:
    """Go long the best forecasts and short the worst.

    Weights that stand fill as many places as they are worth now. The fresh symbols that have a forecast compete for
    the rest.
    """
    ranked = candidates = 0
    kept_long = kept_short = 0.0
    for i in range(len(views.status)):
        has_forecast = views.status[i] != OUT and math.isfinite(views.forecasts[i])
        ranked += has_forecast
        if views.status[i] == FRESH:
            candidates += has_forecast
            allocation.signals[i] = 0.0
        elif views.status[i] == STALE:
            kept_long += max(allocation.weights[i], 0.0)
            kept_short += max(-allocation.weights[i], 0.0)
    sides = 2 if rules.lowest < 0 else 1
    places = min(rule.top or max(ranked // 4, 1), ranked // sides)
    size = min(min(1.0, rules.highest) / max(places * sides, 1), rule.cap)
    for i in range(len(views.status)):
        allocation.shares[i] = size
    open_long = min(max(places - kept_long / size, 0.0), candidates)
    open_short = min(max(places * (sides - 1) - kept_short / size, 0.0), candidates)
    # A symbol that would have to take a place on both sides takes neither.
    overlap = max(open_long + open_short - candidates, 0.0)
    fill_side(1.0, open_long - overlap, views, allocation)
    fill_side(-1.0, open_short - overlap, views, allocation)


def fill_side(side: float, places: float, views: Views, allocation: Allocation) -> None:
    """Give one side's open places to the fresh symbols whose forecasts suit it best. Those that tie share theirs.

    Parameters
    ----------
    side : float
        1 for long and -1 for short.
    places : float
        How many are open, which is no more than there are symbols to take them.
    views : Views
        A symbol that is already on this side has its threshold as a head start. One without a forecast gets no place.
    allocation : Allocation
        Each symbol's part of a place, times `side`, is added to its signal.
    """
    if places <= _TIE:
        return
    scores = np.full(len(views.status), -math.inf)
    for i in range(len(scores)):
        if views.status[i] == FRESH and allocation.signals[i] < 1 and math.isfinite(views.forecasts[i]):
            is_incumbent = side * allocation.weights[i] > 0
            scores[i] = side * views.forecasts[i] + views.thresholds[i] * is_incumbent
    cutoff = scores[np.argsort(scores, kind="mergesort")[-math.ceil(places - _TIE)]]
    clear = tied = 0
    for score in scores:
        clear += score > cutoff + _TIE
        tied += abs(score - cutoff) <= _TIE
    for i in range(len(scores)):
        if scores[i] > cutoff + _TIE:
            allocation.signals[i] += side
        elif scores[i] >= cutoff - _TIE:
            allocation.signals[i] += side * float((places - clear) / tied)
            if abs(allocation.signals[i]) <= _TIE:
                allocation.signals[i] = 0.0
