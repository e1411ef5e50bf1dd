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
from walkfold.utils.arrays import Floats, grouped

MAX_TERMS = 2000
# The rows in a block, whose cross-products long windows share.
_BLOCK = 512
# This bounds the size of a temporary array.
_MOST_CELLS = 2_000_000
# A row with this leverage all but determines a coefficient alone.
_FULL_LEVERAGE = 1 - 1e-5
# In a shorter window, finding the shared blocks costs more than multiplying everything again.
_LONG_WINDOW = 16 * _BLOCK


class _CrossProducts:
    """Z Z' for a sample, where Z has a row for each term and one for the target.

    A long window is pieced together from blocks that are aligned to the start of the series and summed in
    a binary tree. Each sum depends on its own rows alone and nothing is ever subtracted, so there is no
    drift, and a restart that has lost the stored blocks gets the same bits.
    """

    def __init__(self, basis: LagBasis, sample: Sample) -> None:
        self._basis = basis
        self._sample = sample
        is_long = len(sample) >= _LONG_WINDOW and isinstance(sample.rows, range) and sample.weights is None
        self._table = None if is_long else basis.table(sample, sample.rows)
        if self._table is not None and sample.weights is not None:
            # Weighted least squares is the ordinary kind on rows that are scaled by the roots of their weights.
            self._table *= np.sqrt(sample.weight)
        # The products of aligned runs of blocks, by the first block and their number.
        self._blocks: dict[tuple[int, int], Floats] = {}
        if is_long and sample.memo is not None:
            key = (basis.features, basis.degree, basis.levels, sample.overlap)
            stored_origin, stored_blocks = sample.memo.get(key, (None, {}))
            if stored_origin == basis.origin:
                self._blocks = stored_blocks
            else:
                sample.memo[key] = (basis.origin, self._blocks)

    def table(self) -> Floats:
        """Return Z. A long window does not keep it."""
        if self._table is None:
            return self._basis.table(self._sample, self._sample.rows)
        return self._table

    def whole(self) -> Floats:
        return self._of_rows(0, len(self._sample))

    def of_folds(self, folds: Folds) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield a batch of folds at a time, to bound memory, with the products of their training and their test rows.

        Where the folds are made of a few stretches of rows, each stretch is multiplied out once, and the folds add
        them up. Otherwise each fold is multiplied out by itself.
        """
        cells = self._basis.size**2
        batch_size = max(_MOST_CELLS // cells, 1)
        batches = [slice(first, min(first + batch_size, len(folds))) for first in range(0, len(folds), batch_size)]
        if folds.stretches is not None:
            edges, membership = folds.stretches
            if len(edges) * cells <= 4 * _MOST_CELLS:
                return self._from_stretches(edges, membership.reshape(2, len(folds), -1), batches)
        return self._fold_by_fold(folds, batches)

    def _from_stretches(
        self, edges: list[int], membership: Floats, batches: list[slice]
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """`membership` has shape (2, n_folds, n_stretches): the training sets, and the test sets."""
        size = self._basis.size
        by_stretch = np.array([self._of_rows(start, stop) for start, stop in pairwise(edges)])
        flattened = by_stretch.reshape(len(by_stretch), -1)
        for batch in batches:
            trains, tests = (membership[:, batch] @ flattened).reshape(2, -1, size, size)
            yield batch, trains, tests

    def _fold_by_fold(self, folds: Folds, batches: list[slice]) -> Iterator[tuple[slice, Floats, Floats]]:
        by_row = self.table().T
        for batch in batches:
            splits = [folds[fold] for fold in range(batch.start, batch.stop)]
            trains = np.array([_square(take(by_row, train).T) for train, _ in splits])
            tests = np.array([_square(take(by_row, test).T) for _, test in splits])
            yield batch, trains, tests

    def _of_rows(self, start: int, stop: int) -> Floats:
        """Return the products of the sample's rows from position `start` until `stop`."""
        if self._table is not None:
            return _square(self._table[:, start:stop])
        # From here on, rows count from the start of the series, to which the blocks are aligned.
        shift = self._sample.offset + int(self._sample.rows[0])
        start += shift
        stop += shift
        block = (start + _BLOCK - 1) // _BLOCK
        stop_block = stop // _BLOCK
        if block >= stop_block:
            return self._multiplied_out(start, stop)
        total = self._multiplied_out(start, block * _BLOCK) + self._multiplied_out(stop_block * _BLOCK, stop)
        while block < stop_block:
            count = _longest_aligned_run(block, stop_block)
            total += self._of_blocks(block, count)
            block += count
        return total

    def _of_blocks(self, first: int, count: int) -> Floats:
        """Return the products of a node of the tree: `count` blocks, a power of two, as the sum of its halves."""
        if (first, count) not in self._blocks:
            if count == 1:
                products = self._multiplied_out(first * _BLOCK, (first + 1) * _BLOCK)
            else:
                half = count // 2
                products = self._of_blocks(first, half) + self._of_blocks(first + half, half)
            self._blocks[first, count] = products
        return self._blocks[first, count]

    def _multiplied_out(self, start: int, stop: int) -> Floats:
        offset = self._sample.offset
        return _square(self._basis.table(self._sample, range(start - offset, stop - offset)))


