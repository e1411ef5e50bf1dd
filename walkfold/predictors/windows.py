"""Least squares on many windows of one series, compiled. The method and its tests of soundness are those of `nested`.

Term j of row i is ``data[offsets[j] + i]``; the constant is first and the target last.
`blocks` holds the cross-products of aligned blocks of rows, from `block_products`, and may be empty. Of each symmetric
matrix, only the lower triangle is filled.
"""

import math

import numpy as np

from walkfold.predictors.nested import MAX_INFLATION
from walkfold.utils.arrays import Floats, Ints
from walkfold.utils.compiled import helper, kernel, vector_helper

BLOCK = 512
"""Long windows are pieced together from the products of aligned blocks of this many rows."""
# This bounds the memory of the windows that share their rows' products.
_MOST_SHARING = 250


@vector_helper
def _add_rows(data: Floats, offsets: Ints, start: int, stop: int, products: Floats) -> None:
    """Add the cross-products of some rows to a lower triangle, two at a time to halve the loads."""
    # Unsigned indices need no check for wrapping round, so the inner loop can be vectorised.
    count = np.uint64(max(stop - start, 0))
    for j in range(len(offsets)):
        term_j = np.uint64(offsets[j] + start)
        for k in range(0, j + 1, 2):
            term_k = np.uint64(offsets[k] + start)
            term_after_k = np.uint64(offsets[min(k + 1, j)] + start)
            first_sum = second_sum = 0.0
            for row in range(count):
                first_sum += data[term_j + row] * data[term_k + row]
                second_sum += data[term_j + row] * data[term_after_k + row]
            products[j, k] += first_sum
            if k < j:
                products[j, k + 1] += second_sum


@helper
def _add_matrix(source: Floats, total: Floats) -> None:
    for j in range(len(total)):
        for k in range(j + 1):
            total[j, k] += source[j, k]


