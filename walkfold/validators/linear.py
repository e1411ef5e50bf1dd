"""Select and fit a linear model on many windows at once. A window that is at all irregular is left to `Refitter`."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from walkfold.features import Features, Labels
from walkfold.predictors import Candidate, Folds
from walkfold.predictors.windows import BLOCK, block_products, fit_windows, score_windows
from walkfold.utils.arrays import Floats, Ints, objects
from walkfold.utils.parallel import map_threads
from walkfold.validators.log import RefitLog
from walkfold.validators.selection import Selector, choose, information_criterion, mean_over_folds

# Past this many terms LAPACK is faster than the kernels, and the stored blocks would be large.
MOST_TERMS = 80
# A shorter window is multiplied out afresh.
_LONG_WINDOW = 8 * BLOCK
_WINDOWS_PER_TASK = 1000
# The rows of a `Design`. The peers' returns follow the exogenous features.
_ONES, _VALUES, _LABELS, _FIRST_FEATURE = range(4)


class Term(NamedTuple):
    """A column of a regression.

    Attributes
    ----------
    name : str
        That of its coefficient.
    source, lag : int
        The row of the `Design` that it reads, and how many values back. A lag of 1 is the latest.
    """

    name: str
    source: int
    lag: int


class Design:
    """All that a series' regressions are made of, as one array with a row for each source and a column for each value.

    A label stands at the value with which it ends. Each row is padded in front, so that `reach` lags never run off it.
    """

    def __init__(
        self, values: Floats, labels: Labels, exogenous: Floats, peer_returns: Floats, reach: int, jobs: int
    ) -> None:
        self._jobs = jobs
        self._count = len(values)
        self._first_peer = _FIRST_FEATURE + exogenous.shape[1]
        padding = reach + 2
        sources = np.zeros((self._first_peer + peer_returns.shape[1], padding + len(values)))
        sources[_ONES] = 1.0
        sources[_VALUES, padding:] = values
        sources[_LABELS, padding + labels.horizon - 1 :] = labels.y
        # A row's features are known at the close before its value, so they stand where its lag 1 does.
        sources[_FIRST_FEATURE : self._first_peer, padding - 1 :] = exogenous.T
        sources[self._first_peer :, padding:] = peer_returns.T
        self._padding = padding
        self._sources = sources
        # The `block_products` of each set of terms, by its offsets.
        self._blocks: dict[bytes, Floats] = {}

    def terms(self, features: Features) -> list[Term]:
        """List a model's terms, so that one with fewer lags has the first of them."""
        lags = range(1, features.cross_lags + 1)
        places = [(self._first_peer + column, lag) for lag in lags for column in features.peer_columns]
        places += [(_FIRST_FEATURE + column, 1) for column in range(len(features.exogenous))]
        outside = [Term(name, *place) for name, place in zip(features.outside_names, places, strict=True)]
        series_lags = [Term(name, _VALUES, lag) for lag, name in enumerate(features.names[: features.lags], 1)]
        return [Term("intercept", _ONES, 1), *outside, *series_lags]

    def at_closes(self, term: Term, first: int, next_values: Floats | None = None) -> Floats | float:
        """Return a term's value at each close from `first` on.

        With `next_values`, it is the value one bar later: those forecasts stand in for the series' next value, and the
        peers' returns count as zero.
        """
        lag = term.lag
        if next_values is not None:
            lag -= 1
            if lag == 0 and term.source == _VALUES:
                return next_values
            if lag == 0:
                return 1.0 if term.source == _ONES else 0.0
        start = self._padding + first - lag
        stop = self._padding + self._count + 1 - lag
        return self._sources[term.source, start:stop]

    def _kernel_inputs(self, terms: Sequence[Term], overlap: int, rows: int) -> tuple[Floats, Ints, Floats]:
        """Return a kernel's `data`, `offsets` and `blocks`, for windows of up to so many rows."""
        data = self._sources.ravel()
        width = self._sources.shape[1]
        term_offsets = [term.source * width - term.lag - overlap for term in terms]
        offsets = np.array([*term_offsets, _LABELS * width]) + self._padding
        if rows < _LONG_WINDOW:
            return data, offsets, np.zeros((0, 0, 0))
        key = offsets.tobytes()
        if key not in self._blocks:
            self._blocks[key] = np.zeros((self._count // BLOCK, len(offsets), len(offsets)))
            block_products(data, offsets, self._blocks[key])
        return data, offsets, self._blocks[key]

    def _in_threads(self, count: int, work: Callable[[slice], None]) -> None:
        parts = [slice(first, first + _WINDOWS_PER_TASK) for first in range(0, count, _WINDOWS_PER_TASK)]
        map_threads(work, parts, self._jobs)

    def fit(self, terms: Sequence[Term], overlap: int, starts: Ints, stops: Ints) -> Floats:
        """Return each window's coefficients and then its squared error, or NaN where the fit is not sound.

        Parameters
        ----------
        overlap : int
            How many more values before the end of a label its terms are read.
        starts, stops : numpy.ndarray
            Each window's first row, and the one after its last.
        """
        inputs = self._kernel_inputs(terms, overlap, int((stops - starts).max()))
        fits = np.full((len(starts), len(terms) + 1), np.nan)
        self._in_threads(len(starts), lambda part: fit_windows(*inputs, starts[part], stops[part], fits[part]))
        return fits

    def cross_validate(self, terms: Sequence[Term], overlap: int, starts: Ints, folds: Folds, sizes: Ints) -> Floats:
        """Return the mean squared errors, with shape (n_windows, n_folds, n_models) and NaN where one is not sound.

        Parameters
        ----------
        folds : Folds
            Those of every window. They are not scattered.
        sizes : numpy.ndarray
            How many of the first terms each model has, rising.
        """
        inputs = self._kernel_inputs(terms, overlap, folds.rows)
        errors = np.full((len(starts), len(folds), len(sizes)), np.nan)
        edges, membership = folds.stretches or ([], np.zeros(0))

        def score(part: slice) -> None:
            score_windows(*inputs, starts[part], np.array(edges), membership, sizes, errors[part])

        self._in_threads(len(starts), score)
        return errors


class Selection(NamedTuple):
    """The selection curves of many windows.

    Attributes
    ----------
    scores, errors : numpy.ndarray
        As in a `Curve`, with shape (n_windows, n_candidates).
    choices : numpy.ndarray
        The position of each window's winner, or -1 if the window is irregular.
    """

    scores: Floats
    errors: Floats
    choices: Ints

    def take(self, windows: Ints) -> "Selection":
        return Selection(self.scores[windows], self.errors[windows], self.choices[windows])


def select(
    design: Design, selector: Selector, models: Sequence[list[Term]], overlap: int, starts: Ints, stops: Ints
) -> Selection:
    """Score the candidates of each window, and choose.

    Parameters
    ----------
    overlap : int
        By how many values the labels of neighbouring rows overlap.
    """
    if len(models) == 1 and selector.rule.startswith("cv"):
        unscored = np.full((len(starts), 1), np.nan)
        return Selection(unscored, unscored, choices=np.where(stops - starts >= 2 * len(models[0]), 0, -1))
    if selector.rule.startswith("cv"):
        scores, errors = _cross_validated(design, selector, models, overlap, starts, stops)
    else:
        scores = _information_criteria(design, selector.rule, models, overlap, starts, stops)
        errors = np.full_like(scores, np.nan)
    is_regular = np.isfinite(scores).all(axis=1)
    choices = np.where(is_regular, choose(selector.rule, scores, errors), -1)
    return Selection(scores, errors, choices)


def _information_criteria(
    design: Design, rule: str, models: Sequence[list[Term]], overlap: int, starts: Ints, stops: Ints
) -> Floats:
    """Return each window's AIC or BIC for each model, or NaN where it has under two rows for each of the most terms."""
    scores = np.full((len(starts), len(models)), np.nan)
    long_enough = np.flatnonzero(stops - starts >= 2 * max(map(len, models)))
    if not len(long_enough):
        return scores
    rows = (stops - starts)[long_enough]
    for column, terms in enumerate(models):
        squares = design.fit(terms, overlap, starts[long_enough], stops[long_enough])[:, -1]
        log_likelihoods = -rows / 2 * (np.log(2 * math.pi * squares / rows) + 1)
        scores[long_enough, column] = information_criterion(rule, log_likelihoods, len(terms), rows)
    return scores


def _cross_validated(
    design: Design, selector: Selector, models: Sequence[list[Term]], overlap: int, starts: Ints, stops: Ints
) -> tuple[Floats, Floats]:
    """Return the mean error over the folds and its standard error, both with shape (n_windows, n_models).

    Windows of one size share their folds, and models that differ only in the series' own lags share a factorisation.
    A window stays NaN if its folds are empty, scattered, or too short for the largest model.
    """
    scores = np.full((len(starts), len(models)), np.nan)
    errors = np.full_like(scores, np.nan)
    fewest_rows = 2 * max(map(len, models))
    families = _nested_families(models)
    window_sizes = stops - starts
    by_size = np.argsort(window_sizes, kind="stable")
    size_changes = np.flatnonzero(np.diff(window_sizes[by_size])) + 1
    for windows in np.split(by_size, size_changes):
        rows = int(window_sizes[windows[0]])
        if rows < fewest_rows:
            continue
        folds = selector.folds(rows, overlap)
        if folds.has_empty_part or folds.smallest_training < fewest_rows or not folds.is_in_stretches:
            continue
        for family in families:
            sizes = np.array([len(models[position]) for position in family])
            largest = models[family[-1]]
            losses = design.cross_validate(largest, overlap, starts[windows], folds, sizes)
            cells = np.ix_(windows, family)
            scores[cells], errors[cells] = mean_over_folds(losses)
    return scores, errors


def _nested_families(models: Sequence[list[Term]]) -> list[Ints]:
    """Group the positions of the models that differ only in the series' own lags."""
    families: dict[tuple[Term, ...], list[int]] = {}
    for position, terms in enumerate(models):
        other_terms = tuple(term for term in terms if term.source != _VALUES)
        families.setdefault(other_terms, []).append(position)
    return [np.array(positions) for positions in families.values()]


def log_of(
    windows: dict[str, Ints], candidates: Sequence[Candidate], selection: Selection, names: list[str], betas: Floats
) -> RefitLog:
    """Return the record of refits that all chose the same candidate.

    Parameters
    ----------
    windows : dict
        Their ``first``, ``last`` and ``reason``.
    betas : numpy.ndarray
        The coefficients, with shape (n_refits, len(names)).
    """
    last = windows["last"]
    count = len(selection.choices)
    choice = int(selection.choices[0])
    blank = objects([""]).repeat(count)
    statuses = ["scored"] * len(candidates)
    statuses[choice] = "chosen"
    outcome = {"choice": objects([candidates[choice]]).repeat(count), "score": selection.scores[:, choice]}
    return RefitLog(
        refits={**windows, **outcome, "error": blank, "note": blank},
        curves={
            "last": last.repeat(len(candidates)),
            "candidate": np.tile(objects(list(map(str, candidates))), count),
            "score": selection.scores.ravel(),
            "std_error": selection.errors.ravel(),
            "status": np.tile(objects(statuses), count),
        },
        coefficients={"last": last.repeat(len(names)), "term": np.tile(objects(names), count), "value": betas.ravel()},
    )
