"""AR and polynomial models: least squares on the lags of the series."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from walkfold.errors import ConfigError, Option
from walkfold.features import Features, Sample, take
from walkfold.predictors import nested
from walkfold.predictors.base import (
    Candidate,
    FeatureModel,
    FeaturePredictor,
    Scores,
    State,
    States,
    as_matrix,
    gaussian_log_likelihood,
    score_each,
)
from walkfold.predictors.basis import LagBasis
from walkfold.predictors.folds import Folds, LeaveOneOutFolds
from walkfold.predictors.least_squares import LinearModel, project, solve
from walkfold.utils.arrays import Floats

MAX_TERMS = 2000
_BLOCK = 512
_MOST_CELLS = 2_000_000
# In a shorter window, finding the shared blocks costs more than multiplying everything again.
_LONG = 16 * _BLOCK


class _CrossProducts:
    """Z Z' for a sample, where Z has a row for each term and one for the target.

    A long window is pieced together from blocks that are aligned to the start of the series and summed in
    a binary tree. Each sum depends on its own rows alone and nothing is ever subtracted, so there is no
    drift, and a restart that has lost the stored blocks gets the same bits.
    """

    def __init__(self, basis: LagBasis, sample: Sample) -> None:
        self._basis, self._sample = basis, sample
        self._is_long = len(sample) >= _LONG and isinstance(sample.rows, range)
        self._table = None if self._is_long else basis.table(sample, sample.rows)
        self._blocks: dict[tuple[int, int], Floats] = {}
        if self._is_long and sample.memo is not None:
            key = (basis.features, basis.degree, basis.levels, sample.overlap)
            if sample.memo.get(key, (None,))[0] != basis.origin:
                sample.memo[key] = (basis.origin, {})
            self._blocks = sample.memo[key][1]

    def table(self) -> Floats:
        return self._basis.table(self._sample, self._sample.rows) if self._table is None else self._table

    def whole(self) -> Floats:
        return self._between(0, len(self._sample))

    def of_folds(self, folds: Folds) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield some folds at a time, so that their products stay small, with those of training and of testing."""
        stretches = folds.stretches
        if stretches is None or len(stretches[0]) * self._basis.size**2 > 4 * _MOST_CELLS:
            stretches, table = None, self.table()
        else:
            pieces = np.array([self._between(start, stop) for start, stop in pairwise(stretches[0])])
        step = max(_MOST_CELLS // self._basis.size**2, 1)
        for first in range(0, len(folds), step):
            part = slice(first, min(first + step, len(folds)))
            if stretches is None:
                splits = [folds[fold] for fold in range(part.start, part.stop)]
                sums = np.array([[_square(take(table.T, split[side]).T) for split in splits] for side in (0, 1)])
            else:
                membership = stretches[1].reshape(2, len(folds), -1)[:, part]
                sums = (membership @ pieces.reshape(len(pieces), -1)).reshape(2, -1, *pieces.shape[1:])
            yield part, sums[0], sums[1]

    def _between(self, start: int, stop: int) -> Floats:
        if self._table is not None:
            return _square(self._table[:, start:stop])
        shift = self._sample.offset + int(self._sample.rows[0])
        start, stop = start + shift, stop + shift
        first, last = -(-start // _BLOCK), stop // _BLOCK
        if first >= last:
            return self._direct(start, stop)
        total = self._direct(start, first * _BLOCK) + self._direct(last * _BLOCK, stop)
        while first < last:
            # The largest aligned run of blocks that starts here and fits.
            count = min(first & -first or last, 1 << (last - first).bit_length() - 1)
            total += self._run(first, count)
            first += count
        return total

    def _run(self, first: int, count: int) -> Floats:
        if (first, count) not in self._blocks:
            half = count // 2
            self._blocks[first, count] = (
                self._run(first, half) + self._run(first + half, half)
                if half
                else self._direct(first * _BLOCK, (first + 1) * _BLOCK)
            )
        return self._blocks[first, count]

    def _direct(self, start: int, stop: int) -> Floats:
        offset = self._sample.offset
        return _square(self._basis.table(self._sample, range(start - offset, stop - offset)))


def _square(table: Floats) -> Floats:
    return table @ table.T


@dataclass(frozen=True)
class _LagModel(LinearModel, FeatureModel):
    basis: LagBasis
    features: Features

    def forecast(self, state: State, day: float) -> float:
        return float(self.basis.evaluate(self.solution.beta, state))

    def coefficients(self) -> Mapping[str, float]:
        return self.basis.raw_coefficients(self.solution.beta)

    def predict(self, states: States, days: Floats) -> Floats:
        X = as_matrix(states)
        forecasts = np.empty(len(X))
        # Each term is a column of its own, and a polynomial may have thousands.
        step = max(_MOST_CELLS // self.basis.size, 1)
        for first in range(0, len(X), step):
            forecasts[first : first + step] = self.basis.evaluate(self.solution.beta, tuple(X[first : first + step].T))
        return forecasts


class _LagRegression(FeaturePredictor):
    """Least squares, with an intercept, on polynomials of the lags."""

    def __init__(self, candidates: Sequence[Candidate], levels: bool, cross_lags: Sequence[int]) -> None:
        super().__init__(candidates, cross_lags)
        self._levels = levels

    def fit(self, sample: Sample, candidate: Candidate) -> _LagModel:
        basis = self._basis(sample, candidate)
        products = _CrossProducts(basis, sample)
        factors = nested.factorise(products.whole())
        if factors is not None and factors.sound:
            return _LagModel(nested.largest_model(factors, len(sample)), basis, basis.features)
        table = products.table()
        return _LagModel(solve(table[1:-1].T, table[-1]), basis, basis.features)

    def cross_validate(self, sample: Sample, candidates: Sequence[Candidate], folds: Folds) -> Scores:
        errors = np.full((len(candidates), len(folds)), np.nan)
        for positions, sizes, products in self._families(sample, candidates):
            if isinstance(folds, LeaveOneOutFolds):
                errors[positions] = _leave_one_out(products, sizes)
                continue
            for part, trains, tests in products.of_folds(folds):
                if factors := nested.factorise(trains):
                    values, sound = nested.fold_errors(factors, tests, sizes)
                    values[~sound] = np.nan
                    errors[positions, part] = values.T
        if not np.isnan(errors.sum()):
            return Scores(errors, {})

        def mended(candidate: Candidate) -> list[float]:
            """Fit on their own the folds that cross-products could not be trusted with."""
            known = errors[candidates.index(candidate)].tolist()
            return [self.fold_error(sample, candidate, *folds[i]) if math.isnan(e) else e for i, e in enumerate(known)]

        return score_each(candidates, len(folds), mended)

    def log_likelihoods(self, sample: Sample, candidates: Sequence[Candidate]) -> Scores:
        values = np.empty((len(candidates), 1))
        for positions, sizes, products in self._families(sample, candidates):
            factors = nested.factorise(products.whole())
            if factors is None or not factors.sound:
                return super().log_likelihoods(sample, candidates)
            squares = nested.squared_errors(factors, sizes).tolist()
            values[positions, 0] = [gaussian_log_likelihood(total, len(sample)) for total in squares]
        return Scores(values, {})

    def _basis(self, sample: Sample, candidate: Candidate) -> LagBasis:
        features = self.features_of(candidate)
        return LagBasis.around(sample, features, candidate.params.get("degree", 1), self._levels and features.lags > 0)

    def _families(
        self, sample: Sample, candidates: Sequence[Candidate]
    ) -> Iterator[tuple[list[int], tuple[int, ...], _CrossProducts]]:
        """Group the candidates whose terms are the first of the same list: all ARs, or the degrees of some lags."""
        families: dict[tuple[int, int], list[int]] = {}
        for position, candidate in enumerate(candidates):
            params = candidate.params
            key = (
                params["lags"] if "degree" in params else -(self._levels and not params["lags"]),
                params.get("cross_lags", 0),
            )
            families.setdefault(key, []).append(position)
        for positions in families.values():
            sizes = tuple(candidates[position].terms for position in positions)
            largest = candidates[positions[sizes.index(max(sizes))]]
            yield positions, sizes, _CrossProducts(self._basis(sample, largest), sample)


def _leave_one_out(products: _CrossProducts, sizes: tuple[int, ...]) -> Floats:
    """Return each model's squared error on each row when fitted without it: (residual / (1 - leverage))²."""
    table, factors = products.table(), nested.factorise(products.whole())
    if factors is not None and factors.sound:
        residuals, leverages = nested.leave_one_out(factors, table, sizes)
    else:
        residuals, leverages = np.array([project(table[1:size].T, table[-1]) for size in sizes]).transpose(1, 0, 2)
    # A row that alone determines a coefficient has a leverage of 1, and must really be left out.
    return np.asarray((residuals / np.where(leverages < 1 - 1e-5, 1 - leverages, np.nan)) ** 2)


class AR(_LagRegression):
    """Autoregression with an intercept, by least squares.

    Parameters
    ----------
    levels : bool
        Whether the series is a price.
    cross_lags : sequence of int
        Each order is tried with each of these numbers of lags of the other symbols.
    """

    def __init__(self, lags: Sequence[int], levels: bool = False, cross_lags: Sequence[int] = ()) -> None:
        super().__init__([Candidate({"lags": p}, p + 1, p) for p in sorted(lags)], levels, cross_lags)
        self.is_linear = not levels


class Polynomial(_LagRegression):
    """Polynomials in the lags, with every interaction term.

    Parameters
    ----------
    levels : bool
        Whether the series is a price.
    cross_lags : sequence of int
        Each candidate is tried with each of these numbers of lags of the other symbols, which enter linearly.
    """

    def __init__(
        self, lags: Sequence[int], degrees: Sequence[int], levels: bool = False, cross_lags: Sequence[int] = ()
    ) -> None:
        candidates = [Candidate({"lags": p, "degree": d}, math.comb(p + d, d), p) for d in degrees for p in lags]
        # Without lags, every degree is the same model.
        candidates = [made for made in candidates if made.lookback or made.params["degree"] == min(degrees)]
        candidates.sort(key=lambda candidate: (candidate.terms, candidate.params["degree"]))
        if candidates[-1].terms > MAX_TERMS:
            raise ConfigError(
                f"The polynomial with {candidates[-1]} has {candidates[-1].terms:,} terms, and the limit is "
                f"{MAX_TERMS:,}. Lower {Option('lags')} or {Option('degree')}."
            )
        super().__init__(candidates, levels, cross_lags)