@helper
def _sum_products(data: Floats, offsets: Ints, blocks: Floats, start: int, stop: int, products: Floats) -> None:
    """Fill `products` for some rows: from the stored blocks that lie within them, and row by row at both ends."""
    products.fill(0.0)
    first_block = (start + BLOCK - 1) // BLOCK
    stop_block = min(stop // BLOCK, len(blocks))
    if first_block < stop_block:
        _add_rows(data, offsets, start, first_block * BLOCK, products)
        for block in range(first_block, stop_block):
            _add_matrix(blocks[block], products)
        start = stop_block * BLOCK
    _add_rows(data, offsets, start, stop, products)


@helper
def _factorise(products: Floats, lower: Floats, w: Floats) -> bool:
    """Fill in the Cholesky factor `lower` and its inverse `w`, a row of each at a time.

    Returns whether they are sound: the matrix is positive definite, and its variance inflation factors add up to less
    than `MAX_INFLATION`.
    """
    inflation = 0.0
    for j in range(len(products)):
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
    """Fill in the mean squared test error of each model, or NaN where cancellation has spoiled the sum.

    The error is v T v', as in `nested`. Models go from the largest to the smallest, so that each only adds to `v` the
    variables that the one before still used.
    """
    size = len(w)
    target = size - 1
    previous_size = size
    v.fill(0.0)
    for model in range(len(sizes) - 1, -1, -1):
        for j in range(sizes[model], previous_size):
            for k in range(j + 1):
                v[k] += lower[target, j] * w[j, k]
        previous_size = sizes[model]
        squares = diagonal = 0.0
        for j in range(size):
            off_diagonal = 0.0
            for k in range(j):
                off_diagonal += tests[j, k] * v[k]
            diagonal += v[j] * v[j] * tests[j, j]
            squares += 2 * v[j] * off_diagonal
        squares += diagonal
        if squares * MAX_INFLATION > diagonal:
            # The constant's product with itself counts the rows.
            errors[model] = squares / tests[0, 0]
        else:
            errors[model] = math.nan


@kernel
def block_products(data: Floats, offsets: Ints, blocks: Floats) -> None:
    """Add the cross-products of each block of rows, from row 0 on, to `blocks`, which starts as zeros."""
    for block in range(len(blocks)):
        _add_rows(data, offsets, block * BLOCK, (block + 1) * BLOCK, blocks[block])


@kernel
def score_windows(
    data: Floats,
    offsets: Ints,
    blocks: Floats,
    starts: Ints,
    edges: Ints,
    membership: Floats,
    sizes: Ints,
    errors: Floats,
) -> None:
    """Cross-validate a nested family of models on windows that are all divided alike.

    Each stretch of a window is multiplied out once, and the folds add up those that they hold.

    Parameters
    ----------
    starts : numpy.ndarray
        Each window's first row.
    edges, membership : numpy.ndarray
        The folds, as `Folds.stretches` gives them.
    sizes : numpy.ndarray
        How many of the terms each model has, rising.
    errors : numpy.ndarray
        NaN, with shape (n_windows, n_folds, n_models). It receives each mean squared error that is sound.
    """
    size = len(offsets)
    n_stretches = len(edges) - 1
    n_folds = errors.shape[1]
    # One allocation holds the products of each stretch, and then four working matrices.
    matrices = np.empty((n_stretches + 4, size, size))
    trains = matrices[-1]
    tests = matrices[-2]
    lower = matrices[-3]
    w = matrices[-4]
    v = np.empty(size)
    for window in range(len(starts)):
        for stretch in range(n_stretches):
            start = starts[window] + edges[stretch]
            stop = starts[window] + edges[stretch + 1]
            _sum_products(data, offsets, blocks, start, stop, matrices[stretch])
        for fold in range(n_folds):
            trains.fill(0.0)
            tests.fill(0.0)
            for stretch in range(n_stretches):
                if membership[fold, stretch]:
                    _add_matrix(matrices[stretch], trains)
                if membership[n_folds + fold, stretch]:
                    _add_matrix(matrices[stretch], tests)
            if _factorise(trains, lower, w):
                _test_errors(lower, w, tests, sizes, v, errors[window, fold])


@kernel
def fit_windows(data: Floats, offsets: Ints, blocks: Floats, starts: Ints, stops: Ints, fits: Floats) -> None:
    """Fit one model to each window, the rows ``range(starts[i], stops[i])``.

    `fits` is NaN, with shape (n_windows, n_terms + 1). Where a fit is sound, its row receives the coefficients and then
    the sum of squared residuals.

    Windows that all hold one row are cut there into a head and a tail. Each head is the next one's plus a few earlier
    rows, and each tail is the previous one's plus a few later rows. So a row is multiplied out only a few times,
    however many windows it is in, and nothing is ever subtracted.
    """
    size = len(offsets)
    target = size - 1
    matrices = np.empty((min(len(starts), _MOST_SHARING) + 3, size, size))
    tail = matrices[-1]
    lower = matrices[-2]
    w = matrices[-3]
    first = 0
    while first < len(starts):
        count = _count_sharing(starts, stops, first)
        _sum_products(data, offsets, blocks, starts[first + count - 1], stops[first], matrices[count - 1])
        for k in range(count - 2, -1, -1):
            _sum_products(data, offsets, blocks, starts[first + k], starts[first + k + 1], matrices[k])
            _add_matrix(matrices[k + 1], matrices[k])
        tail.fill(0.0)
        for k in range(count):
            window = first + k
            _add_rows(data, offsets, stops[max(window - 1, first)], stops[window], tail)
            _add_matrix(tail, matrices[k])
            if _factorise(matrices[k], lower, w):
                residual_norm = lower[target, target]
                for term in range(target):
                    fits[window, term] = -residual_norm * w[target, term]
                fits[window, target] = residual_norm * residual_norm
        first += count


@helper
def _count_sharing(starts: Ints, stops: Ints, first: int) -> int:
    """Count the windows from `first` on that move only forward, and begin by the end of that one."""
    last = first + 1
    while last < min(len(starts), first + _MOST_SHARING):
        if not starts[last - 1] <= starts[last] <= stops[first] or stops[last] < stops[last - 1]:
            break
        last += 1
    return last - first
