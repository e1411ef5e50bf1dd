"""From the forecasts at one close to the target weights: each symbol's signal, and then the allocation.

A `Policy` runs this as plain Python, on lists, and `batch` compiles it for arrays.
"""

import math
from typing import Any, NamedTuple

from walkfold.portfolio.allocation import RANK, Allocation, AllocationRule, Views, allocate
from walkfold.portfolio.signals import Outlook, Rules, apply_signal, limit
from walkfold.portfolio.status import FRESH, STALE
from walkfold.utils.arrays import Floats


class Close(NamedTuple):
    """What is known of each symbol at a close, as of its latest bar.

    Attributes
    ----------
    status, due : sequence of int
        Those of the `Roster`.
    idle : sequence of bool
        Whether nothing traded in that bar.
    forecasts, stds, volatilities : sequence of float
        What its signal sees in an `Outlook`.
    thresholds : sequence of float
        The forecast needed to act.
    """

    status: Any
    due: Any
    idle: Any
    forecasts: Any
    stds: Any
    volatilities: Any
    thresholds: Any


def update_weights(
    signal: Any,
    rules: Rules,
    rule: AllocationRule,
    close: Close,
    covariance: Floats,
    allocation: Allocation,
    standing: Any,
) -> None:
    """Move an allocation on by one close. `standing` is room for each symbol's status in it."""
    for i in range(len(standing)):
        standing[i] = close.due[i]
        # One that did not trade could not take a place among the ranks, or leave it, so there its weight stands.
        if rule.method == RANK and standing[i] == FRESH and close.idle[i]:
            standing[i] = STALE
        if close.status[i] == FRESH:
            _follow_signal(signal, rules, rule, close, allocation, i, standing[i] == FRESH)
    views = Views(standing, close.forecasts, close.volatilities, close.thresholds)
    allocate(rule, rules, views, covariance, allocation)


def _follow_signal(
    signal: Any, rules: Rules, rule: AllocationRule, close: Close, allocation: Allocation, symbol: int, is_due: bool
) -> None:
    """Take in one bar of a symbol: set its signal, or drop one that has run out of patience."""
    forecast = close.forecasts[symbol]
    held = asked = allocation.signals[symbol]
    if is_due and math.isfinite(forecast):
        outlook = Outlook(forecast, close.stds[symbol], close.volatilities[symbol], held)
        own_rules = Rules(close.thresholds[symbol], rules.full_weight, rules.target_vol, rules.lowest, rules.highest)
        asked = limit(apply_signal(signal, outlook, own_rules), rules)

    without_forecast = 0.0 if math.isfinite(forecast) else allocation.bars_without_forecast[symbol] + 1
    # A product spares compiled code a branch that it could not predict.
    against = (allocation.bars_against[symbol] + 1) * (forecast * held < 0) * (asked * held > 0)
    allocation.bars_without_forecast[symbol] = without_forecast
    allocation.bars_against[symbol] = against

    if is_due:
        is_lost = without_forecast > rule.patience or (rule.holds_sides and against >= max(rule.patience, 1.0))
        allocation.signals[symbol] = 0.0 if is_lost else asked
