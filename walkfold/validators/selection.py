"""Choose a candidate from one window, by cross-validation or an information criterion."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError, DataError, Option
from walkfold.features import Sample
from walkfold.predictors import Candidate, Folds, Predictor
from walkfold.utils.arrays import Floats, Ints
from walkfold.validators.splitters import Forward, make_splitter, purged_by_time

# Scores this close are a tie, which goes to the simpler candidate.
_TIE = 1e-12
# An expanding window never has the same size twice, so the folds of only the latest few sizes are kept.
_CACHED_FOLDS = 5


@dataclass(frozen=True, slots=True, eq=False)
class Curve:
    """Every candidate's score in one window, simplest first. Lower is better.

    Attributes
    ----------
    candidates : sequence of Candidate
        All that the predictor lists, scored or not. The other fields follow their order.
    scores : numpy.ndarray
        The mean of the folds' mean squared errors, or AIC or BIC. NaN where not scored.
    errors : numpy.ndarray
        The standard error of that mean, where there are several folds.
    left_out : tuple of int
        Positions of the candidates with too many terms for the rows.
    failures : dict
        Why each candidate that could not be scored failed, by position.
    """

    candidates: Sequence[Candidate]
    scores: Floats
    errors: Floats
    left_out: tuple[int, ...]
    failures: dict[int, str]

    def lowest(self) -> int | None:
        """Return the position of the simplest candidate with the lowest score, if any has one."""
        position = int(_lowest(self.scores))
        return None if position < 0 else position


def choose(rule: str, scores: Floats, errors: Floats) -> Ints:
    """Return the winner of each of many curves, or -1 where none was scored. The last axis is the candidates'.

    Under ``cv-1se`` it is the simplest candidate within one standard error of the best.
    """
    best = _lowest(scores)
    if rule != "cv-1se":
        return best
    limit = np.take_along_axis(scores + errors, best[..., None], axis=-1)
    simplest_within = np.argmax(scores <= limit, axis=-1)
    return np.where(best < 0, best, simplest_within)


def _lowest(scores: Floats) -> Ints:
    """Return the position of the first score that ties with the lowest, or -1 where all are NaN or infinity."""
    best = np.fmin.reduce(scores, axis=-1, keepdims=True)
    is_tied = scores <= best * (1 + _TIE * np.sign(best))
    return np.where(best[..., 0] < math.inf, is_tied.argmax(axis=-1), -1)


def information_criterion(rule: str, log_likelihoods: Floats, terms: Any, rows: Any) -> Floats:
    """Return the AIC or the BIC of some fits."""
    penalty_per_term = 2 if rule == "aic" else np.log(rows)
    # The variance is a parameter too.
    return np.asarray(penalty_per_term * (terms + 1) - 2 * log_likelihoods)


def mean_over_folds(losses: Floats) -> tuple[Floats, Floats]:
    """Return the mean along axis 1, which is the folds', and its standard error. With one fold that is NaN."""
    folds = losses.shape[1]
    means = losses.sum(axis=1, keepdims=True) / folds
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.square(losses - means).sum(axis=1) / (folds * (folds - 1)))
    return means[:, 0], errors


def _folds_of_sample(folds_of: Callable[[int, int], Folds], sample: Sample) -> Folds:
    """Divide a sample with a splitter's `folds`, keeping the rows of one date together."""
    edges = sample.date_edges
    if edges is None:
        folds = folds_of(len(sample), sample.overlap)
    else:
        folds = folds_of(len(edges) - 1, sample.overlap).by_dates(edges)
    lengths = sample.labels.lengths
    if lengths is None or np.all(lengths[sample.rows] == sample.labels.horizon):
        return folds
    return purged_by_time(folds, sample.days[sample.rows], sample.label_end)


