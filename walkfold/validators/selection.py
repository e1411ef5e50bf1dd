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
from walkfold.validators.splitters import Forward, make_splitter

# Scores this close are a tie, which goes to the simpler candidate.
_TIE = 1e-12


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
    return np.where(best < 0, best, np.argmax(scores <= limit, axis=-1))


def _lowest(scores: Floats) -> Ints:
    best = np.fmin.reduce(scores, axis=-1, keepdims=True)
    is_tied = scores <= best * (1 + _TIE * np.sign(best))
    return np.where(best[..., 0] < math.inf, is_tied.argmax(axis=-1), -1)


def information_criterion(rule: str, log_likelihoods: Floats, terms: Any, rows: Any) -> Floats:
    """Return the AIC or the BIC of some fits."""
    penalty = 2 if rule == "aic" else np.log(rows)
    # The variance is a parameter too.
    return np.asarray(penalty * (terms + 1) - 2 * log_likelihoods)


def mean_over_folds(losses: Floats) -> tuple[Floats, Floats]:
    """Return the mean along axis 1, which is the folds', and its standard error. With one fold that is NaN."""
    folds = losses.shape[1]
    means = losses.sum(axis=1, keepdims=True) / folds
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.square(losses - means).sum(axis=1) / (folds * (folds - 1)))
    return means[:, 0], errors


def _dividing(folds_of: Callable[[int, int], Folds], sample: Sample) -> Folds:
    """Divide a sample's rows. Those of one date stay together."""
    edges = sample.date_edges
    if edges is None:
        return folds_of(len(sample), sample.overlap)
    return folds_of(len(edges) - 1, sample.overlap).by_dates(edges)


class Selector:
    """Apply one selection rule to window after window."""

    def __init__(self, options: ForecastOptions, predictor: Predictor) -> None:
        self.rule, self._forward = options.select, Forward(options.folds)
        self._splitter, self._overlap = make_splitter(options, predictor.lookback), options.bars_ahead - 1
        self._folds: dict[tuple[int, int], Folds] = {}

    def folds(self, rows: int, overlap: int) -> Folds:
        """Return the folds of a dataset, which are kept for the next of the same shape."""
        if (rows, overlap) not in self._folds:
            # An expanding window never has the same size twice, so only the latest few are kept.
            self._folds = dict(list(self._folds.items())[-4:]) | {(rows, overlap): self._splitter.folds(rows, overlap)}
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
        if not self.rule.startswith("cv"):
            return
        folds = self.folds(rows, self._overlap)
        if folds.has_empty_part:
            if len(predictor.candidates()) == 1:
                return
            purged, advice = (
                "",
                f"Give more bars, a larger {Option('window')}, a later {Option('start')} or fewer {Option('folds')}.",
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

    def score(self, predictor: Predictor, sample: Sample) -> Curve:
        """Score the candidates, all on the same rows: those that the longest lookback can form.

        Parameters
        ----------
        predictor : Predictor
            Already settled on the sample.
        """
        candidates = predictor.candidates()
        sample = sample.with_lags(predictor.lookback)
        folds = _dividing(self.folds, sample) if self.rule.startswith("cv") else None
        room = (folds.smallest_training if folds else len(sample)) / 2
        left_out = tuple(i for i, candidate in enumerate(candidates) if i and candidate.terms > room)
        curve = Curve(candidates, np.full(len(candidates), np.nan), np.full(len(candidates), np.nan), left_out, {})
        if folds is not None and folds.has_empty_part:
            curve.failures[0] = f"{len(sample)} rows leave a fold empty"
            return curve
        tried = set(left_out)
        best = None
        while positions := [i for i in predictor.shortlist(best) if i not in tried]:
            self._fill(curve, positions, predictor, sample, folds)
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
        """Score the candidates, and return the position of the winner, or None if none could be scored.

        Parameters
        ----------
        predictor : Predictor
            Already settled on the sample.
        """
        return self.choose(self.score(predictor, sample))

    def forward_error(self, predictor: Predictor, sample: Sample, candidate: Candidate) -> float:
        """Return one candidate's mean error on forward folds, whatever the rule and the splitter are.

        Parameters
        ----------
        predictor : Predictor
            Already settled on the sample.
        """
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
        """Return each feature's permutation importance on the last forward fold, or nothing if that is empty.

        Parameters
        ----------
        predictor : Predictor
            One that is settled on the sample.
        """
        sample = sample.with_lags(predictor.lookback)
        folds = _dividing(self._forward.folds, sample)
        train, test = folds[len(folds) - 1]
        return predictor.importances(sample, candidate, train, test) if len(train) and len(test) else {}

    def _fill(
        self, curve: Curve, positions: list[int], predictor: Predictor, sample: Sample, folds: Folds | None
    ) -> None:
        candidates = [curve.candidates[i] for i in positions]
        if folds is None:
            values, failures = predictor.log_likelihoods(sample, candidates)
            terms = np.array([candidate.terms for candidate in candidates])
            curve.scores[positions] = information_criterion(self.rule, values[:, 0], terms, len(sample))
        else:
            values, failures = predictor.cross_validate(sample, candidates, folds)
            curve.scores[positions], curve.errors[positions] = mean_over_folds(values)
        curve.failures.update({positions[i]: why for i, why in failures.items()})
