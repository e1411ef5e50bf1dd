"""The two classes behind every forecast: a predictor, and the fitted model that it returns."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from walkfold.errors import ConfigError, Option, describe
from walkfold.features import Dataset, Features, RowSet, Sample, take
from walkfold.features.shuffling import shuffled_terms
from walkfold.predictors.folds import Folds
from walkfold.utils.arrays import Floats, objects
from walkfold.utils.parallel import map_threads

State = tuple[float, ...]
"""What a model remembers between bars. By default, the latest values, newest first."""

States = NDArray[Any]
"""The states of many rows, each followed by its features: a matrix, or else an array of tuples."""


@dataclass(frozen=True)
class Candidate:
    """One setting of a model's hyperparameters, such as its number of lags, that selection may choose.

    Attributes
    ----------
    params : mapping
        What sets it apart, such as ``{"lags": 3}``. Each key becomes a column of the refit log.
    terms : int
        How many coefficients it fits, the intercept included. AIC and BIC charge for them, and any candidate but
        the first is left out where they exceed half the training rows.
    lookback : int
        How many values before a row it needs. By default, that is also the length of its model's state.
    """

    params: Mapping[str, Any] = field(default_factory=dict)
    terms: int = 1
    lookback: int = 0

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.params.items()) or "fixed"


class Model(ABC):
    """A fitted model. It never changes: whatever moves with new bars is in its state.

    Subclasses write `forecast`. One that remembers more than the latest values also overrides `start` and `update`.
    The state must be a tuple of plain floats, so that it can be saved as JSON.

    Attributes
    ----------
    reads_day : bool
        Set it to False where the forecast ignores its `day`, which is then not worked out.
    """

    reads_day = True

    @abstractmethod
    def forecast(self, state: State, day: float) -> float:
        """Forecast the next label: by default the next value of the series, or else what `ahead` and `target` say.

        Parameters
        ----------
        state : tuple of float
            Unless `start` and `update` are overridden, the candidate's `lookback` latest values, so that ``state[0]``
            is lag 1. Any features follow, in the order of the sample's `X`.
        day : float
            When the label is expected to end, in calendar days since 1970. By default that is the next bar.
        """

    def std(self, state: State) -> float | None:
        """Return the standard deviation of the next value about the forecast, in the series' units, or None if unknown.

        Parameters
        ----------
        state : tuple of float
            The one from which `forecast` gives that value.
        """
        return None

    def probability(self, forecast: float) -> float | None:
        """Return the probability that the return is at least zero, or None if the model is no classifier.

        Parameters
        ----------
        forecast : float
            What its `forecast` has just given.
        """
        return None

    def start(self, values: Floats, lookback: int) -> State:
        """Return the state after a stretch of the series. By default, its latest values, newest first.

        Parameters
        ----------
        values : numpy.ndarray
            The series from the first training row's lags onward, oldest first. It may run past the training rows.
        lookback : int
            The candidate's: how many of the values come before the first training row.
        """
        return tuple(values[len(values) - lookback :][::-1].tolist())

    def update(self, state: State, value: float) -> State:
        """Return the state after one more value, with the parameters frozen.

        Parameters
        ----------
        state : tuple of float
            The state before the value, from `start` or an earlier update.
        value : float
            The next value of the series or, when looking past the next bar, its forecast.
        """
        return (value, *state[:-1]) if state else state

    def state_after(self, sample: Sample, lookback: int) -> State:
        """Return the state at the end of the training window. Override it to use more than the series itself.

        Parameters
        ----------
        sample : Sample
            The window that the model was fitted on.
        lookback : int
            The candidate's: how many values before a row it needs.
        """
        return self.start(sample.values[max(sample.rows[0] - lookback, 0) :], lookback)

    def advance(self, state: State, value: float, peer_returns: Sequence[float], exogenous: State = ()) -> State:
        """Return the state after one more value, as `update` does, given other symbols' returns and the features too.

        Parameters
        ----------
        state : tuple of float
            The state before the value.
        value : float
            The next value of the series or, when looking past the next bar, its forecast.
        peer_returns : sequence of float
            The log returns that became known over its bar, in the order of ``sample.peer_returns.names``. It is
            empty when looking past the next bar.
        exogenous : tuple of float
            The features as of the close before.
        """
        return self.update(state, value)

    def coefficients(self) -> Mapping[str, float]:
        """Return the fitted numbers, by name, for the refit log."""
        return {}

    def log_likelihood(self) -> float | None:
        """Return the log-likelihood of the training rows, which AIC and BIC need."""
        return None

    def predict(self, states: States, days: Floats) -> Floats:
        """Return the `forecast` for each of many states. It is called once for all the closes between two refits.

        Override it where one call is faster than many. Each forecast must depend on its own state alone.

        Parameters
        ----------
        states : numpy.ndarray
            Shape (n_rows, n_values) or, for a model that keeps a state of its own, one tuple for each row.
        days : numpy.ndarray
            The `day` of each.
        """
        forecasts = map(self.forecast, map(tuple, states.tolist()), days.tolist())
        return np.array(list(map(float, forecasts)))

    def stds(self, states: States) -> Floats:
        """Return the `std` for each of many states, or NaN where it is unknown.

        Parameters
        ----------
        states : numpy.ndarray
            As for `predict`.
        """
        return np.array([self.std(tuple(state)) for state in states.tolist()], dtype=np.float64)

    @property
    def keeps_state(self) -> bool:
        """Whether it remembers more than its latest values, so that its states must be found one after another."""
        methods = ("start", "update", "state_after", "advance")
        return any(getattr(type(self), name) is not getattr(Model, name) for name in methods)

    def states(self, data: Dataset, rows: RowSet, lookback: int, first: State) -> States:
        """Return what `forecast` is given for each of some rows: the state, and then the features.

        Parameters
        ----------
        data : Dataset
            Only what was known before each row is read.
        rows : range or numpy.ndarray
            Rising positions in ``data.values``.
        lookback : int
            The candidate's: how many values before a row it needs.
        first : tuple of float
            The state for the first of the rows. It matters only where the model `keeps_state`.
        """
        if not self.keeps_state:
            return self._state_features(data, lookback).matrix(data, rows)
        first_row = int(rows[0])
        state = first
        states = [state + data.exogenous_at(first_row)]
        # The state must pass through every row, even those that were not asked for.
        for row in range(first_row, int(rows[-1])):
            peer_returns = data.peer_returns.returns[row].tolist() if data.peer_returns else ()
            state = self.advance(state, float(data.values[row]), peer_returns, data.exogenous_at(row))
            states.append(state + data.exogenous_at(row + 1))
        return objects([states[row - first_row] for row in rows])

    def _extra_columns(self, states: States) -> dict[str, Floats]:
        """Return any columns of the table of forecasts that only this kind of model fills."""
        return {}

    def _state_features(self, data: Dataset, lookback: int) -> Features:
        return Features(lookback, exogenous=data.exogenous_names)

    def fed(self, states: States, values: Floats) -> States:
        """Return each of many states after one more value, such as its own forecast.

        Parameters
        ----------
        states : numpy.ndarray
            As for `predict`, without features.
        values : numpy.ndarray
            One for each state.
        """
        if self.keeps_state:
            pairs = zip(states.tolist(), values.tolist(), strict=True)
            return objects([self.advance(state, value, ()) for state, value in pairs])
        # `advance` only shifts the entries of a state, so it works on whole columns as well as on numbers.
        columns = self.advance(tuple(states.T), cast(float, values), ())
        # There may be no columns, or scalar ones. `values` is stacked in front only to set the number of rows.
        return np.column_stack(np.broadcast_arrays(values, *columns))[:, 1:]

    def backcast(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        """Forecast some rows of a sample, each from the true values before it, as cross-validation needs.

        Parameters
        ----------
        sample : Sample
            Holds the rows' own values too, which their forecasts must not use. The state is built from its first row.
        rows : range or numpy.ndarray
            Rising positions in ``sample.values``.
        lookback : int
            The candidate's: how many values before a row it needs.
        """
        first: State = ()
        if self.keeps_state:
            first = self.start(sample.values[sample.rows[0] - lookback : rows[0]], lookback)
        states = self.states(sample, rows, lookback, first)
        label_end_days = take(sample.days, sample.ends_of(rows))
        return self.predict(states, label_end_days)


def as_matrix(states: States) -> Floats:
    """Return states of equal length in shape (n_rows, n_values)."""
    return np.array(states.tolist(), dtype=np.float64) if states.dtype == object else states


class Scores(NamedTuple):
    """The result of scoring several candidates.

    Attributes
    ----------
    values : numpy.ndarray
        Shape (n_candidates, n_folds), or (n_candidates, 1) for log-likelihoods.
    failures : mapping
        The reason for each failure, by the candidate's position. Its row of `values` holds NaN.
    """

    values: Floats
    failures: Mapping[int, str]


class Predictor(ABC):
    """A family of models, from simple to flexible. Subclasses write `fit`, and usually `candidates`.

    Each refit calls `settle`, scores the candidates that `shortlist` names with `cross_validate` or
    `log_likelihoods`, and fits the winner to the whole window.

    Attributes
    ----------
    sequential : bool
        True if the model must be trained on one unbroken block that ends before the test rows.
    classifies : bool
        True if its models give a `probability`, and so cannot be fed their own forecasts.
    """

    sequential = False
    classifies = False
    # Whether it is least squares on a `LagBasis`, so that its refits can be batched.
    is_linear = False
    # Whether it can learn from the stacked rows of several series, as a pool needs.
    stacks = False
    _jobs = 1

    def candidates(self) -> Sequence[Candidate]:
        """List the candidates, simplest first."""
        return (Candidate(),)

    @abstractmethod
    def fit(self, sample: Sample, candidate: Candidate) -> Model:
        """Fit one candidate to the sample's rows. The result may depend on nothing else.

        Parameters
        ----------
        sample : Sample
            The whole window, or the training rows of one fold. Each row has the candidate's `lookback` lags.
        candidate : Candidate
            One of those that `candidates` lists.

        Returns
        -------
        Model
            A new object, which no later fit may change.
        """

    @property
    def lookback(self) -> int:
        """How many values before a row the most demanding candidate needs."""
        return max(candidate.lookback for candidate in self.candidates())

    def check(self, rows: int) -> None:  # noqa: B027
        """Raise if the predictor cannot work on windows of some size. Called before the first fit, and on a restart.

        Parameters
        ----------
        rows : int
            How many rows of the first window have the lags that every candidate needs.
        """

    def settle(self, sample: Sample) -> "Predictor":
        """Return the predictor to use on one window, once anything not cross-validated is decided.

        Parameters
        ----------
        sample : Sample
            The whole window of a refit, before it is split into folds.

        Returns
        -------
        Predictor
            This one or a new one. This one must stay as it is, since every refit starts from it.
        """
        return self

    def shortlist(self, best: int | None) -> Sequence[int]:
        """List the positions of the candidates to try next. It is asked again until it names none that is untried.

        Parameters
        ----------
        best : int or None
            The position of the best candidate so far, or None while none has a score.
        """
        return range(len(self.candidates()))

    def cross_validate(self, sample: Sample, candidates: Sequence[Candidate], folds: Folds) -> Scores:
        """Return each candidate's `loss` on each fold's test rows.

        Parameters
        ----------
        sample : Sample
            The rows of the window that every candidate can form.
        candidates : sequence of Candidate
            Those to score, in the order of the result's rows.
        folds : Folds
            Training and test positions among the sample's rows.
        """

        def errors(candidate: Candidate) -> list[float]:
            return [self.fold_error(sample, candidate, train, test) for train, test in folds]

        return score_each(candidates, len(folds), errors, self._jobs)

    def fold_error(self, sample: Sample, candidate: Candidate, train: RowSet, test: RowSet) -> float:
        """Fit on one fold's training rows, and return the `loss` on its test rows.

        Parameters
        ----------
        sample : Sample
            The rows of the window that every candidate can form.
        candidate : Candidate
            The one to fit.
        train, test : range or numpy.ndarray
            Rising positions among the sample's rows: 0 is its first row.
        """
        model = self.fit(sample.subset(train).with_lags(candidate.lookback), candidate)
        if self.sequential and train[0]:
            # The model's state is built from its first training row on, as it is in a backtest.
            sample = sample.subset(range(train[0], len(sample)))
            test = np.asarray(test) - train[0]
        return self.loss(model, sample, sample.pick(test), candidate.lookback)

    def loss(self, model: Model, sample: Sample, rows: RowSet, lookback: int) -> float:
        """Return what selection minimises: the mean squared error, unless the model is a classifier.

        Parameters
        ----------
        model : Model
            One that this predictor has fitted.
        sample, rows, lookback
            As for the model's `backcast`.
        """
        errors = model.backcast(sample, rows, lookback) - take(sample.labels.y, rows)
        return float(np.average(errors**2, weights=sample.weights_of(rows)))

    def importances(self, sample: Sample, candidate: Candidate, train: RowSet, test: RowSet) -> dict[str, float]:
        """Return each term's permutation importance: the share by which shuffling it raises the test loss.

        The terms are the features, the series' own lags together, and each other symbol's lags together.

        Parameters
        ----------
        sample : Sample
            It has exogenous features. A shuffled term's values are drawn from all of its rows.
        candidate : Candidate
            The one to fit.
        train, test : range or numpy.ndarray
            Positions among the sample's rows, the test after the training.
        """
        model = self.fit(sample.subset(train).with_lags(candidate.lookback), candidate)
        test_rows = sample.pick(test)
        loss = self.loss(model, sample, test_rows, candidate.lookback)
        importances = {}
        for name, shuffled in shuffled_terms(sample, test_rows):
            shuffled_loss = self.loss(model, shuffled, test_rows, candidate.lookback)
            importances[name] = shuffled_loss / loss - 1 if loss else 0.0
        return importances

    def log_likelihoods(self, sample: Sample, candidates: Sequence[Candidate]) -> Scores:
        """Return each candidate's log-likelihood on all of the sample's rows.

        Parameters
        ----------
        sample : Sample
            The rows of the window that every candidate can form, so that their likelihoods compare.
        candidates : sequence of Candidate
            Those to fit, in the order of the result's rows.
        """

        def likelihood(candidate: Candidate) -> list[float]:
            model = self.fit(sample.with_lags(candidate.lookback), candidate)
            return [self._log_likelihood_of(model)]

        return score_each(candidates, 1, likelihood, self._jobs)

    def _log_likelihood_of(self, model: Model) -> float:
        value = model.log_likelihood()
        if value is None:
            raise ConfigError(f"This model has no likelihood, which AIC and BIC need. Use {Option('select', 'cv')}.")
        return value


class ListedPredictor(Predictor):
    """A predictor that lists its candidates when it is built."""

    _candidates: Sequence[Candidate]

    def candidates(self) -> Sequence[Candidate]:
        return self._candidates


class FeatureModel(Model):
    """A model whose state is the latest values of the series, followed by its outside features.

    Attributes
    ----------
    features : Features
        The columns that it was fitted on.
    """

    features: Features
    reads_day = False

    @property
    def keeps_state(self) -> bool:
        return False

    def _state_features(self, data: Dataset, lookback: int) -> Features:
        return self.features._replace(lags=lookback)

    def state_after(self, sample: Sample, lookback: int) -> State:
        return super().state_after(sample, lookback) + self.features.latest_cross_lags(sample)

    def advance(self, state: State, value: float, peer_returns: Sequence[float], exogenous: State = ()) -> State:
        return self.features.advance(state, value, peer_returns)


class FeaturePredictor(ListedPredictor):
    """A regression on features.

    Parameters
    ----------
    cross_lags : sequence of int
        Each candidate is tried with each of these numbers of lags of the other symbols.
    """

    stacks = True

    def __init__(self, candidates: Sequence[Candidate], cross_lags: Sequence[int]) -> None:
        self._plain_candidates = tuple(candidates)
        self._cross_lags = cross_lags
        self._outside = Features()
        self._candidates = self._with_outside_terms()
        self._settled: dict[Features, Predictor] = {}

    def _with_outside_terms(self) -> tuple[Candidate, ...]:
        """List each plain candidate with each number of cross lags, and count the terms from outside the series."""
        n_exogenous = len(self._outside.exogenous)
        plain = [replace(base, terms=base.terms + n_exogenous) for base in self._plain_candidates]
        if not self._cross_lags:
            return tuple(plain)
        n_peers = len(self._outside.peers)
        return tuple(
            Candidate(
                params={**base.params, "cross_lags": lags},
                terms=base.terms + lags * n_peers,
                lookback=max(base.lookback, lags),
            )
            for lags in self._cross_lags
            for base in plain
        )

    def settle(self, sample: Sample) -> Predictor:
        """Fix which peers and exogenous features the window offers. Windows that offer the same share a predictor."""
        if not self._cross_lags and sample.exogenous is None:
            return self
        outside = Features.of_moving_peers(sample) if self._cross_lags else Features()
        outside = outside._replace(exogenous=sample.exogenous_names)
        if outside not in self._settled:
            settled = copy.copy(self)
            settled._outside = outside
            settled._candidates = settled._with_outside_terms()
            self._settled[outside] = settled
        return self._settled[outside]

    def features_of(self, candidate: Candidate) -> Features:
        """Return the columns that a candidate learns from."""
        return self._outside._replace(lags=candidate.params["lags"], cross_lags=candidate.params.get("cross_lags", 0))


def score_each(
    candidates: Sequence[Candidate], width: int, score: Callable[[Candidate], Sequence[float]], jobs: int = 1
) -> Scores:
    """Score each candidate on its own, so that one failure does not stop the others.

    `score` returns a candidate's row of the result, of `width` numbers. A `ConfigError` or `MemoryError` from it is
    raised, and any other error is recorded as that candidate's failure.
    """
    values = np.full((len(candidates), width), np.nan)

    def attempt(position: int) -> str | None:
        """Fill in one row, and return the reason if that fails."""
        try:
            values[position] = score(candidates[position])
        except (ConfigError, MemoryError):
            raise
        except Exception as error:
            return describe(error)
        if np.isnan(values[position]).any():
            return "its forecasts are not numbers"
        return None

    # The most flexible candidates take longest, so threads finish together if those go first.
    slowest_first = range(len(candidates))[::-1]
    reasons = map_threads(attempt, slowest_first, jobs)[::-1]
    return Scores(values, {position: reason for position, reason in enumerate(reasons) if reason})


def gaussian_log_likelihood(squared_error: float, rows: int) -> float:
    """Return the normal log-likelihood of residuals with this sum of squares, at the maximum-likelihood variance."""
    if squared_error <= 0:
        return float("inf")
    return float(-rows / 2 * (np.log(2 * np.pi * squared_error / rows) + 1))