def _longest_aligned_run(first: int, stop: int) -> int:
    """Return the largest power of two that divides `first`, and is at most ``stop - first``."""
    largest_that_fits = 1 << ((stop - first).bit_length() - 1)
    if first == 0:
        return largest_that_fits
    lowest_set_bit = first & -first
    return min(lowest_set_bit, largest_that_fits)


def _square(table: Floats) -> Floats:
    return table @ table.T


@dataclass(frozen=True)
class LagModel(LinearModel, FeatureModel):
    """A fitted polynomial in the lags, whose coefficients are those of its `basis`."""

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
        batch_size = max(_MOST_CELLS // self.basis.size, 1)
        for first in range(0, len(X), batch_size):
            batch = slice(first, first + batch_size)
            forecasts[batch] = self.basis.evaluate(self.solution.beta, tuple(X[batch].T))
        return forecasts


class LagRegression(FeaturePredictor):
    """Least squares, with an intercept, on polynomials of the lags."""

    is_linear = True

    def __init__(self, candidates: Sequence[Candidate], levels: bool, cross_lags: Sequence[int]) -> None:
        super().__init__(candidates, cross_lags)
        self._levels = levels

    def fit(self, sample: Sample, candidate: Candidate) -> LagModel:
        """Fit from the cross-products or, where those are too ill-conditioned, by SVD."""
        basis = self.basis(sample, candidate)
        products = _CrossProducts(basis, sample)
        factors = nested.factorise(products.whole())
        if factors is not None and factors.sound:
            return LagModel(nested.largest_model(factors, len(sample)), basis, basis.features)
        table = basis.table(sample, sample.rows)
        return LagModel(solve(table[1:-1].T, table[-1], sample.weights_of(sample.rows)), basis, basis.features)

    def cross_validate(self, sample: Sample, candidates: Sequence[Candidate], folds: Folds) -> Scores:
        """Score each nested family from one factorisation for each fold. Folds where that is unsound get a real fit."""
        if isinstance(folds, LeaveOneOutFolds) and sample.weights is not None:
            return super().cross_validate(sample, candidates, folds)
        errors = np.full((len(candidates), len(folds)), np.nan)
        for positions, sizes, basis in self.families(sample, candidates):
            products = _CrossProducts(basis, sample)
            if isinstance(folds, LeaveOneOutFolds):
                errors[positions] = _leave_one_out(products, sizes)
                continue
            for batch, trains, tests in products.of_folds(folds):
                if factors := nested.factorise(trains):
                    batch_errors, is_sound = nested.fold_errors(factors, tests, sizes)
                    batch_errors[~is_sound] = np.nan
                    errors[positions, batch] = batch_errors.T
        if not np.isnan(errors.sum()):
            return Scores(errors, {})

        def with_gaps_filled(candidate: Candidate) -> list[float]:
            fold_errors: list[float] = errors[candidates.index(candidate)].tolist()
            for fold, error in enumerate(fold_errors):
                if math.isnan(error):
                    fold_errors[fold] = self.fold_error(sample, candidate, *folds[fold])
            return fold_errors

        return score_each(candidates, len(folds), with_gaps_filled)

    def log_likelihoods(self, sample: Sample, candidates: Sequence[Candidate]) -> Scores:
        values = np.empty((len(candidates), 1))
        for positions, sizes, basis in self.families(sample, candidates):
            products = _CrossProducts(basis, sample)
            factors = nested.factorise(products.whole())
            if factors is None or not factors.sound:
                return super().log_likelihoods(sample, candidates)
            squares = nested.squared_errors(factors, sizes).tolist()
            values[positions, 0] = [gaussian_log_likelihood(total, len(sample)) for total in squares]
        return Scores(values, {})

    def basis(self, sample: Sample, candidate: Candidate) -> LagBasis:
        """Return the terms in which a candidate is fitted."""
        features = self.features_of(candidate)
        degree = candidate.params.get("degree", 1)
        # Without a lag, there is no last price to measure a change from.
        levels = self._levels and features.lags > 0
        return LagBasis.around(sample, features, degree, levels)

    def families(
        self, sample: Sample, candidates: Sequence[Candidate]
    ) -> Iterator[tuple[list[int], tuple[int, ...], LagBasis]]:
        """Group the candidates into nested families, in which each has the first terms of the largest.

        Yields each family's positions among the candidates, their numbers of terms, and the largest one's basis.
        """
        families = grouped((self._family_key(candidate), position) for position, candidate in enumerate(candidates))
        for positions in families.values():
            sizes = tuple(candidates[position].terms for position in positions)
            largest = candidates[positions[sizes.index(max(sizes))]]
            yield positions, sizes, self.basis(sample, largest)

    def _family_key(self, candidate: Candidate) -> tuple[int | None, int]:
        """Return what a candidate shares with its family: its lags, or None if they may vary, and its cross lags."""
        lags = candidate.params["lags"]
        cross_lags = candidate.params.get("cross_lags", 0)
        if "degree" in candidate.params:
            # Polynomials are nested by degree, and not by lags.
            return lags, cross_lags
        if self._levels and lags == 0:
            # On prices AR(0) stands alone, since the others' target is the change from lag 1.
            return lags, cross_lags
        return None, cross_lags


def _leave_one_out(products: _CrossProducts, sizes: tuple[int, ...]) -> Floats:
    """Return each model's squared error on each row when fitted without it: (residual / (1 - leverage))²."""
    table = products.table()
    factors = nested.factorise(products.whole())
    if factors is not None and factors.sound:
        residuals, leverages = nested.leave_one_out(factors, table, sizes)
    else:
        by_model = np.array([project(table[1:size].T, table[-1]) for size in sizes])
        residuals, leverages = by_model.transpose(1, 0, 2)
    # The formula fails at full leverage. NaN makes the caller really leave that row out.
    divisors = np.where(leverages < _FULL_LEVERAGE, 1 - leverages, np.nan)
    return np.asarray((residuals / divisors) ** 2)


class AR(LagRegression):
    """Autoregression with an intercept, by least squares.

    Parameters
    ----------
    levels : bool
        Whether the series is a price.
    cross_lags : sequence of int
        Each order is tried with each of these numbers of lags of the other symbols.
    """

    def __init__(self, lags: Sequence[int], levels: bool = False, cross_lags: Sequence[int] = ()) -> None:
        candidates = [Candidate({"lags": p}, terms=p + 1, lookback=p) for p in sorted(lags)]
        super().__init__(candidates, levels, cross_lags)


class Polynomial(LagRegression):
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
        candidates = [
            Candidate({"lags": p, "degree": degree}, terms=math.comb(p + degree, degree), lookback=p)
            for degree in degrees
            for p in lags
            # Without lags, every degree is the same model.
            if p > 0 or degree == min(degrees)
        ]
        candidates.sort(key=lambda candidate: (candidate.terms, candidate.params["degree"]))
        if candidates[-1].terms > MAX_TERMS:
            raise ConfigError(
                f"The polynomial with {candidates[-1]} has {candidates[-1].terms:,} terms, and the limit is "
                f"{MAX_TERMS:,}. Lower {Option('lags')} or {Option('degree')}."
            )
        super().__init__(candidates, levels, cross_lags)
