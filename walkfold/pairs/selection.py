"""Choose a hedge by what trading its spread would have earned on forward folds."""

from collections.abc import Sequence

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError
from walkfold.pairs.hedges import Hedge, RandomWalk, Rolling, Static, levels_of
from walkfold.pairs.stance import Levels, Spread, Stance
from walkfold.predictors import Candidate, Predictor, RowSet, Sample

_LENGTHS = (250, 120, 60)


class Hedges(Predictor):
    """The static, rolling and random-walk hedges. A fold's score is the net loss per bar, so lower is better."""

    sequential = True

    def __init__(self, options: ForecastOptions) -> None:
        kinds = {
            "static": [Candidate({"hedge": "static"}, 2)],
            "rolling": [Candidate({"hedge": "rolling", "length": length}, 2) for length in _LENGTHS],
            "random-walk": [Candidate({"hedge": "random-walk"}, 4)],
        }
        self._candidates = [one for kind, ones in kinds.items() if kind in (options.hedge or ()) for one in ones]
        self._levels, self._on_price = Levels.of(options), options.on == "price"

    def candidates(self) -> Sequence[Candidate]:
        return self._candidates

    def fit(self, sample: Sample, candidate: Candidate) -> Hedge:
        if sample.others is None:
            raise ConfigError("--model pairs needs two symbols. Use it in run, audit, sweep, paper or PairsStrategy.")
        unit = float(sample.target[0]) if self._on_price else None
        y, x = levels_of(sample, unit)
        if candidate.params["hedge"] == "rolling":
            return Rolling(unit, length=candidate.params["length"]).fitted(y, x)
        return (Static if candidate.params["hedge"] == "static" else RandomWalk).fit(y, x, unit)

    def fold_error(self, sample: Sample, candidate: Candidate, train: RowSet, test: RowSet) -> float:
        """Start flat, trade the test rows close to close, and pay for every change of weight, the last one too."""
        hedge = self.fit(sample.subset(train), candidate)
        y, x = levels_of(sample.subset(range(int(train[0]), int(test[-1]) + 1)), hedge.unit)
        deciding = slice(int(test[0] - train[0]) - 1, None)
        z, ratio = (one[deciding][:-1].tolist() for one in hedge.spreads(y, x, hedge.track(y, x)[0]))
        stance = Stance()
        weights = np.array(
            [(stance := stance.after(Spread(*one), self._levels)).weights for one in zip(z, ratio, strict=True)]
        )
        held = np.r_[np.zeros((sample.frictions.delay, 2)), weights][: len(weights)]
        growth = np.column_stack([y, x])[deciding]
        returns = np.expm1(np.diff(growth if hedge.unit is None else np.log1p(growth), axis=0))
        traded = np.abs(np.diff(held, axis=0, prepend=0, append=0)).sum()
        return float(sample.frictions.cost * traded - np.sum(held * returns)) / len(held)
