"""The signal of a pair: from the standardised spread to a position in it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.utils.arrays import Floats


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
        """Read the bands from options.

        Parameters
        ----------
        options : ForecastOptions
            An unset `entry` or `exit` becomes 0, and an unset `stop` infinite.
        """
        return cls(options.entry or 0.0, options.exit or 0.0, options.stop or math.inf)


class SpreadPosition(NamedTuple):
    """A position in the spread.

    Attributes
    ----------
    side : float
        1 for long, -1 for short and 0 for flat.
    hedge : float
        The value of the second symbol that is held against 1 of the first.
    stopped : bool
        Whether it is flat because it was stopped out.
    """

    side: float = 0.0
    hedge: float = 0.0
    stopped: bool = False

    @property
    def weights(self) -> tuple[float, float]:
        """The two legs, whose sizes add up to 1."""
        first = self.side / (1 + abs(self.hedge))
        return first, -first * self.hedge

    def after(self, z: float, hedge: float, bands: Bands) -> "SpreadPosition":
        """Enter beyond `entry`, leave within `exit`, and after a stop wait until the spread is inside `entry`.

        Parameters
        ----------
        z : float
            The spread, in standard deviations.
        hedge : float
            The latest estimate. The position follows it once it has moved by a tenth.
        """
        if not math.isfinite(z + hedge):
            return self
        if abs(z) > bands.stop or (self.stopped and abs(z) >= bands.entry):
            return SpreadPosition(stopped=True)
        if self.side and -self.side * z > bands.exit:
            return self if abs(hedge - self.hedge) <= 0.1 * abs(self.hedge) else SpreadPosition(self.side, hedge)
        if abs(z) > bands.entry:
            return SpreadPosition(-math.copysign(1.0, z), hedge)
        return SpreadPosition()


def spread_weights(spreads: Floats, bands: Bands) -> list[tuple[float, float]]:
    """Start flat, and return the two legs' weights after each close.

    Parameters
    ----------
    spreads : numpy.ndarray
        A row for each close, with z and the hedge.
    """
    position = SpreadPosition()
    weights = []
    for z, hedge in spreads.tolist():
        position = position.after(z, hedge, bands)
        weights.append(position.weights)
    return weights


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
        held = np.array([*[(0.0, 0.0)] * delay, *spread_weights(spreads, self.bands)][: len(returns)])
        turnover = np.abs(np.diff(held, axis=0, prepend=0, append=0)).sum()
        return float(self.cost * turnover - np.sum(held * returns)) / len(held)
