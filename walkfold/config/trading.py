"""The options of signals, sizing and the account."""

from typing import Annotated, Any, Literal

from pydantic import PlainValidator, model_validator

from walkfold.config.base import Options, option
from walkfold.config.choices import (
    SIGNAL_DEFAULTS,
    refuse_stray,
)
from walkfold.config.values import (
    name_or_own,
)


class SignalOptions(Options):
    """Signal and sizing"""

    signal: Annotated[Any, PlainValidator(name_or_own(*SIGNAL_DEFAULTS))] = option(
        "sign", "NAME", "sign, proportional, vol-target, or a function's import path."
    )
    threshold_bps: float | None = option(
        None, "BPS", "The forecast needed to act. Default: commission + slippage.", ge=0
    )
    full_weight_bps: float | None = option(
        None, "BPS", "The forecast at which proportional holds a weight of 1. Default: 20.", gt=0
    )
    target_vol: float | None = option(
        None, "FRACTION", "The yearly volatility that vol-target aims at. Default: 0.1, or 10%.", gt=0, le=2
    )
    fill: Literal["next-open", "next-close", "close"] | None = option(
        None,
        "WHEN",
        "next-open, next-close, or close: the one that decided the order. Default: next-open where opens are real, "
        "else next-close.",
    )
    stamps: Literal["shared", "own"] | None = option(
        None,
        "WHOSE",
        "shared (default) takes symbols that stamp a week or month with its first and its last day as one bar; "
        "own keeps their dates.",
    )
    long_only: bool = option(False, "", "Stay flat instead of going short.")
    allocation: Literal["equal", "inverse-vol", "rank"] = option(
        "equal", "RULE", "How symbols share the account: equal, inverse-vol, or rank (long the best, short the worst)."
    )
    top: int | None = option(None, "N", "How many symbols rank holds on each side. Default: a quarter.", ge=1)
    max_exposure: float = option(
        1.0, "X", "Cap on the value of all positions, long and short, over equity.", gt=0, le=100
    )
    max_weight: float | None = option(None, "X", "Cap on one symbol's position value over equity.", gt=0, le=100)
    max_order: float | None = option(
        None, "AMOUNT", "Cap on one order's value. What is left is ordered on later bars.", gt=0
    )
    drawdown_stop: float | None = option(
        None, "FRACTION", "Close everything and halt once equity is this far below its peak; 0.2 is 20%.", gt=0, lt=1
    )
    lot: float | None = option(
        None,
        "SHARES",
        "Trade multiples of this. Default: whole shares, or fractions where a share is over 1% of equity.",
        ge=1e-9,
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_signal_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        signal, allocation = values.get("signal", "sign"), values.get("allocation", "equal")
        refuse_stray(values, ("top",), ("top",) * (allocation == "rank"), f"--allocation {allocation}")
        if allocation == "rank" and signal != "sign":
            raise ValueError("--allocation rank takes the place of a --signal. Leave one of them out.")
        if not isinstance(signal, str) or signal not in SIGNAL_DEFAULTS:
            return values
        defaults = SIGNAL_DEFAULTS[signal]
        refuse_stray(values, ("full_weight_bps", "target_vol"), defaults, f"--signal {signal}")
        return defaults | values


class AccountOptions(Options):
    """Account and costs"""

    cash: float = option(100_000.0, "AMOUNT", "Starting equity.", gt=0, le=1e12)
    commission_bps: float = option(1.0, "BPS", "Commission on the value of each fill.", ge=0, le=1000)
    slippage_bps: float = option(2.0, "BPS", "How far each fill's price moves against it.", ge=0, le=1000)
    borrow_bps: float = option(0.0, "BPS", "Yearly cost of holding a short.", ge=0, le=100_000)
    risk_free: float = option(0.0, "FRACTION", "Yearly rate for Sharpe and Sortino; 0.02 is 2%.", gt=-1, lt=1)
