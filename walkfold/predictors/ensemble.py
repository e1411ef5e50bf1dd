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
class _Part:
    name: str
    model: Model
    lookback: int
    columns: list[int]
    weight: float

    def share_of(self, exogenous: State) -> State:
        return tuple(exogenous[column] for column in self.columns)


@dataclass(frozen=True)
class _EnsembleModel(Model):
    """The state is each member's state in turn, with its length in front. The features follow the last."""

    parts: tuple[_Part, ...]

    def _states(self, state: State) -> list[tuple[_Part, State]]:
        """Give each member its own state, followed by its own share of any features."""
        states, at = [], 0
        for part in self.parts:
            end = at + 1 + int(state[at])
            states.append((part, state[at + 1 : end]))
            at = end
        return [(part, substate + part.share_of(state[at:])) for part, substate in states] if state[at:] else states

    def start(self, values: Floats, lookback: int) -> State:
        return _joined([part.model.start(values[lookback - part.lookback :], part.lookback) for part in self.parts])

    def update(self, state: State, value: float) -> State:
        return _joined([part.model.update(substate, value) for part, substate in self._states(state)])

    def state_after(self, sample: Sample, lookback: int) -> State:
        sample = sample.with_lags(lookback)
        return _joined(
            [part.model.state_after(_with_columns(sample, part.columns), part.lookback) for part in self.parts]
        )

    def advance(self, state: State, value: float, peer_returns: Sequence[float], exogenous: State = ()) -> State:
        states = self._states(state)
        return _joined(
            [part.model.advance(substate, value, peer_returns, part.share_of(exogenous)) for part, substate in states]
        )

    def backcast(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        forecasts = [
            part.model.backcast(_with_columns(sample, part.columns), rows, part.lookback) for part in self.parts
        ]
        return np.asarray(np.array([part.weight for part in self.parts]) @ np.array(forecasts))

    def forecast(self, state: State, day: float) -> float:
        return sum(part.weight * part.model.forecast(substate, day) for part, substate in self._states(state))

    def predict(self, states: States, days: Floats) -> Floats:
        return np.asarray(sum(part.weight * part.model.predict(own, days) for part, own in self._by_part(states)))

    def std(self, state: State) -> float | None:
        [std] = self.stds(objects([state])).tolist()
        return None if math.isnan(std) else float(std)

    def stds(self, states: States) -> Floats:
        """Return the root of the weighted variances of the members that have one."""
        variances = np.array([part.model.stds(own) for part, own in self._by_part(states)]) ** 2
        weights = np.array([[part.weight] for part in self.parts]) * np.isfinite(variances)
        total = weights.sum(axis=0)
        return np.asarray(np.sqrt(np.nansum(weights * variances, axis=0) / np.where(total > 0, total, np.nan)))

    def _by_part(self, states: States) -> list[tuple[_Part, States]]:
        split = [self._states(state) for state in states.tolist()]
        return [(part, objects([row[i][1] for row in split])) for i, part in enumerate(self.parts)]

    def coefficients(self) -> Mapping[str, float]:
        return {f"weight of {part.name}": part.weight for part in self.parts}


def _with_columns(sample: Sample, columns: list[int]) -> Sample:
    return sample if sample.exogenous is None else replace(sample, exogenous=sample.exogenous.columns(columns))


def _joined(states: Sequence[State]) -> State:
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
        self._members, self._by_error = members, by_error
        lookback = max(member.predictor.lookback for member in members.values())
        self._candidates = (Candidate({}, len(members), lookback),)
        self.sequential = any(member.predictor.sequential for member in members.values())
        self.classifies = any(member.predictor.classifies for member in members.values())

    def check(self, rows: int) -> None:
        for predictor, chooser, _ in self._members.values():
            chooser.check(predictor, rows)

    def shortlist(self, best: int | None) -> Sequence[int]:
        """There is nothing to choose, and scoring would repeat every member's selection on every fold."""
        return ()

    def fit(self, sample: Sample, candidate: Candidate) -> _EnsembleModel:
        all_origins = sample.exogenous.origins if sample.exogenous else ()
        fitted = []
        errors = []
        for name, (member, chooser, origins) in self._members.items():
            columns = [i for i, origin in enumerate(all_origins) if origin in origins]
            seen = _with_columns(sample, columns)
            predictor = member.settle(seen)
            position = chooser.select(predictor, seen)
            if position is None:
                raise FitError(f"no candidate of {name} could be scored")
            choice = predictor.candidates()[position]
            fitted.append((name, predictor.fit(seen.with_lags(choice.lookback), choice), choice.lookback, columns))
            errors.append(chooser.forward_error(predictor, seen, choice) if self._by_error else 1.0)
        weights = 1 / (np.array(errors) + 1e-300)
        weights /= weights.max()
        shares = (weights / weights.sum()).tolist()
        return _EnsembleModel(tuple(_Part(*part, share) for part, share in zip(fitted, shares, strict=True)))
