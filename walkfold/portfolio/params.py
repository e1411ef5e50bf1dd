"""The options that hold for a whole account as plain numbers, and the rules that follow from them.

The functions read a `TradingParams` or, in compiled code, a NumPy record with the same names.
"""

import math
from collections import namedtuple
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from walkfold.config import StrategyOptions
from walkfold.config.parts import ALLOCATIONS, SIGNALS
from walkfold.portfolio.allocation import AllocationRule
from walkfold.portfolio.costs import BPS
from walkfold.portfolio.instrument import Instrument
from walkfold.portfolio.rebalancer import RiskLimits
from walkfold.portfolio.signals import Rules
from walkfold.utils.arrays import Records

_PATIENCE = 10
_COOLDOWN = 1
_NO_TRADE_BAND = 0.1
# The words that stand for a number in an option. 1e9 is more bars than any run has.
_WORDS = {"never": 1e9, "none": math.inf, "signal": math.inf}


def as_number(value: float | str) -> float:
    """Return the value of a numeric option as `TradingParams` holds it."""
    return _WORDS[value] if isinstance(value, str) else float(value)


def patience_of(option: int | str | None) -> float:
    """Return the `patience` option in bars."""
    return _PATIENCE if option is None else as_number(option)


def _band_of(options: StrategyOptions) -> float:
    if options.no_trade_band is not None:
        return as_number(options.no_trade_band)
    if options.trades_spread:
        # A pair's legs are set again when its hedge moves.
        return math.inf
    return 0.0 if options.rebalance else _NO_TRADE_BAND


class TradingParams(NamedTuple):
    """The options of the same names, 0 where unset.

    Attributes
    ----------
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
    cash : float
        The opening equity.
    loan_bps : float
        What borrowed cash costs a year, above the rate on cash.
    long_only : float
        1 to stay flat instead of going short.
    shares_equally, compares_symbols : float
        1 if the allocation does.
    trades_spread : float
        1 if the symbols are the two legs of a pair.
    entry, exit, stop : float
        A pair's `Bands`.
    patience : float
        For how many bars a weight stands without a forecast, or against one.
    holds_sides : float
        1 if the signal lets a side stand against a small forecast, as ``sign`` and ``vol-target`` do.
    targets_portfolio : float
        1 if `target_vol` is that of all positions together.
    no_trade_band : float
        How far a position may drift from its target, as a fraction of it. Infinite for ``none``.
    cooldown : float
        At how many closes after an exit that side is not entered. Infinite for ``signal``.
    """

    full_weight_bps: float
    target_vol: float
    max_exposure: float
    max_weight: float
    top: float
    max_order: float
    drawdown_stop: float
    cash: float
    loan_bps: float
    long_only: float
    shares_equally: float
    compares_symbols: float
    trades_spread: float
    entry: float
    exit: float
    stop: float
    patience: float
    holds_sides: float
    targets_portfolio: float
    no_trade_band: float
    cooldown: float

    @classmethod
    def of(cls, options: StrategyOptions) -> "TradingParams":
        """Read the numbers from options. Those of the account are 0 unless they are among them."""
        values = {name: getattr(options, name, None) for name in cls._fields}
        signal = SIGNALS.part(options.signal)
        values["holds_sides"] = signal.holds_sides
        values["targets_portfolio"] = signal.targets_volatility and options.target_vol_of == "portfolio"
        values["patience"] = patience_of(values["patience"])
        values["cooldown"] = _COOLDOWN if values["cooldown"] is None else as_number(values["cooldown"])
        values["no_trade_band"] = _band_of(options)
        values["shares_equally"] = options.allocation_in_use == "equal"
        values["compares_symbols"] = ALLOCATIONS.part(options.allocation).compares_symbols
        return cls(**{name: float(value or 0) for name, value in values.items()})


SETTINGS = np.dtype([(name, np.float64) for name in (*TradingParams._fields, *Instrument._fields)])
"""A record that compiled code reads as a `TradingParams` or as an `Instrument`."""

Settings: Any = namedtuple("Settings", SETTINGS.names or ())  # type: ignore[misc]
"""The same for plain Python."""

_MORE_THAN_NUMBERS = {"long_only", "multiplier", "margin", "entry", "exit", "stop"}
PLAIN_NUMBERS = {*TradingParams._fields, *Instrument._fields} - _MORE_THAN_NUMBERS
"""The options that reach the trading only as numbers in such a record."""


def as_records(options: StrategyOptions, symbols: Sequence[str]) -> Records:
    """Return a record of `SETTINGS` for each symbol."""
    params = TradingParams.of(options)
    return np.array([(*params, *Instrument.of(options, symbol)) for symbol in symbols], SETTINGS)


def rules_of(params: TradingParams, threshold: float) -> Rules:
    """Return the rules that a signal follows, with basis points as fractions and NaN for what is unset."""
    return Rules(
        threshold=threshold,
        full_weight=(params.full_weight_bps or math.nan) * BPS,
        target_vol=params.target_vol or math.nan,
        lowest=0.0 if params.long_only else -params.max_exposure,
        highest=params.max_exposure,
    )


def allocation_rule_of(params: TradingParams) -> AllocationRule:
    """Return the rule by which symbols share the account."""
    return AllocationRule(
        shares_equally=params.shares_equally > 0,
        compares_symbols=params.compares_symbols > 0,
        top=int(params.top),
        entry=params.entry,
        exit=params.exit,
        stop=params.stop,
        cap=params.max_weight or math.inf,
        patience=params.patience,
        holds_sides=params.holds_sides > 0,
        targets_portfolio=params.targets_portfolio > 0,
    )


def limits_of(params: TradingParams, buffer: float = 0.0) -> RiskLimits:
    """Return the limits that orders must respect. Without a drawdown stop, only ruin halts the trading."""
    return RiskLimits(
        gross=params.max_exposure,
        weight=params.max_weight or math.inf,
        order=params.max_order or math.inf,
        drawdown=params.drawdown_stop or 1.0,
        buffer=buffer,
        linked=params.trades_spread > 0,
        band=params.no_trade_band,
        cooldown=params.cooldown,
    )
