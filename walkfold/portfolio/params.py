"""The signal, sizing and cost options as plain numbers, and the rules that follow from them.

The functions read a `TradingParams` or, in compiled code, a NumPy record with the same names.
"""

import math
from typing import NamedTuple

import numpy as np

from walkfold.config import Options
from walkfold.portfolio.allocation import METHODS, AllocationRule
from walkfold.portfolio.costs import BPS, CostModel
from walkfold.portfolio.rebalancer import RiskLimits
from walkfold.portfolio.signals import Rules
from walkfold.utils.arrays import Records


class TradingParams(NamedTuple):
    """The options of the same names, 0 where unset. `allocation` is a position in `METHODS`."""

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
    trades_spread: float

    @classmethod
    def of(cls, options: Options) -> "TradingParams":
        """Take from some `options` those that it has. The cost of one fill is the threshold, unless one is set."""
        values = {name: getattr(options, name, None) for name in cls._fields}
        if values["threshold_bps"] is None:
            values["threshold_bps"] = getattr(options, "cost_bps", None)
        values["allocation"] = METHODS.index(values["allocation"] or "equal")
        return cls(**{name: float(value or 0) for name, value in values.items()})


def as_records(params: list[TradingParams]) -> Records:
    """Return `params` as a NumPy array whose fields compiled code reads by name."""
    return np.array(params, dtype=[(name, np.float64) for name in TradingParams._fields])


def rules_of(params: TradingParams) -> Rules:
    return Rules(
        threshold=params.threshold_bps * BPS,
        full_weight=(params.full_weight_bps or math.nan) * BPS,
        target_vol=params.target_vol or math.nan,
        lowest=0.0 if params.long_only else -params.max_exposure,
        highest=params.max_exposure,
    )


def allocation_rule_of(params: TradingParams) -> AllocationRule:
    return AllocationRule(method=int(params.allocation), top=int(params.top), cap=params.max_weight or math.inf)


def limits_of(params: TradingParams, buffer: float = 0.0) -> RiskLimits:
    return RiskLimits(
        gross=params.max_exposure,
        weight=params.max_weight or math.inf,
        lot=params.lot,
        order=params.max_order or math.inf,
        drawdown=params.drawdown_stop or 1.0,
        buffer=buffer,
        linked=params.trades_spread > 0,
    )


def costs_of(params: TradingParams) -> CostModel:
    return CostModel(
        commission=params.commission_bps * BPS, slippage=params.slippage_bps * BPS, borrow=params.borrow_bps * BPS
    )
