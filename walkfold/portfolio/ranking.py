"""The allocation that is long the best forecasts and short the worst. Numba can compile it as it is."""

import math

import numpy as np

from walkfold.portfolio.allocation import Allocation, AllocationRule, Views
from walkfold.portfolio.signals import Rules
from walkfold.portfolio.status import FRESH, OUT, STALE

# Forecasts that differ by less are tied. Only rounding, which the order of the symbols can change, parts them.
_TIE = 1e-12


def rank(rule: AllocationRule, rules: Rules, views: Views, allocation: Allocation) -> None:
    """Fill a number of equal places on each side.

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

    A symbol that is on that side already keeps its place unless another beats it by its threshold.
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
