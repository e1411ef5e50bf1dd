"""From the signal options to a function and its rules."""

import math

from walkfold.config import SignalOptions, StrategyOptions
from walkfold.errors import ConfigError
from walkfold.references import instantiate, load
from walkfold.signals.allocation import METHODS, Sharing
from walkfold.signals.orders import BPS, Limits
from walkfold.signals.weights import Rules, Signal, proportional, sign, vol_target

_BUILT_IN: dict[str, Signal] = {"sign": sign, "proportional": proportional, "vol-target": vol_target}


def make_signal(options: SignalOptions) -> Signal:
    signal = options.signal
    if isinstance(signal, str):
        signal = _BUILT_IN.get(signal) or load(signal)
    found: Signal = instantiate(signal, "--signal")
    if not callable(found):
        raise ConfigError(f"--signal {options.signal} must be a function of (outlook, rules).")
    return found


def make_rules(options: StrategyOptions) -> Rules:
    """Build the rules. The cost of one fill is the threshold, unless one is set."""
    return Rules(
        threshold=(options.cost_bps if options.threshold_bps is None else options.threshold_bps) * BPS,
        full_weight=(options.full_weight_bps or math.nan) * BPS,
        target_vol=options.target_vol or math.nan,
        lowest=0.0 if options.long_only else -options.max_exposure,
        highest=options.max_exposure,
    )


def make_sharing(options: SignalOptions) -> Sharing:
    method = METHODS[("equal", "inverse-vol", "rank").index(options.allocation)]
    return Sharing(method, options.top or 0, options.max_weight or math.inf)


def make_limits(options: StrategyOptions, buffer: float = 0.0) -> Limits:
    return Limits(
        gross=options.max_exposure,
        weight=options.max_weight or math.inf,
        lot=options.lot or 0.0,
        order=options.max_order or math.inf,
        drawdown=options.drawdown_stop or 1.0,
        buffer=buffer,
        linked=options.model == "pairs",
    )
