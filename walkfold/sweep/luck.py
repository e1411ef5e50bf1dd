"""Put a sweep's best cell to the tests of luck."""

import math
from dataclasses import dataclass

import numpy as np

from walkfold.arrays import Floats
from walkfold.result import Result
from walkfold.stats import LEVEL, luck
from walkfold.stats.performance import returns_until_ruin
from walkfold.stats.significance import shape
from walkfold.sweep.scores import BLOCKS, GROUPS, Scores, block_edges

FEWEST_BARS = 2 * GROUPS


@dataclass(frozen=True)
class Luck:
    """Whatever is undefined is None.

    Attributes
    ----------
    found : bool
        Whether the SPA test against cash rejects at 5%, and the deflated Sharpe ratio is above 95%.
    deflated_sharpe : float
        The confidence that the best cell beats `sharpe_by_luck`, the yearly ratio expected of the luckiest trial.
    trials, effective_trials : int
        The distinct cells in the store on this data and these bars; and the same, with near-identical ones as one.
    pbo : float
        The probability of backtest overfitting.
    spa_pvalue, spa_pvalue_holding : float
        Hansen's test that no cell earns more than cash, or than holding.
    years_needed : float
        The track record that would show the best cell's Sharpe ratio to be above `sharpe_by_luck`.
    """

    trials: int
    effective_trials: int
    found: bool = False
    deflated_sharpe: float | None = None
    sharpe_by_luck: float | None = None
    years_needed: float | None = None
    pbo: float | None = None
    spa_pvalue: float | None = None
    spa_pvalue_holding: float | None = None


def judge(
    best: Result | None, own: Scores, held: Floats, trials: Scores, failed: int, bars: int
) -> tuple[Luck, Floats]:
    """Test the sweep's `own` distinct cells, whose benchmarks made `held`. Also returns the ranks behind the PBO."""
    sharpes = trials.figure("sharpe")
    known = np.isfinite(sharpes)
    labels = luck.families(trials.sums[known])
    typical = np.bincount(labels, sharpes[known]) / np.bincount(labels)
    count, effective = len(sharpes) + failed, len(typical) + int(np.sum(~known)) + failed
    if best is None or bars < FEWEST_BARS:
        return Luck(count, effective), np.zeros(0)
    per_year, returns = best.summary.period.bars_per_year, returns_until_ruin(best.equity["equity"].to_numpy())
    sharpe, form = (best.summary.performance.sharpe or 0) / math.sqrt(per_year), shape(returns)
    variance = float(typical.var(ddof=1)) / per_year if len(typical) > 1 else 0.0
    by_luck = math.sqrt(variance) * luck.expected_maximum(effective)
    deflated = luck.deflated_sharpe(sharpe, variance, effective, len(returns), *form)
    needed = luck.minimum_track_record(sharpe, by_luck, *form)
    used, block = np.diff(block_edges(bars)) > 0, max(bars ** (1 / 3) * min(BLOCKS / bars, 1), 1)
    cash, holding = (luck.superior_ability(gains[:, used], block) for gains in (own.sums, own.sums - held))
    ranks = luck.out_of_sample_ranks(own.group_sums, own.squares) if len(own.sums) > 1 else np.zeros(0)
    found = cash is not None and cash < LEVEL and (deflated or 0) > 1 - LEVEL
    pbo = luck.overfitting(ranks) if len(ranks) else None
    figures = (deflated, by_luck * math.sqrt(per_year), needed and needed / per_year, pbo, cash, holding)
    return Luck(count, effective, found, *figures), ranks
