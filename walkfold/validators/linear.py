"""Select and fit a linear model on many windows at once. A window that is at all irregular is left to `Refitter`."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from walkfold.features import Features, Labels
from walkfold.predictors import Candidate, Folds
from walkfold.predictors.windows import BLOCK, block_products, fit_windows, score_windows
from walkfold.utils.arrays import Floats, Ints, grouped, objects
from walkfold.utils.parallel import map_threads
from walkfold.validators.log import RefitLog
from walkfold.validators.selection import Selector, choose, information_criterion, mean_over_folds

# Past this many terms LAPACK is faster than the kernels, and the stored blocks would be large.
MOST_TERMS = 80
# A shorter window is multiplied out afresh.
_LONG = 8 * BLOCK
_WINDOWS_A_TASK = 1000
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
        self._padding = padding = reach + 2
        self._first_peer = _FIRST_FEATURE + exogenous.shape[1]
        self._sources = sources = np.zeros((self._first_peer + peer_returns.shape[1], padding + len(values)))
        sources[_ONES] = 1.0
        sources[_VALUES, padding:] = values
        sources[_LABELS, padding + labels.horizon - 1 :] = labels.y
        sources[_FIRST_FEATURE : self._first_peer, padding - 1 :] = exogenous.T
        sources[self._first_peer :, padding:] = peer_returns.T
        self._blocks: dict[bytes, Floats] = {}

    def terms(self, features: Features) -> list[Term]:
        """List a model's terms, so that one with fewer lags has the first of them."""
        lags = range(1, features.cross_lags + 1)
        places = [(self._first_peer + column, lag) for lag in lags for column in features.peer_columns]
        places += [(_FIRST_FEATURE + column, 1) for column in range(len(features.exogenous))]
        outside = [Term(name, *place) for name, place in zip(features.outside_names, places, strict=True)]
        own = [Term(name, _VALUES, lag) for lag, name in enumerate(features.names[: features.lags], 1)]
        return [Term("intercept", _ONES, 1), *outside, *own]

    def at_closes(self, term: Term, first: int, following: Floats | None = None) -> Floats | float:
        """Return a term's value at each close from one on.

        Parameters
        ----------
        following : numpy.ndarray, optional
            Forecasts that stand in for the next value, to look a bar further. Other symbols then stand still.
        """
        lag = term.lag - (following is not None)
        if lag == 0 and following is not None:
            return following if term.source == _VALUES else float(term.source == _ONES)
        return self._sources[term.source, self._padding + first - lag : self._padding + self._count + 1 - lag]

    def _layout(self, terms: Sequence[Term], overlap: int, rows: int) -> tuple[Floats, Ints, Floats]:
        """Return the first three arguments of a kernel, for windows of up to so many rows."""
        data, width = self._sources.ravel(), self._sources.shape[1]
        places = [term.source * width - term.lag - overlap for term in terms] + [_LABELS * width]
        offsets = np.array(places) + self._padding
        if rows < _LONG:
            return data, offsets, np.zeros((0, 0, 0))
        if offsets.tobytes() not in self._blocks:
            self._blocks[offsets.tobytes()] = blocks = np.zeros((self._count // BLOCK, len(offsets), len(offsets)))
            block_products(data, offsets, blocks)
        return data, offsets, self._blocks[offsets.tobytes()]

    def _in_parts(self, count: int, work: Callable[[slice], None]) -> None:
        parts = [slice(first, first + _WINDOWS_A_TASK) for first in range(0, count, _WINDOWS_A_TASK)]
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
        layout, fits = (
            self._layout(terms, overlap, int((stops - starts).max())),
            np.full((len(starts), len(terms) + 1), np.nan),
        )
        self._in_parts(len(starts), lambda part: fit_windows(*layout, starts[part], stops[part], fits[part]))
        return fits

    def cross_validate(self, terms: Sequence[Term], overlap: int, starts: Ints, folds: Folds, sizes: Ints) -> Floats:
        """Return the mean squared errors by window, fold and model, with NaN where one is not sound.

        Parameters
        ----------
        folds : Folds
            Those of every window. They are not scattered.
        sizes : numpy.ndarray
            How many of the first terms each model has, rising.
        """
        layout, errors = (
            self._layout(terms, overlap, folds.rows),
            np.full((len(starts), len(folds), len(sizes)), np.nan),
        )
        edges, members = folds.stretches or ([], np.zeros(0))
        divided = (np.array(edges), members, sizes)
        self._in_parts(len(starts), lambda part: score_windows(*layout, starts[part], *divided, errors[part]))
        return errors


class Selection(NamedTuple):
    """The curves of many windows, with a row for each and a column for each candidate.

    Attributes
    ----------
    scores, errors : numpy.ndarray
        As in a `Curve`.
    choices : numpy.ndarray
        The position of each window's winner, or -1 if the window is irregular.
    """

    scores: Floats
    errors: Floats
    choices: Ints


def select(
    design: Design, selector: Selector, models: Sequence[list[Term]], overlap: int, starts: Ints, stops: Ints
) -> Selection:
    """Score the candidates of each window, and choose.

    Parameters
    ----------
    overlap : int
        By how many values the labels of neighbouring rows overlap.
    """
    if selector.rule.startswith("cv"):
        scores, errors = _cross_validated(design, selector, models, overlap, starts, stops)
    else:
        scores = _by_likelihood(design, selector.rule, models, overlap, starts, stops)
        errors = np.full_like(scores, np.nan)
    is_regular = np.isfinite(scores).all(axis=1)
    return Selection(scores, errors, np.where(is_regular, choose(selector.rule, scores, errors), -1))


def _by_likelihood(
    design: Design, rule: str, models: Sequence[list[Term]], overlap: int, starts: Ints, stops: Ints
) -> Floats:
    scores = np.full((len(starts), len(models)), np.nan)
    roomy = np.flatnonzero(stops - starts >= 2 * max(map(len, models)))
    if not len(roomy):
        return scores
    rows = (stops - starts)[roomy]
    for column, terms in enumerate(models):
        squares = design.fit(terms, overlap, starts[roomy], stops[roomy])[:, -1]
        log_likelihoods = -rows / 2 * (np.log(2 * math.pi * squares / rows) + 1)
        scores[roomy, column] = information_criterion(rule, log_likelihoods, len(terms), rows)
    return scores


def _cross_validated(
    design: Design, selector: Selector, models: Sequence[list[Term]], overlap: int, starts: Ints, stops: Ints
) -> tuple[Floats, Floats]:
    """Windows of one size share their folds, and models that differ only in the series' own lags one factorisation."""
    scores, errors = np.full((2, len(starts), len(models)), np.nan)
    fewest_rows = 2 * max(map(len, models))
    outside = (tuple(term for term in terms if term.source != _VALUES) for terms in models)
    families = [np.array(columns) for columns in grouped((key, column) for column, key in enumerate(outside)).values()]
    counts = stops - starts
    order = np.argsort(counts, kind="stable")
    for windows in np.split(order, np.flatnonzero(np.diff(counts[order])) + 1):
        rows = int(counts[windows[0]])
        if rows < fewest_rows:
            continue
        folds = selector.folds(rows, overlap)
        if folds.has_empty_part or folds.smallest_training < fewest_rows or not folds.is_in_stretches:
            continue
        for columns in families:
            sizes = np.array([len(models[column]) for column in columns])
            losses = design.cross_validate(models[columns[-1]], overlap, starts[windows], folds, sizes)
            cells = np.ix_(windows, columns)
            scores[cells], errors[cells] = mean_over_folds(losses)
    return scores, errors


def log_of(
    windows: dict[str, Ints], candidates: Sequence[Candidate], selection: Selection, names: list[str], betas: Floats
) -> RefitLog:
    """Return the record of refits that all chose the same candidate.

    Parameters
    ----------
    windows : dict
        Their ``first``, ``last`` and ``reason``.
    betas : numpy.ndarray
        The coefficients, with a row for each refit.
    """
    last, choice, count = windows["last"], int(selection.choices[0]), len(selection.choices)
    blank, statuses = objects([""]).repeat(count), ["scored"] * len(candidates)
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
