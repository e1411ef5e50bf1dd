"""Polynomial terms of the lags, in a form that keeps least squares well conditioned."""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from walkfold.features import Features, RowSet, Sample, take
from walkfold.utils.arrays import Floats

Monomial = tuple[int, ...]
"""A product of variables, by their positions: (0, 0, 1) is the first squared times the second."""

# About this many values of a window are enough to place its origin.
_ORIGIN_SAMPLE = 32


@cache
def _monomials(lags: int, degree: int) -> tuple[Monomial, ...]:
    """List the products of up to `degree` variables, lowest degree first, starting with the constant."""
    return tuple(term for k in range(degree + 1) for term in combinations_with_replacement(range(lags), k))


@cache
def _factor_positions(lags: int, degree: int) -> tuple[tuple[int, int], ...]:
    """For each term past the linear ones, the positions of two earlier terms whose product it is."""
    terms = _monomials(lags, degree)
    position = {term: i for i, term in enumerate(terms)}
    return tuple((position[term[:1]], position[term[1:]]) for term in terms[lags + 1 :])


@dataclass(frozen=True)
class LagBasis:
    """Variables that span the same polynomials as the raw lags.

    On returns they are the lags less `origin`. On price `levels`, whose lags are nearly collinear,
    they are lag 1 less `origin` and then the differences between neighbouring lags, and the target is
    the change from lag 1. Either way a model with fewer lags, or a lower degree, uses the first terms.
    Outside features enter linearly, straight after the constant, so that this still holds.

    Parameters
    ----------
    features : Features
        The lags of the series, and the outside features.
    degree : int
        The most lags that one term multiplies together.
    levels : bool
        Whether the series is a price.
    origin : float
        The value that the series is centred on, in its own units.
    """

    features: Features
    degree: int
    levels: bool
    origin: float

    @property
    def lags(self) -> int:
        return self.features.lags

    @property
    def size(self) -> int:
        """The number of rows in a `table`."""
        return len(_monomials(self.lags, self.degree)) + self.features.outside_count + 1

    @classmethod
    def around(cls, sample: Sample, features: Features, degree: int, levels: bool) -> "LagBasis":
        """Centre on a round number near the values of the series. For ordinary returns that is 0.

        Being round, the origin seldom changes from one window to the next, so their cross-products can be shared.
        """
        target = sample.target
        stride = max(1, len(target) // _ORIGIN_SAMPLE)
        values = target[::stride].tolist()
        low, high = min(values), max(values)
        if low < 0 < high:
            return cls(features, degree, levels, 0.0)
        if low == high:
            return cls(features, degree, levels, low)
        # A power of two, between a quarter and a half of the range.
        unit = 2.0 ** math.floor(math.log2(high - low) - 1)
        mean = sum(values) / len(values)
        return cls(features, degree, levels, round(mean / unit) * unit)

    def table(self, sample: Sample, rows: RowSet) -> Floats:
        """Return the terms and then the target, transposed: shape (n_terms + 1, n_rows)."""
        table = np.empty((len(_monomials(self.lags, self.degree)) + 1, len(rows)))
        table[0] = 1.0
        for lag, column in enumerate(self.features.series_lags(sample, rows), 1):
            table[lag] = column
        table[-1] = take(sample.labels.y, rows)
        if self.levels:
            # Lag 1 is centred last, since the target and the differences need it as it is.
            table[-1] -= table[1]
            table[2 : self.lags + 1] = table[1 : self.lags] - table[2 : self.lags + 1]
            table[1] -= self.origin
        elif self.origin:
            table[1 : self.lags + 1] -= self.origin
            table[-1] -= self.origin
        for term, (left, right) in enumerate(_factor_positions(self.lags, self.degree), self.lags + 1):
            np.multiply(table[left], table[right], out=table[term])
        if not self.features.outside_count:
            return table
        return np.concatenate([table[:1], self.features.outside(sample, rows), table[1:]])

    def evaluate(self, beta: Sequence[float], state: tuple[Any, ...]) -> Any:
        """Return the forecast from the latest values and the outside features: numbers, or a column of rows for each.

        Terms are added one by one, so a row's forecast has the same bits whatever rows it is given with.
        """
        lags = state[: self.lags]
        outside = state[len(state) - self.features.outside_count :]
        if self.levels:
            base = lags[0]
            terms = [1.0, base - self.origin, *(newer - older for newer, older in pairwise(lags))]
        else:
            base = self.origin
            terms = [1.0, *(value - base for value in lags)]
        for left, right in _factor_positions(self.lags, self.degree):
            terms.append(terms[left] * terms[right])
        # The outside features go straight after the constant, as in `table`.
        terms[1:1] = outside
        return base + sum(map(operator.mul, terms, beta))

    def raw_coefficients(self, beta: Sequence[float]) -> dict[str, float]:
        """Rewrite a fitted polynomial in the raw lags, as ``intercept``, ``lag1``, ``lag1*lag2`` ...

        `beta` follows the rows of `table`. Each variable of the basis is linear in the raw lags, so each term is
        multiplied out, and like terms are collected.
        """
        after_outside = 1 + self.features.outside_count
        outside = dict(zip(self.features.outside_names, beta[1:after_outside], strict=True))
        polynomial = [beta[0], *beta[after_outside:]]
        names = _names(self.lags, self.degree)
        if not self.levels and not self.origin:
            return dict(zip(names, polynomial, strict=True)) | outside

        # Start with what was subtracted from the target: lag 1, or the origin.
        raw: dict[Monomial, float] = defaultdict(float)
        if self.levels:
            raw[(0,)] = 1.0
        else:
            raw[()] = self.origin
        terms = _monomials(self.lags, self.degree)
        for term, coefficient in zip(terms, polynomial, strict=True):
            expanded: dict[Monomial, float] = {(): coefficient}
            for variable in term:
                expanded = _multiply(expanded, self._in_raw_lags(variable))
            for raw_term, value in expanded.items():
                raw[raw_term] += value
        return {name: raw[term] for name, term in zip(names, terms, strict=True)} | outside

    def _in_raw_lags(self, variable: int) -> dict[Monomial, float]:
        """Return one variable of the basis as a polynomial in the raw lags."""
        if self.levels and variable:
            return {(variable - 1,): 1.0, (variable,): -1.0}
        return {(variable,): 1.0, (): -self.origin}


def _multiply(left: dict[Monomial, float], right: dict[Monomial, float]) -> dict[Monomial, float]:
    product: dict[Monomial, float] = defaultdict(float)
    for left_term, a in left.items():
        for right_term, b in right.items():
            product[tuple(sorted(left_term + right_term))] += a * b
    return product


@cache
def _names(lags: int, degree: int) -> tuple[str, ...]:
    return tuple(_name_of(term) for term in _monomials(lags, degree))


def _name_of(term: Monomial) -> str:
    """Write (0, 0, 1) as ``lag1^2*lag2``."""
    if not term:
        return "intercept"
    factors = []
    for variable, power in Counter(term).items():
        exponent = f"^{power}" if power > 1 else ""
        factors.append(f"lag{variable + 1}{exponent}")
    return "*".join(factors)
