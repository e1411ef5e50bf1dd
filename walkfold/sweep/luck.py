"""Put a sweep's best cell to the tests of luck."""

import math
from dataclasses import dataclass, replace

import numpy as np

from walkfold.metrics import LEVEL, luck
from walkfold.metrics.performance import regress_on_market, returns_until_ruin
from walkfold.metrics.significance import shape
from walkfold.result import Result
from walkfold.sweep.scores import BLOCKS, FIGURES, GROUPS, Scores, block_edges
from walkfold.utils.arrays import Floats

FEWEST_BARS = 2 * GROUPS


@dataclass(frozen=True)
class Luck:
    """The tests of whether the best cell is luck. Whatever is undefined is None.

    Attributes
    ----------
    found : bool
        Whether `spa_pvalue` is below 5%, the deflated Sharpe ratio above 95%, and the best cell has alpha and
        tradable skill of its own. Without skill, drifts that differ by symbol would pass for alpha.
    deflated_sharpe : float
        The confidence that the best cell beats `sharpe_by_luck`.
    sharpe_by_luck : float
        The yearly Sharpe ratio expected of the luckiest trial.
    trials, effective_trials : int
        The distinct cells in the store on this data; and the same, with near-identical ones as one.
    earlier_trials : int
        How many of the trials are from earlier sweeps, and not in this one.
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


@dataclass(frozen=True, eq=False)
class Trials:
    """Every cell that has been tried on the same prices.

    Attributes
    ----------
    count, effective, earlier : int
        How many there are; the same, with near-identical ones as one; and how many are not in this sweep.
    sharpes : numpy.ndarray
        The mean yearly Sharpe ratio of each family of near-identical cells on this sweep's bars.
    other_families : int
        The families that were scored on other bars, whose ratios cannot stand beside those.
    """

    count: int
    effective: int
    sharpes: Floats
    other_families: int = 0
    earlier: int = 0

    @classmethod
    def of(cls, scores: Scores, failed: int) -> "Trials":
        """Count the trials on one stretch of bars, and group the near-identical ones.

        Parameters
        ----------
        scores : Scores
            A line for each distinct cell that finished.
        failed : int
            How many more were tried and failed. Each counts as an effective trial.
        """
        sharpes = scores.figures[:, FIGURES.index("sharpe")]
        known = np.isfinite(sharpes)
        # Families depend on the order of the trials. This one is as good as random, and owes nothing to their keys.
        order = np.flatnonzero(known)[np.argsort(sharpes[known] * 1e4 % 1, kind="stable")]
        labels = luck.families(scores.sums[order])
        typical = np.bincount(labels, sharpes[order]) / np.bincount(labels)
        return cls(len(sharpes) + failed, len(typical) + int(np.sum(~known)) + failed, typical)

    def with_other_bars(self, other: "Trials") -> "Trials":
        """Add trials that count, though their Sharpe ratios cannot stand beside these.

        Parameters
        ----------
        other : Trials
            Those scored on another stretch of the same prices.
        """
        families = self.other_families + len(other.sharpes)
        return Trials(self.count + other.count, self.effective + other.effective, self.sharpes, families)

    def variance(self, bars_per_year: float, bars: int) -> float:
        """Return the variance of the families' ratios per bar. One from other bars has that of a worthless trial.

        Parameters
        ----------
        bars_per_year : float
            Turns the yearly ratios into ratios per bar.
        bars : int
            How many were scored. A worthless trial's ratio has a variance of one over this.
        """
        degrees = max(len(self.sharpes) - 1, 0)
        squares = float(self.sharpes.var(ddof=1)) / bars_per_year * degrees if degrees else 0.0
        return (squares + self.other_families / bars) / max(degrees + self.other_families, 1)


def judge(best: Result | None, scores: Scores, held: Floats, trials: Trials, bars: int) -> tuple[Luck, Floats]:
    """Test whether a sweep's best cell is luck. Also returns the ranks behind the PBO.

    Parameters
    ----------
    best : Result or None
        The best cell's backtest, or None if no cell traded.
    scores : Scores
        This sweep's distinct cells.
    held : numpy.ndarray
        Cells by blocks: the excess return of holding each of those cells' symbols.
    trials : Trials
        All that has been tried on these prices, in earlier sweeps too.
    bars : int
        How many were scored. With fewer than `FEWEST_BARS`, the trials are only counted.
    """
    if best is None or bars < FEWEST_BARS:
        return Luck(trials.count, trials.effective, trials.earlier), np.zeros(0)
    per_year, returns = best.summary.period.bars_per_year, returns_until_ruin(best.equity["equity"].to_numpy())
    sharpe, form = (best.summary.performance.sharpe or 0) / math.sqrt(per_year), shape(returns)
    variance = trials.variance(per_year, bars)
    by_luck = math.sqrt(variance) * luck.expected_maximum(trials.effective)
    needed = luck.minimum_track_record(sharpe, by_luck, *form)
    used = np.diff(block_edges(bars)) > 0
    block = max(max(bars ** (1 / 3), best.summary.config.get("ahead", 1)) * min(BLOCKS / bars, 1), 1)
    made, held = scores.sums[:, used], held[:, used]
    ranks = luck.out_of_sample_ranks(scores.group_sums, scores.squares) if len(scores.sums) > 1 else np.zeros(0)
    outcome = Luck(
        trials=trials.count,
        effective_trials=trials.effective,
        earlier_trials=trials.earlier,
        deflated_sharpe=luck.deflated_sharpe(sharpe, variance, trials.effective, len(returns), *form),
        sharpe_by_luck=by_luck * math.sqrt(per_year),
        years_needed=needed and needed / per_year,
        pbo=luck.overfitting(ranks) if len(ranks) else None,
        spa_pvalue=luck.spa_pvalue(_beyond_market(made, held), block),
        spa_pvalue_holding=luck.spa_pvalue(made - held, block),
        spa_pvalue_cash=luck.spa_pvalue(made, block),
    )
    return replace(outcome, found=tests_passed(outcome, best) == 2 and not best.summary.lacks_skill), ranks


def tests_passed(figures: Luck, best: Result) -> int:
    """Count the tests of alpha and of the deflated Sharpe ratio. SPA speaks of any cell, the best or another.

    Parameters
    ----------
    figures : Luck
        Gives the SPA p-value and the deflated Sharpe ratio.
    best : Result
        The best cell. It fails the first test if it owes all to the market, and the second if it was ruined.
    """
    relative = best.summary.relative
    has_alpha = (figures.spa_pvalue or 1) < LEVEL and not (relative and relative.owes_all_to_market)
    return int(has_alpha) + int((figures.deflated_sharpe or 0) > 1 - LEVEL and not best.summary.ruin)


def _beyond_market(made: Floats, held: Floats) -> Floats:
    """Take the market's part out of each cell's returns, a few thousand cells at a time to spare memory."""
    parts = (slice(first, first + 4096) for first in range(0, len(made), 4096))
    return np.concatenate([regress_on_market(made[part], held[part])[1] for part in parts])
