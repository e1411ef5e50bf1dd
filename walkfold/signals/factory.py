"""From the signal option to a function."""

from walkfold.config import SignalOptions
from walkfold.errors import ConfigError
from walkfold.references import instantiate, load
from walkfold.signals.weights import Signal, proportional, sign, vol_target

BUILT_IN: dict[str, Signal] = {"sign": sign, "proportional": proportional, "vol-target": vol_target}


def make_signal(options: SignalOptions) -> Signal:
    signal = options.signal
    if isinstance(signal, str):
        signal = BUILT_IN.get(signal) or load(signal)
    found: Signal = instantiate(signal, "--signal")
    if not callable(found):
        raise ConfigError(f"--signal {options.signal} must be a function of (outlook, rules).")
    return found
