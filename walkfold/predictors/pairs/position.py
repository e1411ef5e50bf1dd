"""From the standardised spread to a position in it."""

import math
from typing import NamedTuple

from walkfold.config import ForecastOptions


class Spread(NamedTuple):
    """The spread in standard deviations, and the value of the second symbol that hedges 1 of the first."""

    z: float
    hedge: float


class Bands(NamedTuple):
    entry: float
    exit: float
    stop: float

    @classmethod
    def of(cls, options: ForecastOptions) -> "Bands":
        return cls(options.entry or 0.0, options.exit or 0.0, options.stop or math.inf)


class SpreadPosition(NamedTuple):
    """Long (`side` 1) or short (-1) of the spread at some `hedge`, or flat, perhaps because it was `stopped` out."""

    side: float = 0.0
    hedge: float = 0.0
    stopped: bool = False

    @property
    def weights(self) -> tuple[float, float]:
        """The two legs, whose sizes add up to 1."""
        first = self.side / (1 + abs(self.hedge))
        return first, -first * self.hedge

    def after(self, spread: Spread, levels: Bands) -> "SpreadPosition":
        """Enter beyond `entry`, leave within `exit`, and after a stop wait until the spread is inside `entry`."""
        z, hedge = spread
        if not math.isfinite(z + hedge):
            return self
        if abs(z) > levels.stop or (self.stopped and abs(z) >= levels.entry):
            return SpreadPosition(stopped=True)
        if self.side and -self.side * z > levels.exit:
            return self if abs(hedge - self.hedge) <= 0.1 * abs(self.hedge) else SpreadPosition(self.side, hedge)
        return SpreadPosition(-math.copysign(1.0, z), hedge) if abs(z) > levels.entry else SpreadPosition()
