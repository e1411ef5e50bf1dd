"""The allocation of a pair: from the standardised spread to a position in it. Numba can compile its functions."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.portfolio.allocation import Allocation, AllocationRule, Views
from walkfold.portfolio.signals import Rules
from walkfold.portfolio.status import FRESH
from walkfold.utils.arrays import Floats

# A position keeps its hedge ratio until the model's has moved by this share of it.
_HEDGE_BAND = 0.1


class Bands(NamedTuple):
    """The options of the same names, in standard deviations of the spread.

    Attributes
    ----------
    entry : float
        A position is opened beyond this.
    exit : float
        It takes its profit within this.
    stop : float
        It is given up beyond this.
    """

    entry: float
    exit: float
    stop: float

    @classmethod
    def of(cls, options: ForecastOptions) -> "Bands":
        return cls(options.entry or 0.0, options.exit or 0.0, options.stop or math.inf)


class SpreadPosition(NamedTuple):
    """A position in the spread.

    Attributes
    ----------
    side : float
        1 for long, -1 for short and 0 for flat.
    hedge : float
        The value of the second symbol that is held against 1 of the first.
    stopped : float
        1 if it is flat because it was stopped out.
    """

    side: float
    hedge: float
    stopped: float


FLAT = SpreadPosition(0.0, 0.0, 0.0)


def leg_weights(position: SpreadPosition) -> tuple[float, float]:
    """Return the weights of the two legs, whose sizes add up to 1."""
    first = position.side / (1 + abs(position.hedge))
    # Adding 0 turns -0 into 0.
    return first, -first * position.hedge + 0.0


def next_position(position: SpreadPosition, z: float, hedge: float, bands: Bands) -> SpreadPosition:
    """Enter beyond `entry`, leave within `exit`, and after a stop wait until the spread is inside `entry`."""
    if not math.isfinite(z + hedge):
        return position
    if abs(z) > bands.stop or (position.stopped and abs(z) >= bands.entry):
        return SpreadPosition(0.0, 0.0, 1.0)
    if position.side and -position.side * z > bands.exit:
        if abs(hedge - position.hedge) <= _HEDGE_BAND * abs(position.hedge):
            return position
        return SpreadPosition(position.side, hedge, 0.0)
    if abs(z) > bands.entry:
        return SpreadPosition(-math.copysign(1.0, z), hedge, 0.0)
    return FLAT


def trade_spread(rule: AllocationRule, rules: Rules, views: Views, allocation: Allocation) -> None:
    """Hold the first symbol against the second while the spread is outside its bands."""
    if views.status[0] != FRESH:
        return
    memory = allocation.spread
    held = SpreadPosition(memory[0], memory[1], memory[2])
    position = next_position(held, views.spread[0], views.spread[1], Bands(rule.entry, rule.exit, rule.stop))
    memory[0], memory[1], memory[2] = position
    allocation.signals[0], allocation.signals[1] = leg_weights(position)
    allocation.shares[0] = allocation.shares[1] = min(1.0, rules.highest)


@dataclass(frozen=True)
class SpreadScorer:
    """Scores a hedge by what trading its spread would have lost.

    Attributes
    ----------
    bands : Bands
        Where that trading enters, leaves and gives up.
    cost : float
        What a fill costs, as a fraction of its value.
    """

    bands: Bands
    cost: float

    def __call__(self, spreads: Floats, returns: Floats, delay: int = 0) -> float:
        """Start flat, and pay for every change of weight, the last one too. Returns the net loss per bar.

        Parameters
        ----------
        spreads : numpy.ndarray
            z and the hedge at each close.
        returns : numpy.ndarray
            The two symbols' simple returns over the next bar.
        delay : int
            The bars that pass between a decision and the return that it holds.
        """
        position = FLAT
        weights = [leg_weights(FLAT)] * delay
        for z, hedge in spreads.tolist():
            position = next_position(position, z, hedge, self.bands)
            weights.append(leg_weights(position))
        held = np.array(weights[: len(returns)])
        turnover = np.abs(np.diff(held, axis=0, prepend=0, append=0)).sum()
        return float(self.cost * turnover - np.sum(held * returns)) / len(held)
