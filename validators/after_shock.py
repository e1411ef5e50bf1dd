"""A refit schedule of your own: `walkfold run --refit validators/after_shock.py:AfterShock`."""

from dataclasses import dataclass

import walkfold


@dataclass(frozen=True)
class AfterShock(walkfold.Schedule):
    """Refit every `bars` bars, and at once when a forecast misses by `sigmas` standard deviations."""

    bars: int = 63
    sigmas: float = 4.0

    def due(self, status):
        if abs(status.errors[-1]) > self.sigmas * status.values.std():
            return "shock"
        return "scheduled" if status.bars_since_refit >= self.bars else None
