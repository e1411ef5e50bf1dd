"""Put a sweep's best cell to the tests of luck."""

import math
from dataclasses import dataclass, replace

import numpy as np

from walkfold.metrics import Judgement, Summary, luck
from walkfold.metrics.conclusion import WORTHWHILE_APPRAISAL
from walkfold.metrics.performance import returns_until_ruin
from walkfold.metrics.relative import regress_on_market
from walkfold.metrics.significance import shape
from walkfold.result import Result
from walkfold.sweep.scores import GROUPS, Scores, block_edges
from walkfold.trials import Tally
from walkfold.utils.arrays import Floats

FEWEST_BARS = 2 * GROUPS


@dataclass(frozen=True)
class Luck:
    """The tests of whether the best cell is luck. Whatever is undefined is None.

    Attributes
    ----------
    found : bool
        Whether the sweep's conclusion, which allows for the trials, is ``edge``.
    deflated_sharpe : float
        The confidence that the best cell beats `sharpe_by_luck`.
    sharpe_by_luck : float
        The yearly Sharpe ratio expected of the luckiest trial.
    trials, effective_trials : int
        The distinct settings tried on these prices; and how many independent ones would give luck the same chance.
    earlier_trials : int
        How many of the trials are from earlier sweeps and runs, and not in this sweep.
    pbo : float
        The probability of backtest overfitting.
    spa_pvalue : float
        Hansen's test that no cell has alpha: a mean return above its beta times that of holding.
    spa_pvalue_cash, spa_pvalue_holding : float
        The same test that no cell earns more than cash, or than holding.
    years_needed : float
        The track record that would show the best cell's Sharpe ratio to be above `sharpe_by_luck`.
    """

    trials: int
    effective_trials: int
    earlier_trials: int
    found: bool = False
    deflated_sharpe: float | None = None
    sharpe_by_luck: float | None = None
    years_needed: float | None = None
    pbo: float | None = None
    spa_pvalue: float | None = None
    spa_pvalue_holding: float | None = None
    spa_pvalue_cash: float | None = None


def judge(
    best: Result | None, scores: Scores, held: Floats, gains: Floats, tally: Tally, earlier: int, bars: int
) -> tuple[Luck, Floats]:
    """Work out a sweep's figures of luck. Also returns the ranks behind the PBO.

    Parameters
    ----------
    best : Result or None
        The best cell's backtest, or None if no cell traded.
    held : numpy.ndarray
        The excess return of holding each of those cells' symbols, shape (n_cells, BLOCKS).
    gains : numpy.ndarray
        From `beyond_market`.
    earlier : int
        How many of the tally's trials are not in this sweep.
    bars : int
        How many were scored. With fewer than `FEWEST_BARS`, the trials are only counted.
    """
    counts = Luck(tally.trials, tally.effective, earlier)
    if best is None or bars < FEWEST_BARS:
        return counts, np.zeros(0)
    per_year, returns = best.summary.period.bars_per_year, returns_until_ruin(best.equity["equity"].to_numpy())
    sharpe, form = (best.summary.performance.sharpe or 0) / math.sqrt(per_year), shape(returns)
    # This is a worthless trial's variance. That among the cells would count the gap between good and bad ones as luck.
    variance = 1 / bars
    by_luck = math.sqrt(variance) * luck.expected_maximum(tally.effective)
    needed = luck.minimum_track_record(sharpe, by_luck, *form)
    used = np.diff(block_edges(bars)) > 0
    block = max(max(bars ** (1 / 3), best.summary.config.get("ahead", 1)) * min(luck.BLOCKS / bars, 1), 1)
    made, market = scores.sums[:, used], held[:, used]
    ranks = luck.out_of_sample_ranks(scores.group_sums, scores.squares) if len(scores.sums) > 1 else np.zeros(0)
    figures = replace(
        counts,
        deflated_sharpe=luck.deflated_sharpe(sharpe, variance, tally.effective, len(returns), *form),
        sharpe_by_luck=by_luck * math.sqrt(per_year),
        years_needed=needed and needed / per_year,
        pbo=luck.overfitting(ranks) if len(ranks) else None,
        spa_pvalue=luck.spa_pvalue(gains, block),
        spa_pvalue_holding=luck.spa_pvalue(made - market, block),
        spa_pvalue_cash=luck.spa_pvalue(made, block),
    )
    return figures, ranks


def beyond_market(scores: Scores, held: Floats, bars: int) -> Floats:
    """Take the market's part out of each cell's returns by block, a few thousand cells at a time to spare memory.

    Parameters
    ----------
    scores, held, bars
        As for `judge`. Blocks without a bar are left out.
    """
    used = np.diff(block_edges(bars)) > 0
    parts = (slice(first, first + 4096) for first in range(0, len(held), 4096))
    return np.concatenate([regress_on_market(scores.sums[part, used], held[part, used])[1] for part in parts])


def rival(gains: Floats, best: Summary) -> int | None:
    """Return the row of the cell with the most significant alpha, if it may earn a better conclusion than the best.

    In a rising market, the highest Sharpe ratio often belongs to a cell that merely holds.
    """
    judgement = Judgement(best)
    if judgement.conclusion == "edge" or gains.shape[1] < FEWEST_BARS:
        return None
    deviations = gains.std(axis=1)
    t_values = gains.mean(axis=1) * math.sqrt(gains.shape[1]) / np.where(deviations > 1e-9, deviations, np.inf)
    appraisal = t_values.max() / math.sqrt(judgement.years)
    # This t-value is only near that of the cell's own run, whose level may be higher too.
    may_be_edge = appraisal > 0.75 * judgement.smallest_visible_appraisal
    may_be_open = judgement.conclusion == "no-edge" and appraisal + judgement.margin > WORTHWHILE_APPRAISAL
    return int(t_values.argmax()) if may_be_edge or may_be_open else None
