"""What the bars so far say about a symbol, apart from any model."""

import math
from dataclasses import dataclass

_VOLATILITY_DECAY = 1 - 2 / (60 + 1)
_BARS_WITHOUT_OPEN = 20


@dataclass(slots=True)
class Market:
    """The latest bar, a running variance, and whether the data has opens."""

    bars: int = 0
    time: int = 0
    close: float = 0.0
    squares: float = 0.0
    mass: float = 0.0
    since_open: int = _BARS_WITHOUT_OPEN

    def advance(self, time: int, open_: float, close: float) -> float:
        """Take in a bar, and return its log return, or 0 for the first."""
        change = 0.0
        if self.bars:
            change = math.log(close / self.close)
            self.squares = _VOLATILITY_DECAY * self.squares + change * change
            self.mass = _VOLATILITY_DECAY * self.mass + 1
        # An open that only ever copies the bar's close is no open.
        self.since_open = 0 if open_ > 0 and open_ != close else self.since_open + 1
        self.bars += 1
        self.time, self.close = time, close
        return change

    @property
    def has_opens(self) -> bool:
        return self.since_open < _BARS_WITHOUT_OPEN

    @property
    def variance(self) -> float:
        """The mean squared log return per bar, exponentially weighted with a span of 60 bars."""
        return self.squares / self.mass if self.mass else 0.0
