"""From the forecasts at one close to the target weights: each symbol's signal, and then the allocation.

A `Policy` runs this as plain Python, on lists, and `batch` compiles it for arrays.
"""

import math
from typing import Any, NamedTuple

from walkfold.portfolio.allocation import RANK, Allocation, AllocationRule, Views, allocate
from walkfold.portfolio.signals import Outlook, Rules, limit
from walkfold.portfolio.status import FRESH, STALE
from walkfold.utils.arrays import Floats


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
    close: AtClose,
    covariance: Floats,
    allocation: Allocation,
    reweighing: Any,
) -> None:
    """Move an allocation on by one close.

    `reweighing` is scratch space for the status by which weights are set: `due`, but for idle symbols under rank.
    """
    for i in range(len(reweighing)):
        reweighing[i] = close.due[i]
        # One that did not trade could not take a place among the ranks, or leave it, so there its weight stands.
        if rule.method == RANK and reweighing[i] == FRESH and close.idle[i]:
            reweighing[i] = STALE
        if close.status[i] == FRESH:
            follow_signal(signal, rules, rule, close, allocation, i, reweighing[i] == FRESH)
    views = Views(reweighing, close.forecasts, close.volatilities, close.thresholds)
    allocate(rule, rules, views, covariance, allocation)


def apply_signal(signal: Any, outlook: Outlook, rules: Rules) -> float:
    """Return the weight that a signal asks for. Compiled code passes the signal's position in `BUILT_IN`."""
    return float(signal(outlook, rules))


def follow_signal(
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
