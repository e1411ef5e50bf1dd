"""Select and fit least squares on many windows at once. A window that is at all irregular is left to `Refitter`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from walkfold.features import Sample
from walkfold.predictors import Candidate, Folds
from walkfold.predictors.basis import LagBasis
from walkfold.predictors.regression import LagRegression
from walkfold.predictors.windows import BLOCK, block_products, fit_windows, score_windows
from walkfold.utils.arrays import Floats, Ints, objects
from walkfold.validators.log import RefitLog
from walkfold.validators.selection import Selector, choose, information_criterion, mean_over_folds

# A shorter window is multiplied out afresh.
_LONG_WINDOW = 8 * BLOCK


class Windows(NamedTuple):
    """Some windows of one series. A row goes by the position, in the whole series, of the value that ends its label.

    Attributes
    ----------
    starts, stops : numpy.ndarray
        Each window's first row, and the one after its last.
    """

    starts: Ints
    stops: Ints

    @property
    def sizes(self) -> Ints:
        return self.stops - self.starts

    def take(self, part: Ints) -> "Windows":
        return Windows(self.starts[part], self.stops[part])


class Design:
    """The terms and the target of one basis, on a sample that spans many windows."""

    def __init__(self, basis: LagBasis, sample: Sample, windows: Windows) -> None:
        table = basis.table(sample, sample.rows)
        self._first_row = sample.offset + sample.end_rows[0]
        self._size = len(table)
        offsets = np.arange(self._size) * len(sample)
        n_blocks = len(sample) // BLOCK if windows.sizes.max() >= _LONG_WINDOW else 0
        blocks = np.zeros((n_blocks, self._size, self._size))
        self._inputs = (table.ravel(), offsets, blocks)
        if n_blocks:
            block_products(*self._inputs)

    def fit(self, windows: Windows, n_terms: int | None = None) -> Floats:
        """Return each window's coefficients and then its squared error, or NaN where the fit is not sound.

        With `n_terms`, only so many of the first terms are used.
        """
        data, offsets, blocks = self._inputs
        if n_terms is not None:
            kept = np.r_[:n_terms, -1]
            offsets = offsets[kept]
            blocks = np.ascontiguousarray(blocks[:, kept[:, None], kept])
        fits = np.full((len(windows.starts), len(offsets)), np.nan)
        fit_windows(data, offsets, blocks, windows.starts - self._first_row, windows.stops - self._first_row, fits)
        return fits

    def cross_validate(self, starts: Ints, folds: Folds, sizes: Sequence[int]) -> Floats:
        """Return the mean squared errors, with shape (n_windows, n_folds, n_models) and NaN where one is not sound.

        Parameters
        ----------
        folds : Folds
            Those of every window. They are not scattered.
        sizes : sequence of int
            How many of the first terms each model has, rising.
        """
        errors = np.full((len(starts), len(folds), len(sizes)), np.nan)
        edges, membership = folds.stretches or ([], np.zeros(0))
        score_windows(*self._inputs, starts - self._first_row, np.array(edges), membership, np.array(sizes), errors)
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


def select(predictor: LagRegression, selector: Selector, sample: Sample, windows: Windows) -> Selection:
    """Score a settled predictor's candidates on each of the windows that a sample spans, and choose.

    A window is irregular if it, or one of its folds, has under two rows for each term of the largest candidate.
    """
    candidates = predictor.candidates()
    fewest_rows = 2 * max(candidate.terms for candidate in candidates)
    scores = np.full((len(windows.starts), len(candidates)), np.nan)
    errors = scores.copy()
    is_long_enough = windows.sizes >= fewest_rows
    if not selector.scores(candidates) or not is_long_enough.any():
        return Selection(scores, errors, choices=np.where(is_long_enough, 0, -1))

    usable = np.flatnonzero(is_long_enough)
    sample = sample.with_lags(predictor.lookback)
    for family, sizes, basis in predictor.families(sample, candidates):
        positions = np.array(family)
        design = Design(basis, sample, windows)
        if not selector.rule.startswith("cv"):
            scores[np.ix_(usable, positions)] = _criteria(design, selector.rule, windows.take(usable), sizes)
            continue
        for alike in _by_size(usable, windows.sizes[usable]):
            folds = selector.folds(int(windows.sizes[alike[0]]), sample.overlap)
            if not folds.has_empty_part and folds.smallest_training >= fewest_rows and folds.is_in_stretches:
                cells = np.ix_(alike, positions)
                losses = design.cross_validate(windows.starts[alike], folds, sizes)
                scores[cells], errors[cells] = mean_over_folds(losses)
    is_regular = np.isfinite(scores).all(axis=1)
    return Selection(scores, errors, np.where(is_regular, choose(selector.rule, scores, errors), -1))


def _criteria(design: Design, rule: str, windows: Windows, sizes: Sequence[int]) -> Floats:
    """Return the AIC or BIC of the models with so many terms, with shape (n_windows, n_models)."""
    rows = windows.sizes
    criteria = []
    for n_terms in sizes:
        squares = design.fit(windows, n_terms)[:, -1]
        log_likelihoods = -rows / 2 * (np.log(2 * math.pi * squares / rows) + 1)
        criteria.append(information_criterion(rule, log_likelihoods, n_terms, rows))
    return np.column_stack(criteria)


def _by_size(windows: Ints, sizes: Ints) -> list[Ints]:
    """Group the windows that have one size, and so share their folds."""
    order = np.argsort(sizes, kind="stable")
    return np.split(windows[order], np.flatnonzero(np.diff(sizes[order])) + 1)


def log_of(
    windows: dict[str, Ints], candidates: Sequence[Candidate], selection: Selection, coefficients: dict[str, Floats]
) -> RefitLog:
    """Return the record of refits that all chose the same candidate.

    Parameters
    ----------
    windows : dict
        Their ``first``, ``last`` and ``reason``.
    coefficients : dict
        By name, a value for each refit.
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
        coefficients={
            "last": last.repeat(len(coefficients)),
            "term": np.tile(objects(list(coefficients)), count),
            "value": np.column_stack(list(coefficients.values())).ravel(),
        },
    )
