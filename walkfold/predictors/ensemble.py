"""A weighted mean of several predictors, each of which selects its own candidate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from walkfold.errors import FitError
from walkfold.features import Sample
from walkfold.predictors.base import Candidate, ListedPredictor, Model, Predictor, State
from walkfold.utils.arrays import Floats


@dataclass(frozen=True)
class _Part:
    name: str
    model: Model
    lookback: int
    weight: float


@dataclass(frozen=True)
class _EnsembleModel(Model):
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
        return _joined([part.model.update(substate, value) for part, substate in self._states(state)])

    def state_after(self, sample: Sample, lookback: int) -> State:
        return _joined([part.model.state_after(sample.with_lags(lookback), part.lookback) for part in self.parts])

    def advance(self, state: State, value: float, others: Sequence[float]) -> State:
        return _joined([part.model.advance(substate, value, others) for part, substate in self._states(state)])

    def forecast(self, state: State, day: float) -> float:
        return sum(part.weight * part.model.forecast(substate, day) for part, substate in self._states(state))

    def std(self, state: State) -> float | None:
        """Return the root of the weighted variances of the members that have one."""
        stds = [(part.weight, part.model.std(substate)) for part, substate in self._states(state)]
        known = [(weight, std) for weight, std in stds if std is not None]
        total = sum(weight for weight, _ in known)
        return math.sqrt(sum(weight * std**2 for weight, std in known) / total) if total else None

    def coefficients(self) -> Mapping[str, float]:
        return {f"weight of {part.name}": part.weight for part in self.parts}


def _joined(states: Sequence[State]) -> State:
    return tuple(value for state in states for value in (float(len(state)), *state))


class Chooser(Protocol):
    """What an ensemble needs of a validator's `Selector`."""

    def check(self, predictor: Predictor, rows: int) -> None:
        """Raise if a member cannot be selected and fitted on windows of some size.

        Parameters
        ----------
        predictor : Predictor
            The member.
        rows : int
            How many rows of the first window every candidate can form.
        """

    def select(self, predictor: Predictor, sample: Sample) -> int | None:
        """Return the position of a member's best candidate, or None if none could be scored.

        Parameters
        ----------
        predictor : Predictor
            The member, settled on the sample.
        sample : Sample
            The rows that the ensemble is being fitted to.
        """

    def forward_error(self, predictor: Predictor, sample: Sample, candidate: Candidate) -> float:
        """Return the mean squared error on forward folds, by which a member is weighed.

        Parameters
        ----------
        predictor : Predictor
            The member, settled on the sample.
        sample : Sample
            The rows that the ensemble is being fitted to.
        candidate : Candidate
            The one that was selected.
        """


class Ensemble(ListedPredictor):
    """A weighted mean of predictors.

    Parameters
    ----------
    members : mapping
        By name, each predictor with what chooses its candidate.
    by_error : bool
        Whether members weigh inversely to their error on forward folds, after Bates and Granger, or all the same.
    """

    def __init__(self, members: Mapping[str, tuple[Predictor, Chooser]], by_error: bool) -> None:
        self._members, self._by_error = members, by_error
        lookback = max(predictor.lookback for predictor, _ in members.values())
        self._candidates = (Candidate({}, len(members), lookback),)
        self.sequential = any(predictor.sequential for predictor, _ in members.values())

    def check(self, rows: int) -> None:
        for predictor, chooser in self._members.values():
            chooser.check(predictor, rows)

    def shortlist(self, best: int | None) -> Sequence[int]:
        """There is nothing to choose, and scoring would repeat every member's selection on every fold."""
        return ()

    def fit(self, sample: Sample, candidate: Candidate) -> _EnsembleModel:
        fitted, errors = [], []
        for name, (member, chooser) in self._members.items():
            predictor = member.settle(sample)
            position = chooser.select(predictor, sample)
            if position is None:
                raise FitError(f"no candidate of {name} could be scored")
            choice = predictor.candidates()[position]
            fitted.append((name, predictor.fit(sample.with_lags(choice.lookback), choice), choice.lookback))
            errors.append(chooser.forward_error(predictor, sample, choice) if self._by_error else 1.0)
        weights = 1 / (np.array(errors) + 1e-300)
        weights /= weights.max()
        shares = (weights / weights.sum()).tolist()
        return _EnsembleModel(tuple(_Part(*part, share) for part, share in zip(fitted, shares, strict=True)))
