"""Least squares on many windows of one series, compiled. The method and its tests of soundness are those of `nested`.

No table of rows is built. Term j of row i is ``data[offsets[j] + i]``; the constant is first and the target last.
"""

import math

import numpy as np

from walkfold.predictors.nested import MAX_INFLATION
from walkfold.utils.arrays import Floats, Ints
from walkfold.utils.compiled import helper, kernel, vector_helper

BLOCK = 512
"""Long windows are pieced together from the products of aligned blocks of this many rows."""


@vector_helper
def _add_rows(data: Floats, offsets: Ints, start: int, stop: int, products: Floats) -> None:
    """Add the cross-products of some rows to a lower triangle, two at a time to halve the loads."""
    count = np.uint64(max(stop - start, 0))
    for j in range(len(offsets)):
        x = np.uint64(offsets[j] + start)
        for k in range(0, j + 1, 2):
            y, z = np.uint64(offsets[k] + start), np.uint64(offsets[min(k + 1, j)] + start)
            first = second = 0.0
            for row in range(count):
                first += data[x + row] * data[y + row]
                second += data[x + row] * data[z + row]
            products[j, k] += first
            if k < j:
                products[j, k + 1] += second


@helper
def _add_matrix(source: Floats, total: Floats) -> None:
    for j in range(len(total)):
        for k in range(j + 1):
            total[j, k] += source[j, k]


@helper
def _products(data: Floats, offsets: Ints, blocks: Floats, start: int, stop: int, products: Floats) -> None:
    products.fill(0.0)
    first, last = (start + BLOCK - 1) // BLOCK, min(stop // BLOCK, len(blocks))
    if first < last:
        _add_rows(data, offsets, start, first * BLOCK, products)
        for block in range(first, last):
            _add_matrix(blocks[block], products)
        start = last * BLOCK
    _add_rows(data, offsets, start, stop, products)


@helper
def _factorise(products: Floats, lower: Floats, w: Floats) -> bool:
    """Find the Cholesky factor and its inverse, and tell whether they are sound."""
    size, inflation = len(products), 0.0
    for j in range(size):
        for k in range(j + 1):
            rest = products[j, k]
            for m in range(k):
                rest -= lower[j, m] * lower[k, m]
            if k < j:
                lower[j, k] = rest * w[k, k]
            elif rest > 0:
                lower[j, j] = math.sqrt(rest)
            else:
                return False
        w[j, j] = 1 / lower[j, j]
        inflation += w[j, j] * w[j, j] * products[j, j]
        for k in range(j):
            total = 0.0
            for m in range(k, j):
                total -= lower[j, m] * w[m, k]
            w[j, k] = total * w[j, j]
            inflation += w[j, k] * w[j, k] * products[k, k]
    return inflation < MAX_INFLATION


@helper
def _test_errors(lower: Floats, w: Floats, tests: Floats, sizes: Ints, v: Floats, errors: Floats) -> None:
    """Fill in the mean squared test error of each model, largest first, or NaN where the sum has cancelled."""
    size = reached = len(w)
    v.fill(0.0)
    for model in range(len(sizes) - 1, -1, -1):
        for j in range(sizes[model], reached):
            for k in range(j + 1):
                v[k] += lower[size - 1, j] * w[j, k]
        reached, squares, diagonal = sizes[model], 0.0, 0.0
        for j in range(size):
            across = 0.0
            for k in range(j):
                across += tests[j, k] * v[k]
            diagonal += v[j] * v[j] * tests[j, j]
            squares += 2 * v[j] * across
        squares += diagonal
        errors[model] = squares / tests[0, 0] if squares * MAX_INFLATION > diagonal else math.nan


@kernel
def block_products(data: Floats, offsets: Ints, blocks: Floats) -> None:
    """Work out the cross-products of each block of rows.

    Parameters
    ----------
    data, offsets : numpy.ndarray
        The terms.
    blocks : numpy.ndarray
        Zeros, to which a matrix is added for each block from row 0 on.
    """
    for block in range(len(blocks)):
        _add_rows(data, offsets, block * BLOCK, (block + 1) * BLOCK, blocks[block])


@kernel
def score_windows(
    data: Floats, offsets: Ints, blocks: Floats, starts: Ints, edges: Ints, members: Floats, sizes: Ints, errors: Floats
) -> None:
    """Cross-validate a nested family of models on windows that are all divided alike.

    Parameters
    ----------
    data, offsets : numpy.ndarray
        The terms of the largest model.
    blocks : numpy.ndarray
        From `block_products`. There may be none.
    starts : numpy.ndarray
        Each window's first row.
    edges, members : numpy.ndarray
        The folds, as `Folds.stretches` gives them.
    sizes : numpy.ndarray
        How many of the terms each model has, rising.
    errors : numpy.ndarray
        NaN, by window, fold and model. It gets each mean squared error that is sound.
    """
    size, stretches, folds = len(offsets), len(edges) - 1, errors.shape[1]
    space = np.empty((stretches + 4, size, size))
    trains, tests, lower, w, v = space[-1], space[-2], space[-3], space[-4], np.empty(size)
    for window in range(len(starts)):
        for piece in range(stretches):
            _products(
                data, offsets, blocks, starts[window] + edges[piece], starts[window] + edges[piece + 1], space[piece]
            )
        for fold in range(folds):
            trains.fill(0.0)
            tests.fill(0.0)
            for piece in range(stretches):
                if members[fold, piece]:
                    _add_matrix(space[piece], trains)
                if members[folds + fold, piece]:
                    _add_matrix(space[piece], tests)
            if _factorise(trains, lower, w):
                _test_errors(lower, w, tests, sizes, v, errors[window, fold])


@kernel
def fit_windows(data: Floats, offsets: Ints, blocks: Floats, starts: Ints, stops: Ints, fits: Floats) -> None:
    """Fit one model to each window.

    Parameters
    ----------
    data, offsets : numpy.ndarray
        Its terms.
    blocks : numpy.ndarray
        From `block_products`. There may be none.
    starts, stops : numpy.ndarray
        Each window's first row, and the one after its last.
    fits : numpy.ndarray
        NaN, by window and term. Where a fit is sound it gets the coefficients, and last the sum of squared residuals.
    """
    size = len(offsets)
    space = np.empty((3, size, size))
    products, lower, w = space[0], space[1], space[2]
    for window in range(len(starts)):
        _products(data, offsets, blocks, starts[window], stops[window], products)
        if _factorise(products, lower, w):
            spread = lower[size - 1, size - 1]
            for term in range(size - 1):
                fits[window, term] = -spread * w[size - 1, term]
            fits[window, size - 1] = spread * spread
