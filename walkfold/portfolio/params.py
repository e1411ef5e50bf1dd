"""The signal, sizing and cost options as plain numbers, and the rules that follow from them.

Numba can compile all but `TradingParams.of`.
"""

import math
from typing import NamedTuple

from walkfold.config import StrategyOptions
from walkfold.portfolio.allocation import AllocationRule
from walkfold.portfolio.ledger import CostModel
from walkfold.portfolio.rebalancer import BPS, RiskLimits
from walkfold.portfolio.signals import Rules

_METHODS = ("equal", "inverse-vol", "rank")


class TradingParams(NamedTuple):
    """The options of the same names, 0 where unset. `linked` is 1 for a pair."""

    threshold_bps: float
    full_weight_bps: float
    target_vol: float
    max_exposure: float
    max_weight: float
    top: float
    max_order: float
    drawdown_stop: float
    lot: float
    cash: float
    commission_bps: float
    slippage_bps: float
    borrow_bps: float
    risk_free: float
    long_only: float
    allocation: float
    linked: float

    @classmethod
    def of(cls, options: StrategyOptions) -> "TradingParams":
        """The cost of one fill is the threshold, unless one is set."""
        derived = {
            "threshold_bps": options.cost_bps if options.threshold_bps is None else options.threshold_bps,
            "allocation": _METHODS.index(options.allocation),
            "linked": options.model == "pairs",
        }
        return cls(*(float(derived.get(name, getattr(options, name, 0)) or 0) for name in cls._fields))


def rules_of(terms: TradingParams) -> Rules:
    return Rules(
        terms.threshold_bps * BPS,
        (terms.full_weight_bps or math.nan) * BPS,
        terms.target_vol or math.nan,
        0.0 if terms.long_only else -terms.max_exposure,
        terms.max_exposure,
    )


def allocation_rule_of(terms: TradingParams) -> AllocationRule:
    return AllocationRule(int(terms.allocation), int(terms.top), terms.max_weight or math.inf)


def limits_of(terms: TradingParams, buffer: float = 0.0) -> RiskLimits:
    weight, order = terms.max_weight or math.inf, terms.max_order or math.inf
    return RiskLimits(
        terms.max_exposure, weight, terms.lot, order, terms.drawdown_stop or 1.0, buffer, terms.linked > 0
    )


def costs_of(terms: TradingParams) -> CostModel:
    return CostModel(terms.commission_bps * BPS, terms.slippage_bps * BPS, terms.borrow_bps * BPS)
