"""The walk of a pair: one model of the spread, on the closes that both legs have."""

import math
from collections.abc import Sequence

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.features import NewBars, Scorer
from walkfold.validators.forecasts import COLUMNS
from walkfold.validators.walk import Member, SymbolWalk


class PairWalk(SymbolWalk):
    """The first leg's forecast is the expected change in the spread. The second is taken for a random walk."""

    def __init__(self, options: ForecastOptions, legs: Sequence[Member], scorer: Scorer | None) -> None:
        super().__init__(options, legs[0], scorer)
        self._hedging = legs[1]

    def advance(self) -> None:
        super().advance()
        modelled = self.member.forecasts
        hedging = self._hedging.forecasts
        hedging.first_bar = modelled.first_bar
        hedging.first_decision = modelled.first_decision
        new_bars = range(hedging.first_bar + len(hedging.table), len(self.history))
        if not new_bars:
            return
        # A spread has no drift to beat.
        modelled.rows(new_bars)[:, COLUMNS.index("window_mean")] = 0.0
        hedging.table.extend(modelled.rows(new_bars).copy())
        closes = self._hedging.history.closes[new_bars.start :]
        random_walk = {"change": 0.0, "traded": 0.0, "std": math.nan, "level": closes}
        for name, values in random_walk.items():
            hedging.rows(new_bars)[:, COLUMNS.index(name)] = values


def shared_by_both(legs: Sequence[NewBars]) -> list[NewBars]:
    """Keep the closes at which both legs have a bar."""
    first, second = legs
    shared, in_first, in_second = np.intersect1d(first.rows, second.rows, assume_unique=True, return_indices=True)
    return [
        first.take(in_first)._replace(rows=np.arange(len(shared))),
        second.take(in_second)._replace(rows=np.arange(len(shared))),
    ]
