"""From the signal options to a function and its rules."""

import math

from walkfold.config import SignalOptions
from walkfold.errors import ConfigError
from walkfold.references import instantiate, load
from walkfold.signals.orders import BPS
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


def make_rules(options: SignalOptions, cost_bps: float) -> Rules:
    """Build the rules. `cost_bps`, the cost of one fill, is the threshold unless one is set."""
    return Rules(
        threshold=(cost_bps if options.threshold_bps is None else options.threshold_bps) * BPS,
        full_weight=(options.full_weight_bps or math.nan) * BPS,
        target_vol=options.target_vol or math.nan,
        lowest=0.0 if options.long_only else -options.max_exposure,
        highest=options.max_exposure,
    )
