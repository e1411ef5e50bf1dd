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
        Equity, cells by bars.
    rates : numpy.ndarray
        The risk-free return of each bar after the first.
    edges : numpy.ndarray
        Block b holds the returns into bars ``edges[b]`` up to ``edges[b + 1]``.
    moments : numpy.ndarray
        Gets a record of `MOMENTS` for each curve.
    sums, squares : numpy.ndarray
        Get each block's sum, and the sum of squares of each group of blocks.
    """
    per_group = sums.shape[1] // squares.shape[1]
    for cell in range(len(curves)):
        curve, whole = curves[cell], moments[cell]
        whole.drawdown, whole.drawdown_bars, end = deepest_drawdown(curve)
        whole.returns = end - 1
        for block in range(sums.shape[1]):
            first, last = min(edges[block], end), min(edges[block + 1], end)
            total, squared, losses = _sum_returns(curve[first - 1 : last], rates[first - 1 : last])
            sums[cell, block] = total
            squares[cell, block // per_group] += squared
            whole.total += total
            whole.squares += squared
            whole.squared_losses += losses
