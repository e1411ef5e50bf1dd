"""From the forecasts at one close to the target weights: each symbol's signal, the allocation, and then the caps.

A `Policy` runs this as plain Python, on lists, and `batch` compiles it for arrays.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from walkfold.portfolio.allocation import Allocation, AllocationRule, Views, as_given, equal, inverse_volatility
from walkfold.portfolio.covariance import portfolio_volatility
from walkfold.portfolio.ranking import rank
from walkfold.portfolio.signals import Outlook, Rules, limit
from walkfold.portfolio.spread import trade_spread
from walkfold.portfolio.status import FRESH, OUT, STALE
from walkfold.utils.arrays import Floats, Ints

Allocator = Callable[[AllocationRule, Rules, Views, Allocation], None]

ALLOCATORS: dict[str, Allocator] = {
    "equal": equal,
    "inverse-vol": inverse_volatility,
    "rank": rank,
    "spread": trade_spread,
    "given": as_given,
}

# A portfolio's leverage stands while its volatility misses the target by no more than this share of it.
_LEVERAGE_BAND = 0.1
_ROUNDING = 1e-9


class Parts(NamedTuple):
    """The signal and the allocation: functions or, for compiled code, the `choice` of each among the built-in ones."""

    signal: Any
    allocation: Any


class AtClose(NamedTuple):
    """What is known of each symbol at a close, as of its latest bar.

    Attributes
    ----------
    status, due : sequence of int
        Those of the `Roster`.
    idle : sequence of bool
        Whether nothing traded in that bar.
    forecasts, stds, volatilities : sequence of float
        What its signal sees in an `Outlook`.
    thresholds, spread, given : sequence of float
        As in `Views`.
    members : sequence of float
        1 if it belongs to the universe.
    """

    status: Any
    due: Any
    idle: Any
    forecasts: Any
    stds: Any
    volatilities: Any
    thresholds: Any
    spread: Any
    given: Any
    members: Any


class Targets(NamedTuple):
    """What some accounts are to hold.

    Attributes
    ----------
    weights : numpy.ndarray
        Tables with shape (n_times, n_symbols).
    table_of : numpy.ndarray
        Which of those each account follows.
    status : numpy.ndarray
        One such table, of ``OUT``, ``STALE`` and ``FRESH``.
    due : numpy.ndarray
        The same, but a symbol is fresh only on its rebalance dates.
    """

    weights: Floats
    table_of: Ints
    status: Floats
    due: Floats

    @classmethod
    def for_one(cls, weights: Floats, status: Floats, due: Floats) -> "Targets":
        """Return those of a single account, from tables of shape (n_times, n_symbols)."""
        return cls(weights[None], np.zeros(1, dtype=np.int64), status, due)


def update_weights(
    parts: Parts,
    rules: Rules,
    rule: AllocationRule,
    close: AtClose,
    covariance: Floats | None,
    allocation: Allocation,
    reweighing: Any,
) -> None:
    """Move an allocation on by one close. `reweighing` is scratch space for the status by which weights are set.

    `covariance` is None unless several symbols aim at one volatility. Numba then compiles nothing of that.
    """
    for i in range(len(reweighing)):
        reweighing[i] = close.due[i]
        # One that is back from a lapse, or has joined the universe, takes a given weight at once.
        if reweighing[i] == STALE and not allocation.shares[i] and not math.isnan(close.given[i]):
            reweighing[i] = close.status[i]
        # One that did not trade could not take a place from another, or give up its own, so its weight stands.
        if rule.compares_symbols and reweighing[i] == FRESH and close.idle[i]:
            reweighing[i] = STALE
        if close.members[i] != 1:
            # It leaves at once, rebalance date or not.
            reweighing[i] = OUT
            allocation.signals[i] = allocation.shares[i] = 0.0
        elif close.status[i] == FRESH:
            _follow_signal(parts.signal, rules, rule, close, allocation, i, reweighing[i] == FRESH)
    if len(reweighing) == 1 and rule.shares_equally:
        allocation.weights[0] = _capped(allocation.signals[0], rule.cap)
        return
    views = Views(reweighing, close.forecasts, close.volatilities, close.thresholds, close.spread, close.given)
    apply_allocation(parts.allocation, rule, rules, views, allocation)
    leverage = 1.0
    if covariance is not None:  # noqa: SIM102 - Numba drops only a branch on the None alone
        if rule.targets_portfolio:
            leverage = leverage_for(rules.target_vol, views, covariance, allocation)
    _set_weights(allocation, reweighing, leverage, rule.cap, rules.highest)


def apply_signal(signal: Any, outlook: Outlook, rules: Rules) -> float:
    """Return the weight that a signal asks for."""
    return float(signal(outlook, rules))


def apply_allocation(method: Any, rule: AllocationRule, rules: Rules, views: Views, allocation: Allocation) -> None:
    """Let an allocation set the shares."""
    method(rule, rules, views, allocation)


def _follow_signal(
    signal: Any, rules: Rules, rule: AllocationRule, close: AtClose, allocation: Allocation, symbol: int, is_due: bool
) -> None:
    """Take in one bar of a symbol: set its signal, or drop one that has run out of patience."""
    forecast = close.forecasts[symbol]
    held = asked = allocation.signals[symbol]
    if is_due and math.isfinite(forecast):
        outlook = Outlook(forecast, close.stds[symbol], close.volatilities[symbol], held)
        own_rules = Rules(close.thresholds[symbol], rules.full_weight, rules.target_vol, rules.lowest, rules.highest)
        asked = limit(apply_signal(signal, outlook, own_rules), rules)
    without_forecast = 0.0 if math.isfinite(forecast) else allocation.bars_without_forecast[symbol] + 1
    # The bars in a row on which the forecast opposes a side that the signal keeps. A product avoids a branch.
    against = (allocation.bars_against[symbol] + 1) * (forecast * held < 0) * (asked * held > 0)
    allocation.bars_without_forecast[symbol] = without_forecast
    allocation.bars_against[symbol] = against
    if is_due:
        is_lost = without_forecast > rule.patience or (rule.holds_sides and against >= max(rule.patience, 1.0))
        allocation.signals[symbol] = 0.0 if is_lost else asked


def leverage_for(target: float, views: Views, covariance: Floats, allocation: Allocation) -> float:
    """Return what scales the portfolio to a yearly volatility."""
    risks = np.zeros(len(allocation.signals))
    for i in range(len(risks)):
        if views.status[i] != OUT:
            risks[i] = allocation.signals[i] * allocation.shares[i] * views.volatilities[i]
    volatility = portfolio_volatility(covariance, risks)
    if volatility > 0 and abs(allocation.leverage[0] * volatility - target) > _LEVERAGE_BAND * target:
        allocation.leverage[0] = target / volatility
    return float(allocation.leverage[0])


def _set_weights(allocation: Allocation, status: Any, leverage: float, cap: float, max_exposure: float) -> None:
    """Set the weights of the fresh symbols, within the exposure that those which stand have left."""
    weights = allocation.weights
    standing = wanted = 0.0
    for i in range(len(weights)):
        if status[i] == FRESH:
            weights[i] = _capped(allocation.signals[i] * allocation.shares[i] * leverage, cap)
            wanted += abs(weights[i])
        elif status[i] == STALE:
            standing += abs(weights[i])
        else:
            weights[i] = allocation.signals[i] = 0.0
    if wanted and standing + wanted > max_exposure * (1 + _ROUNDING):
        for i in range(len(weights)):
            if status[i] == FRESH:
                weights[i] *= max(max_exposure - standing, 0.0) / wanted


def within_caps(weights: Sequence[float], rules: Rules, cap: float) -> list[float]:
    """Hold a subclass's or a sizer's weights to what an allocation could have given. Too many are cut in proportion."""
    if rules.lowest >= 0:
        weights = [max(weight, 0.0) for weight in weights]
    allowed = [_capped(weight, cap) for weight in weights]
    gross = sum(map(abs, allowed))
    if gross > rules.highest * (1 + _ROUNDING):
        return [weight * rules.highest / gross for weight in allowed]
    return allowed


def _capped(weight: float, cap: float) -> float:
    return min(cap, max(-cap, weight))
