"""From a forecast to a target weight: position value over equity, negative when short.

These are plain numeric functions of named tuples, which Numba can compile as they are.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from walkfold.config import SignalOptions
from walkfold.config.references import instantiate, load
from walkfold.errors import ConfigError, Option


class Outlook(NamedTuple):
    """What a signal knows at the close of a bar.

    Attributes
    ----------
    forecast : float
        The log return expected over the bar that a new position would hold or, with `ahead`, over that many.
    std : float
        The model's one-step standard deviation as a return, or NaN if it has none.
    volatility : float
        The symbol's expected volatility, annualised.
    weight : float
        What the signal last returned for this symbol, before the allocation gave it a share of the account.
    """

    forecast: float
    std: float
    volatility: float
    weight: float


class Rules(NamedTuple):
    """The signal options, as fractions rather than basis points. Those that do not apply are NaN.

    Attributes
    ----------
    threshold : float
        The forecast needed to act. By default it is the cost of one fill.
    full_weight : float
        The forecast at which the ``proportional`` signal holds a weight of 1.
    target_vol : float
        The annualised volatility that the ``vol-target`` signal aims at.
    lowest, highest : float
        The bounds of a weight. The lower is 0 when long-only.
    """

    threshold: float
    full_weight: float
    target_vol: float
    lowest: float
    highest: float


Signal = Callable[[Outlook, Rules], float]
"""A pure function that returns the target weight, which is then held within the rules' limits."""


def sign(outlook: Outlook, rules: Rules) -> float:
    """Go fully with a forecast that is larger than the threshold; otherwise let the weight stand."""
    if abs(outlook.forecast) > rules.threshold:
        return math.copysign(1.0, outlook.forecast)
    return outlook.weight


def proportional(outlook: Outlook, rules: Rules) -> float:
    """Hold forecast / full_weight, moving once the forecast is over a threshold from the one held.

    The forecast that is held is the standing weight times `full_weight`.
    """
    if abs(outlook.forecast - outlook.weight * rules.full_weight) > rules.threshold:
        return outlook.forecast / rules.full_weight
    return outlook.weight


def vol_target(outlook: Outlook, rules: Rules) -> float:
    """Take the direction as `sign` does, and size it to the target volatility.

    A no-trade band of 10% applies to the size, since volatility moves on every bar. A volatility of zero gives no
    position.
    """
    direction = outlook.forecast if abs(outlook.forecast) > rules.threshold else outlook.weight
    if direction == 0 or outlook.volatility <= 0:
        return 0.0
    target = math.copysign(min(rules.target_vol / outlook.volatility, rules.highest), direction)
    return outlook.weight if abs(outlook.weight - target) <= 0.1 * abs(target) else target


def limit(weight: float, rules: Rules) -> float:
    """Hold a weight within the exposure cap, and at or above zero when long-only."""
    return min(rules.highest, max(rules.lowest, weight))


BUILT_IN: dict[str, Signal] = {"sign": sign, "proportional": proportional, "vol-target": vol_target}


def make_signal(options: SignalOptions) -> Signal:
    """Return the function that turns a forecast into a weight."""
    signal = options.signal
    if isinstance(signal, str):
        signal = BUILT_IN.get(signal) or load(signal)
    function: Signal = instantiate(signal, "signal")
    if not callable(function):
        raise ConfigError(f"{Option('signal', options.signal)} must be a function of (outlook, rules).")
    return function
