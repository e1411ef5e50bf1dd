"""A weighted mean of several predictors, each of which selects its own candidate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from walkfold.config import ForecastOptions, member_options
from walkfold.errors import FitError
from walkfold.features import Sample
from walkfold.predictors import Candidate, Model, Predictor, State, make_predictor
from walkfold.utils.arrays import Floats
from walkfold.validators.selection import Selector
from walkfold.validators.splitters import Forward, make_splitter


@dataclass(frozen=True)
class _Part:
    name: str
    model: Model
    lookback: int
    weight: float


@dataclass(frozen=True)
class EnsembleModel(Model):
    """The state is each member's state in turn, with its length in front."""

    parts: tuple[_Part, ...]

    def _states(self, state: State) -> list[tuple[_Part, State]]:
        states, at = [], 0
        for part in self.parts:
            end = at + 1 + int(state[at])
            states.append((part, state[at + 1 : end]))
            at = end
        return states

    def start(self, values: Floats, lookback: int) -> State:
        return _joined([part.model.start(values[lookback - part.lookback :], part.lookback) for part in self.parts])

    def update(self, state: State, value: float) -> State:
        return _joined([part.model.update(own, value) for part, own in self._states(state)])

    def state_after(self, sample: Sample, lookback: int) -> State:
        return _joined([part.model.state_after(sample.with_lags(lookback), part.lookback) for part in self.parts])

    def advance(self, state: State, value: float, others: Sequence[float]) -> State:
        return _joined([part.model.advance(own, value, others) for part, own in self._states(state)])

    def forecast(self, state: State, day: float) -> float:
        return sum(part.weight * part.model.forecast(own, day) for part, own in self._states(state))

    def std(self, state: State) -> float | None:
        """Return the root of the weighted variances of the members that have one."""
        known = [(part.weight, std) for part, own in self._states(state) if (std := part.model.std(own)) is not None]
        total = sum(weight for weight, _ in known)
        return math.sqrt(sum(weight * std**2 for weight, std in known) / total) if total else None

    def coefficients(self) -> Mapping[str, float]:
        return {f"weight of {part.name}": part.weight for part in self.parts}


def _joined(states: Sequence[State]) -> State:
    return tuple(value for state in states for value in (float(len(state)), *state))


class Ensemble(Predictor):
    """Members weigh the same or, after Bates and Granger, inversely to their error on forward folds."""

    def __init__(self, options: ForecastOptions) -> None:
        self._by_error, self._forward = options.weighting == "error", Forward(options.folds)
        self._members: dict[str, tuple[Predictor, Selector]] = {}
        shared = options.pick(ForecastOptions) | {"members": None, "weighting": None}
        for name, values in member_options(options.members or (), shared, ForecastOptions).items():
            member = ForecastOptions.parse(values)
            predictor = make_predictor(member)
            self._members[name] = predictor, Selector(member.select, make_splitter(member, predictor.lookback))
        lookback = max(predictor.lookback for predictor, _ in self._members.values())
        self._candidates = (Candidate({}, len(self._members), lookback),)
        self.sequential = any(predictor.sequential for predictor, _ in self._members.values())

    def check(self, rows: int) -> None:
        for predictor, selector in self._members.values():
            selector.check(predictor, rows)

    def candidates(self) -> Sequence[Candidate]:
        return self._candidates

    def shortlist(self, best: int | None) -> Sequence[int]:
        """There is nothing to choose, and scoring would repeat every member's selection on every fold."""
        return ()

    def fit(self, sample: Sample, candidate: Candidate) -> EnsembleModel:
        fitted, errors = [], []
        for name, (member, selector) in self._members.items():
            predictor = member.settle(sample)
            position = selector.choose(selector.score(predictor, sample))
            if position is None:
                raise FitError(f"no candidate of {name} could be scored")
            choice = predictor.candidates()[position]
            fitted.append((name, predictor.fit(sample, choice), choice.lookback))
            if self._by_error:
                errors.append(
                    predictor.cross_validate(sample, [choice], self._forward.folds(len(sample))).values.mean()
                )
        weights = 1 / (np.array(errors) + 1e-300) if errors else np.ones(len(fitted))
        weights = weights / weights.max()
        shares = (weights / weights.sum()).tolist()
        return EnsembleModel(tuple(_Part(*one, share) for one, share in zip(fitted, shares, strict=True)))


def predictor_for(options: ForecastOptions) -> Predictor:
    """Build the predictor that the options name, an ensemble included."""
    return Ensemble(options) if options.model == "ensemble" else make_predictor(options)
