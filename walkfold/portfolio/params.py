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

PATIENCE = 10


class TradingParams(NamedTuple):
    """The options of the same names, 0 where unset.

    Attributes
    ----------
    threshold_bps : float
        The forecast needed to act.
    full_weight_bps : float
        The forecast at which ``proportional`` holds a weight of 1.
    target_vol : float
        The yearly volatility that ``vol-target`` aims at, as a fraction.
    max_exposure, max_weight : float
        Caps on the value of all positions, and of one, over equity.
    top : float
        How many symbols ``rank`` holds on each side.
    max_order : float
        The cap on one order's value.
    drawdown_stop : float
        The fall from the peak at which trading halts, as a fraction.
    lot : float
        Orders are multiples of this many shares.
    cash : float
        The opening equity.
    commission_bps, slippage_bps : float
        Costs on the value of each fill.
    borrow_bps : float
        The yearly cost of holding a short.
    risk_free : float
        A yearly rate, as a fraction.
    long_only : float
        1 to stay flat instead of going short.
    allocation : float
        A position in `METHODS`.
    trades_spread : float
        1 if the symbols are the two legs of a pair.
    patience : float
        For how many bars a weight stands without a forecast.
    """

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
    patience: float

    @classmethod
    def of(cls, options: Options) -> "TradingParams":
        """Read the numbers from options. The cost of one fill is the threshold, unless one is set.

        Parameters
        ----------
        options : Options
            Any group of options. Those that it lacks count as unset.
        """
        values = {name: getattr(options, name, None) for name in cls._fields}
        if values["threshold_bps"] is None:
            values["threshold_bps"] = getattr(options, "cost_bps", None)
        if values["patience"] is None:
            values["patience"] = PATIENCE
        values["allocation"] = METHODS.index(values["allocation"] or "equal")
        return cls(**{name: float(value or 0) for name, value in values.items()})


def as_records(params: list[TradingParams]) -> Records:
    """Return a NumPy array whose fields compiled code reads by name.

    Parameters
    ----------
    params : list of TradingParams
        Each becomes one record.
    """
    return np.array(params, dtype=[(name, np.float64) for name in TradingParams._fields])


def rules_of(params: TradingParams) -> Rules:
    """Return the rules that a signal follows.

    Parameters
    ----------
    params : TradingParams
        Basis points become fractions, and an unset full weight or target volatility NaN.
    """
    return Rules(
        threshold=params.threshold_bps * BPS,
        full_weight=(params.full_weight_bps or math.nan) * BPS,
        target_vol=params.target_vol or math.nan,
        lowest=0.0 if params.long_only else -params.max_exposure,
        highest=params.max_exposure,
    )


def allocation_rule_of(params: TradingParams) -> AllocationRule:
    """Return the rule by which symbols share the account.

    Parameters
    ----------
    params : TradingParams
        An unset `max_weight` becomes an infinite cap.
    """
    return AllocationRule(method=int(params.allocation), top=int(params.top), cap=params.max_weight or math.inf)


def limits_of(params: TradingParams, buffer: float = 0.0) -> RiskLimits:
    """Return the limits that orders must respect.

    Parameters
    ----------
    params : TradingParams
        Unset caps become infinite, and without a drawdown stop only ruin halts the trading.
    buffer : float
        The share of equity left uninvested, for brokers that lend nothing.
    """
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
    """Return the costs of trading.

    Parameters
    ----------
    params : TradingParams
        Its basis points become fractions.
    """
    return CostModel(
        commission=params.commission_bps * BPS, slippage=params.slippage_bps * BPS, borrow=params.borrow_bps * BPS
    )
