"""The sums behind each cell's figures and tests of luck, compiled from the functions that measure a run."""

from typing import Any

from walkfold.metrics.performance import deepest_drawdown, sum_returns
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.utils.compiled import allow_in_kernels, kernel, vector_helper

allow_in_kernels(deepest_drawdown)
_sum_returns = vector_helper(sum_returns)


@kernel
def measure(curves: Floats, rates: Floats, edges: Ints, moments: Records, sums: Any, squares: Any) -> None:
    """Sum up each curve's excess returns until ruin.

    Parameters
    ----------
    curves : numpy.ndarray
        Equity, shape (n_cells, n_bars).
    rates : numpy.ndarray
        The risk-free return of each bar after the first.
    edges : numpy.ndarray
        Block b holds the returns into bars ``edges[b]`` up to ``edges[b + 1]``.
    moments : numpy.ndarray
        Output: a record of `MOMENTS` for each curve.
    sums, squares : numpy.ndarray
        Output: each block's sum, and the sum of squares of each group of blocks.
    """
    blocks_per_group = sums.shape[1] // squares.shape[1]
    for cell in range(len(curves)):
        curve = curves[cell]
        overall = moments[cell]
        overall.drawdown, overall.drawdown_bars, end = deepest_drawdown(curve)
        overall.returns = end - 1
        for block in range(sums.shape[1]):
            start = min(edges[block], end)
            stop = min(edges[block + 1], end)
            total, squared, losses = _sum_returns(curve[start - 1 : stop], rates[start - 1 : stop])
            sums[cell, block] = total
            squares[cell, block // blocks_per_group] += squared
            overall.total += total
            overall.squares += squared
            overall.squared_losses += losses
