"""A weighted mean of several predictors, each of which selects its own candidate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from walkfold.errors import FitError
from walkfold.features import RowSet, Sample
from walkfold.predictors.base import Candidate, ListedPredictor, Model, Predictor, State, States
from walkfold.utils.arrays import Floats, objects


@dataclass(frozen=True)
class _FittedMember:
    """A member's model and weight. `columns` are the positions of the ensemble's features that it sees."""

    name: str
    model: Model
    lookback: int
    columns: list[int]
    weight: float

    def select_features(self, exogenous: State) -> State:
        return tuple(exogenous[column] for column in self.columns)


@dataclass(frozen=True)
class _EnsembleModel(Model):
    """The state is each member's state in turn, with its length in front. The features follow the last."""

    members: tuple[_FittedMember, ...]

    def _split(self, state: State) -> list[tuple[_FittedMember, State]]:
        """Pair each member with its own state, followed by those of the features that it sees."""
        pairs = []
        position = 0
        for member in self.members:
            length = int(state[position])
            start = position + 1
            position = start + length
            pairs.append((member, state[start:position]))
        features = state[position:]
        if not features:
            return pairs
        return [(member, substate + member.select_features(features)) for member, substate in pairs]

    def _split_each(self, states: States) -> list[tuple[_FittedMember, States]]:
        """Do as `_split` for many states, and pair each member with all of its own."""
        by_row = [[substate for _, substate in self._split(state)] for state in states.tolist()]
        return [(member, objects([row[i] for row in by_row])) for i, member in enumerate(self.members)]

    def start(self, values: Floats, lookback: int) -> State:
        substates = []
        for member in self.members:
            unneeded_lags = lookback - member.lookback
            substates.append(member.model.start(values[unneeded_lags:], member.lookback))
        return _joined(substates)

    def update(self, state: State, value: float) -> State:
        return _joined([member.model.update(substate, value) for member, substate in self._split(state)])

    def state_after(self, sample: Sample, lookback: int) -> State:
        sample = sample.with_lags(lookback)
        substates = [
            member.model.state_after(_with_columns(sample, member.columns), member.lookback) for member in self.members
        ]
        return _joined(substates)

    def advance(self, state: State, value: float, peer_returns: Sequence[float], exogenous: State = ()) -> State:
        substates = [
            member.model.advance(substate, value, peer_returns, member.select_features(exogenous))
            for member, substate in self._split(state)
        ]
        return _joined(substates)

    def backcast(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        forecasts = [
            member.model.backcast(_with_columns(sample, member.columns), rows, member.lookback)
            for member in self.members
        ]
        weights = np.array([member.weight for member in self.members])
        return np.asarray(weights @ np.array(forecasts))

    def forecast(self, state: State, day: float) -> float:
        return sum(member.weight * member.model.forecast(substate, day) for member, substate in self._split(state))

    def predict(self, states: States, days: Floats) -> Floats:
        pairs = self._split_each(states)
        return np.asarray(sum(member.weight * member.model.predict(substates, days) for member, substates in pairs))

    def std(self, state: State) -> float | None:
        [std] = self.stds(objects([state])).tolist()
        return None if math.isnan(std) else float(std)

    def stds(self, states: States) -> Floats:
        """Return the root of the weighted mean variance of the members that have one, or NaN where none has."""
        variances = np.array([member.model.stds(substates) for member, substates in self._split_each(states)]) ** 2
        member_weights = np.array([[member.weight] for member in self.members])
        weights = np.where(np.isfinite(variances), member_weights, 0.0)
        total_weight = weights.sum(axis=0)
        total_weight = np.where(total_weight > 0, total_weight, np.nan)
        return np.asarray(np.sqrt(np.nansum(weights * variances, axis=0) / total_weight))

    def coefficients(self) -> Mapping[str, float]:
        return {f"weight of {member.name}": member.weight for member in self.members}


def _with_columns(sample: Sample, columns: list[int]) -> Sample:
    if sample.exogenous is None:
        return sample
    return replace(sample, exogenous=sample.exogenous.columns(columns))


def _inverse_error_weights(errors: list[float]) -> list[float]:
    """Return weights that add up to 1. A member without any error takes them all, and nothing overflows."""
    inverses = 1 / (np.array(errors) + 1e-300)
    inverses /= inverses.max()
    weights: list[float] = (inverses / inverses.sum()).tolist()
    return weights


def _joined(states: Sequence[State]) -> State:
    """Put the members' states one after another, each with its length in front."""
    return tuple(value for state in states for value in (float(len(state)), *state))


class Chooser(Protocol):
    """What an ensemble needs of a validator's `Selector`."""

    def check(self, predictor: Predictor, rows: int) -> None:
        """Raise if a member cannot be selected and fitted on windows of some size."""

    def select(self, predictor: Predictor, sample: Sample) -> int | None:
        """Return the position of a member's best candidate, or None if none could be scored."""

    def forward_error(self, predictor: Predictor, sample: Sample, candidate: Candidate) -> float:
        """Return the mean squared error on forward folds, by which a member is weighed."""


class Member(NamedTuple):
    """One of the models in an ensemble.

    Attributes
    ----------
    predictor : Predictor
        Its family of models.
    chooser : Chooser
        Selects its candidate.
    origins : tuple of str
        The entries of the `features` option whose columns it sees.
    """

    predictor: Predictor
    chooser: Chooser
    origins: tuple[str, ...]


class Ensemble(ListedPredictor):
    """A weighted mean of predictors.

    Parameters
    ----------
    by_error : bool
        Whether members weigh inversely to their error on forward folds, after Bates and Granger, or all the same.
    """

    def __init__(self, members: Mapping[str, Member], by_error: bool) -> None:
        self._members = members
        self._by_error = by_error
        lookback = max(member.predictor.lookback for member in members.values())
        self._candidates = (Candidate(terms=len(members), lookback=lookback),)
        self.sequential = any(member.predictor.sequential for member in members.values())
        self.classifies = any(member.predictor.classifies for member in members.values())

    def check(self, rows: int) -> None:
        for predictor, chooser, _ in self._members.values():
            chooser.check(predictor, rows)

    def shortlist(self, best: int | None) -> Sequence[int]:
        """There is nothing to choose, and scoring would repeat every member's selection on every fold."""
        return ()

    def fit(self, sample: Sample, candidate: Candidate) -> _EnsembleModel:
        """Select and fit each member on its own features, and weigh them."""
        column_origins = sample.exogenous.origins if sample.exogenous else ()
        unweighted = []
        errors = []
        for name, member in self._members.items():
            columns = [column for column, origin in enumerate(column_origins) if origin in member.origins]
            member_sample = _with_columns(sample, columns)
            predictor = member.predictor.settle(member_sample)
            position = member.chooser.select(predictor, member_sample)
            if position is None:
                raise FitError(f"no candidate of {name} could be scored")
            choice = predictor.candidates()[position]
            model = predictor.fit(member_sample.with_lags(choice.lookback), choice)
            unweighted.append(_FittedMember(name, model, choice.lookback, columns, weight=1.0))
            if self._by_error:
                errors.append(member.chooser.forward_error(predictor, member_sample, choice))
            else:
                errors.append(1.0)
        weights = _inverse_error_weights(errors)
        members = [replace(fitted, weight=weight) for fitted, weight in zip(unweighted, weights, strict=True)]
        return _EnsembleModel(tuple(members))
