"""Put a sweep's best cell to the tests of luck."""

import math
from dataclasses import dataclass, replace

import numpy as np

from walkfold.metrics import Judgement, Summary, luck
from walkfold.metrics.conclusion import WORTHWHILE_APPRAISAL
from walkfold.metrics.performance import returns_until_ruin
from walkfold.metrics.relative import regress_on_market
from walkfold.metrics.significance import shape
from walkfold.report import Row, show, show_p
from walkfold.result import Result
from walkfold.sweep.scores import GROUPS, Scores, block_edges
from walkfold.trials import Tally
from walkfold.utils.arrays import Bools, Floats

FEWEST_BARS = 2 * GROUPS
# Cells are regressed on the market this many at a time, to spare memory.
_CELLS_AT_ONCE = 4096
# A t-value from blocks is only near that of the cell's own run, whose significance level may be higher too. So a cell
# is worth running again from this share of the appraisal ratio that an edge needs.
_NEAR_ENOUGH = 0.75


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

    def rows(self, leading: Summary, benchmark: str | None) -> list[Row]:
        """Tabulate the figures.

        Parameters
        ----------
        leading : Summary
            Of the trial that the conclusion is about.
        benchmark : str or None
            What to call the benchmark. None leaves out the tests against it.
        """
        rows: list[Row] = [
            ("Trials", f"{self.trials:,}"),
            ("Effective trials", f"{self.effective_trials:,}"),
            ("p of alpha, allowing for them", show_p(Judgement(leading).pvalue)),
            ("Best Sharpe expected by luck", show(self.sharpe_by_luck, ".2f")),
            ("Deflated Sharpe", show(self.deflated_sharpe, ".1%")),
            ("SPA p, for alpha", show_p(self.spa_pvalue)),
            ("SPA p, against cash", show_p(self.spa_pvalue_cash)),
        ]
        if benchmark:
            rows.append((f"SPA p, against {benchmark}", show_p(self.spa_pvalue_holding)))
        rows.append(("Probability of overfitting", show(self.pbo, ".1%")))
        rows.append(("Minimum track record, years", show(self.years_needed, ",.1f")))
        return rows


def judge(
    best: Result | None,
    scores: Scores,
    benchmark_sums: Floats,
    alphas: Floats,
    tally: Tally,
    earlier_trials: int,
    n_bars: int,
    best_bars: int | None = None,
) -> tuple[Luck, Floats]:
    """Work out a sweep's figures of luck, and the out-of-sample ranks behind its probability of overfitting.

    Parameters
    ----------
    best : Result or None
        The best cell's backtest, or None if no cell traded.
    benchmark_sums : numpy.ndarray
        The excess return of each cell's benchmark in each block, shape (n_cells, BLOCKS).
    alphas : numpy.ndarray
        From `alphas_by_block`.
    earlier_trials : int
        How many of the tally's trials are not in this sweep.
    n_bars : int
        How many bars were scored. With fewer than `FEWEST_BARS`, the trials are only counted.
    best_bars : int, optional
        How many of them the best has, if not all.
    """
    counts = Luck(tally.trials, tally.effective, earlier_trials)
    ranks = np.zeros(0)
    if best is None or n_bars < FEWEST_BARS:
        return counts, ranks

    per_year = best.summary.period.bars_per_year
    returns = returns_until_ruin(best.equity["equity"].to_numpy())
    sharpe = (best.summary.performance.sharpe or 0) / math.sqrt(per_year)
    skew, kurtosis = shape(returns)
    # This is a worthless trial's variance. That among the cells would count the gap between good and bad ones as luck.
    variance = 1 / (best_bars or n_bars)
    by_luck = math.sqrt(variance) * luck.expected_maximum(tally.effective)
    bars_needed = luck.minimum_track_record(sharpe, by_luck, skew, kurtosis)

    # The bootstrap draws runs of n^(1/3) bars, or of the forecast horizon if that is longer. It counts them in blocks.
    run_in_bars = max(n_bars ** (1 / 3), best.summary.config.get("ahead", 1))
    blocks_per_bar = min(luck.BLOCKS / n_bars, 1)
    mean_run = max(run_in_bars * blocks_per_bar, 1)
    has_bars = blocks_with_bars(n_bars)
    excess = scores.sums[:, has_bars]

    if len(scores.sums) > 1:
        ranks = luck.out_of_sample_ranks(scores.group_sums, scores.squares)
    figures = replace(
        counts,
        deflated_sharpe=luck.deflated_sharpe(sharpe, variance, tally.effective, len(returns), skew, kurtosis),
        sharpe_by_luck=by_luck * math.sqrt(per_year),
        years_needed=None if bars_needed is None else bars_needed / per_year,
        pbo=luck.overfitting(ranks) if len(ranks) else None,
        spa_pvalue=luck.spa_pvalue(alphas, mean_run),
        spa_pvalue_holding=luck.spa_pvalue(excess - benchmark_sums[:, has_bars], mean_run),
        spa_pvalue_cash=luck.spa_pvalue(excess, mean_run),
    )
    return figures, ranks


def alphas_by_block(scores: Scores, benchmark_sums: Floats, n_bars: int) -> Floats:
    """Take the market's part out of each cell's returns, leaving a term for each block whose mean is the cell's alpha.

    The arguments are those of `judge`. Blocks without a bar are left out.
    """
    has_bars = blocks_with_bars(n_bars)
    parts = []
    for first in range(0, len(benchmark_sums), _CELLS_AT_ONCE):
        cells = slice(first, first + _CELLS_AT_ONCE)
        _, alphas = regress_on_market(scores.sums[cells, has_bars], benchmark_sums[cells, has_bars])
        parts.append(alphas)
    return np.concatenate(parts)


def blocks_with_bars(n_bars: int) -> Bools:
    """Mark the blocks that are not empty."""
    return np.diff(block_edges(n_bars)) > 0


def rival(alphas: Floats, best: Summary) -> int | None:
    """Return the row of the cell with the most significant alpha, if it may earn a better conclusion than the best.

    In a rising market, the highest Sharpe ratio often belongs to a cell that merely holds.
    """
    judgement = Judgement(best)
    n_blocks = alphas.shape[1]
    if judgement.conclusion == "edge" or n_blocks < FEWEST_BARS:
        return None
    stds = alphas.std(axis=1)
    # A cell whose terms vary only by rounding gets a t-value of 0.
    t_values = alphas.mean(axis=1) * math.sqrt(n_blocks) / np.where(stds > 1e-9, stds, np.inf)
    appraisal = t_values.max() / math.sqrt(judgement.years)
    may_be_edge = appraisal > _NEAR_ENOUGH * judgement.smallest_visible_appraisal
    may_be_inconclusive = judgement.conclusion == "no-edge" and appraisal + judgement.margin > WORTHWHILE_APPRAISAL
    if may_be_edge or may_be_inconclusive:
        return int(t_values.argmax())
    return None