class Selector:
    """Apply one selection rule to window after window."""

    def __init__(self, options: ForecastOptions, predictor: Predictor) -> None:
        self.rule = options.select
        self._forward = Forward(options.folds)
        self._splitter = make_splitter(options, predictor.lookback)
        self._overlap = options.bars_ahead - 1
        self._folds: dict[tuple[int, int], Folds] = {}

    def folds(self, rows: int, overlap: int) -> Folds:
        """Return the folds of a dataset, which are kept for the next of the same shape."""
        if (rows, overlap) not in self._folds:
            recent = dict(list(self._folds.items())[-(_CACHED_FOLDS - 1) :])
            recent[rows, overlap] = self._splitter.folds(rows, overlap)
            self._folds = recent
        return self._folds[rows, overlap]

    def check(self, predictor: Predictor, rows: int) -> None:
        """Refuse a rule, splitter and number of comparable rows that cannot work together.

        Parameters
        ----------
        predictor : Predictor
            Its simplest candidate must fit in the rows, and its own `check` must pass.
        rows : int
            How many rows of the first window every candidate can form.
        """
        predictor.check(rows)
        needed = max(2, predictor.candidates()[0].terms + 1)
        if rows < needed:
            raise DataError(
                f"Too little history: the window has {max(rows, 0)} usable rows, and the simplest candidate needs "
                f"{needed}.\n"
                f"Give more bars, a larger {Option('window')}, a later {Option('start')} or a simpler model."
            )
        if self.rule.startswith("cv"):
            self._check_folds(predictor, rows)

    def _check_folds(self, predictor: Predictor, rows: int) -> None:
        """Refuse folds that are empty, out of order for a sequential model, or too few for a standard error."""
        folds = self.folds(rows, self._overlap)
        if folds.has_empty_part:
            if len(predictor.candidates()) == 1:
                # There is nothing to choose, so it can do without a score.
                return
            purged = ""
            advice = (
                f"Give more bars, a larger {Option('window')}, a later {Option('start')} or fewer {Option('folds')}."
            )
            if self._overlap:
                purged = " once the labels that overlap its test rows are dropped"
                advice += f" With {Option('ahead')}, use {Option('cv', 'forward')} or {Option('cv', 'purged')}."
            raise DataError(
                f"Too little history: {rows} usable rows leave a cross-validation fold empty{purged}.\n{advice}"
            )
        if predictor.sequential and not folds.chronological:
            raise ConfigError(
                f"{type(predictor).__name__} must train on one unbroken block of earlier rows, which this "
                f"{Option('cv')} does not give.\n"
                f"Use {Option('cv', 'forward')} or {Option('cv', 'holdout')}, or {Option('select', 'aic')}."
            )
        if self.rule == "cv-1se" and len(folds) < 2:
            raise ConfigError(
                f"{Option('select', 'cv-1se')} needs several folds, and this {Option('cv')} gives one. "
                f"Use {Option('cv', 'forward')}."
            )

    def scores(self, candidates: Sequence[Candidate]) -> bool:
        """Tell whether candidates get a score. A lone one is not cross-validated."""
        return len(candidates) > 1 or not self.rule.startswith("cv")

    def score(self, predictor: Predictor, sample: Sample) -> Curve:
        """Score the candidates of a settled predictor, all on the same rows: those with the longest lookback's lags.

        A candidate with more terms than half the training rows is left out, unless it is the simplest.
        """
        candidates = predictor.candidates()
        if not self.scores(candidates):
            return Curve(candidates, np.full(1, np.nan), np.full(1, np.nan), left_out=(), failures={})
        sample = sample.with_lags(predictor.lookback)
        folds = None
        if self.rule.startswith("cv"):
            folds = _folds_of_sample(self.folds, sample)
        training_rows = folds.smallest_training if folds else len(sample)
        left_out = tuple(i for i, candidate in enumerate(candidates) if i > 0 and candidate.terms > training_rows / 2)
        unscored = np.full(len(candidates), np.nan)
        curve = Curve(candidates, scores=unscored, errors=unscored.copy(), left_out=left_out, failures={})
        if folds is not None and folds.has_empty_part:
            curve.failures[0] = f"{len(sample)} rows leave a fold empty"
            return curve
        tried = set(left_out)
        best = None
        while positions := [i for i in predictor.shortlist(best) if i not in tried]:
            self._score_into(curve, positions, predictor, sample, folds)
            tried.update(positions)
            best = curve.lowest()
        return curve

    def choose(self, curve: Curve) -> int | None:
        """Return the position of the winner, or None if no candidate could be scored."""
        winner = int(choose(self.rule, curve.scores, curve.errors))
        if winner >= 0:
            return winner
        # With one candidate there is nothing to choose, so its fit may still be tried.
        return 0 if len(curve.candidates) == 1 else None

    def select(self, predictor: Predictor, sample: Sample) -> int | None:
        """Score a settled predictor's candidates, and return the winner's position, or None if none has a score."""
        return self.choose(self.score(predictor, sample))

    def forward_error(self, predictor: Predictor, sample: Sample, candidate: Candidate) -> float:
        """Return one candidate's mean squared error on forward folds, whatever the rule and the splitter are."""
        folds = self._forward.folds(len(sample), sample.overlap)
        if not predictor.classifies:
            return float(predictor.cross_validate(sample, [candidate], folds).values.mean())
        # A log loss cannot be weighed against squared errors.
        errors = []
        for train, test in folds:
            model = predictor.fit(sample.subset(train).with_lags(candidate.lookback), candidate)
            errors.append(Predictor.loss(predictor, model, sample, sample.pick(test), candidate.lookback))
        return float(np.mean(errors))

    def importances(self, predictor: Predictor, sample: Sample, candidate: Candidate) -> dict[str, float]:
        """Return each term's permutation importance on the last forward fold, or nothing if that is empty."""
        sample = sample.with_lags(predictor.lookback)
        folds = _folds_of_sample(self._forward.folds, sample)
        train, test = folds[len(folds) - 1]
        if not len(train) or not len(test):
            return {}
        return predictor.importances(sample, candidate, train, test)

    def _score_into(
        self, curve: Curve, positions: list[int], predictor: Predictor, sample: Sample, folds: Folds | None
    ) -> None:
        """Fill in some candidates of a curve: by cross-validation or, without folds, by the information criterion."""
        candidates = [curve.candidates[i] for i in positions]
        if folds is None:
            values, failures = predictor.log_likelihoods(sample, candidates)
            terms = np.array([candidate.terms for candidate in candidates])
            curve.scores[positions] = information_criterion(self.rule, values[:, 0], terms, len(sample))
        else:
            values, failures = predictor.cross_validate(sample, candidates, folds)
            curve.scores[positions], curve.errors[positions] = mean_over_folds(values)
        curve.failures.update({positions[i]: reason for i, reason in failures.items()})
