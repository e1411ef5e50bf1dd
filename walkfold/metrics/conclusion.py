"""The one place that decides whether a result is an edge. Every verdict puts what is decided here into words."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Literal

from walkfold.metrics.performance import ratio
from walkfold.metrics.significance import FEWEST, LEVEL, NORMAL

if TYPE_CHECKING:
    from walkfold.metrics.summary import Summary

Conclusion = Literal["edge", "suspect", "no-edge", "inconclusive"]

WORTHWHILE_APPRAISAL = 0.5
"""The smallest edge that counts as one, as a yearly appraisal ratio."""

_ONE_SIDED = NORMAL.inv_cdf(1 - LEVEL)
# Holding leaves this much of its volatility unexplained, by its first bar and by the cash that whole shares leave.
_MOST_RESIDUAL_OF_HOLDING = 0.03
_MOST_AUTOCORRELATION = 0.2
_MOST_SHARPE = 5
_DAYS_A_YEAR = 252
_MOST_R2 = 0.1
# Bounce alone can explain up to half of a return's variance.
_MOST_R2_WITH_BOUNCE = 0.5
_MOST_REFUSED = 0.1
_MOST_FROM_AVERAGE_WEIGHTS = 2 / 3


class Cause(StrEnum):
    """What else could have made an apparent edge, with the most definite first."""

    DECIDING_CLOSE = "deciding-close"
    REFUSED_ORDERS = "refused-orders"
    INTEREST = "interest"
    SMOOTHED_PRICES = "smoothed-prices"
    BOUNCE = "bounce"
    STOP_PRICES = "stop-prices"
    LEAK = "leak"
    SURVIVORS = "survivors"


@dataclass(frozen=True)
class Judgement:
    """The conclusion of a run, and the steps that lead to it.

    Attributes
    ----------
    summary : Summary
        The run's figures.
    """

    summary: "Summary"

    @property
    def conclusion(self) -> Conclusion:
        if self.summary.ruin or self.copies_benchmark:
            return "no-edge"
        if self.is_significant and self.summary.pnl.net > 0:
            return "suspect" if self.causes else "edge"
        largest = self.largest_appraisal
        return "no-edge" if largest is not None and largest < WORTHWHILE_APPRAISAL else "inconclusive"

    @property
    def trials(self) -> int:
        selection = self.summary.confidence.selection
        return selection.trials if selection else 1

    @property
    def effective_trials(self) -> int:
        selection = self.summary.confidence.selection
        return (selection.effective_trials or selection.trials) if selection else 1

    @property
    def has_skill(self) -> bool:
        """Whether the forecasts show skill at the prices that orders really get."""
        return bool(self.summary.skill and self.summary.skill.tradable)

    @property
    def level(self) -> float:
        """The one-sided level for alpha. It is stricter where no skill explains the profit."""
        return LEVEL if self.has_skill else LEVEL / 2

    @property
    def level_for_each(self) -> float:
        """The level that one trial must meet, so that the luckiest of them all meets it as rarely as `level` says."""
        return float(1 - (1 - self.level) ** (1 / self.effective_trials))

    @property
    def alpha_t(self) -> float | None:
        return self.summary.relative.alpha_t if self.summary.relative else None

    @property
    def alpha_pvalue(self) -> float | None:
        """One-sided, as if this were the only trial."""
        return None if self.alpha_t is None else NORMAL.cdf(-self.alpha_t)

    @property
    def pvalue(self) -> float | None:
        """How often the luckiest of as many worthless trials would show this much alpha (Sidak's correction)."""
        return None if self.alpha_pvalue is None else 1 - (1 - self.alpha_pvalue) ** self.effective_trials

    @property
    def is_significant(self) -> bool:
        return self.passes(self.alpha_pvalue)

    def passes(self, pvalue: float | None) -> bool:
        """Tell whether an alpha would be significant, among as many trials.

        Parameters
        ----------
        pvalue : float or None
            One-sided, as `Robustness` has them.
        """
        return pvalue is not None and pvalue < self.level_for_each

    @property
    def copies_benchmark(self) -> bool:
        """Whether its returns are all but a fixed multiple of the benchmark's, so that any alpha is rounding."""
        summary, relative = self.summary, self.summary.relative
        if not (relative and relative.beta and summary.orders.filled and summary.period.bars >= FEWEST):
            return False
        if relative.alpha_pvalue is None:
            return True
        residual = ratio(relative.alpha, relative.appraisal_ratio)
        return residual is not None and residual < _MOST_RESIDUAL_OF_HOLDING * (summary.performance.volatility or 0)

    @property
    def years(self) -> float:
        return self.summary.period.bars / self.summary.period.bars_per_year

    @property
    def appraisal(self) -> float:
        """The appraisal ratio that alpha's t-value implies, so that it allows for autocorrelation as the test does."""
        return (self.alpha_t or 0) / math.sqrt(self.years)

    @property
    def largest_appraisal(self) -> float | None:
        """The largest appraisal ratio that the data allow, at 95%."""
        return None if self.alpha_t is None else self.appraisal + self.margin

    @property
    def margin(self) -> float:
        """How far above the observed appraisal ratio the true one may lie, at 95%."""
        return _ONE_SIDED / math.sqrt(self.years)

    @property
    def smallest_visible_appraisal(self) -> float:
        """The appraisal ratio that would just have been significant."""
        return -NORMAL.inv_cdf(self.level_for_each) / math.sqrt(self.years)

    @property
    def years_to_show(self) -> float:
        """How long a record would make the observed alpha significant. Infinite unless that is above zero."""
        return self.years * (self.smallest_visible_appraisal / self.appraisal) ** 2 if self.appraisal > 0 else math.inf

    @property
    def years_to_rule_out(self) -> float:
        """How long a record with the observed alpha would rule an edge out. Infinite if that alpha is worthwhile."""
        shortfall = WORTHWHILE_APPRAISAL - self.appraisal
        return (_ONE_SIDED / shortfall) ** 2 if shortfall > 0 else math.inf

    @property
    def causes(self) -> list[Cause]:
        """List what is likelier than an edge to have made a significant alpha."""
        summary, figures, orders = self.summary, self.summary.robustness, self.summary.orders
        applies = {
            Cause.DECIDING_CLOSE: summary.trading.at_deciding_close,
            Cause.REFUSED_ORDERS: orders.refused > 0 and orders.refused >= _MOST_REFUSED * orders.sent,
            Cause.INTEREST: self._vanishes(figures.without_extra_interest),
            Cause.SMOOTHED_PRICES: (figures.autocorrelation or 0) > _MOST_AUTOCORRELATION,
            Cause.BOUNCE: 0 < (summary.pnl.break_even_bps or 0) < (figures.half_spread_bps or 0),
            Cause.STOP_PRICES: self._vanishes(figures.stops_at_close),
            Cause.SURVIVORS: self._rests_on_survivors,
        }
        is_explained = applies[Cause.INTEREST] or applies[Cause.SMOOTHED_PRICES] or applies[Cause.BOUNCE]
        applies[Cause.LEAK] = (self.is_too_accurate or self._is_too_steady) and not is_explained
        return [cause for cause in Cause if applies[cause]]

    def _vanishes(self, pvalue: float | None) -> bool:
        return pvalue is not None and not self.passes(pvalue)

    @property
    def is_too_accurate(self) -> bool:
        """Whether the forecasts explain more than honest ones of traded prices do."""
        skill, errors = self.summary.skill, self.summary.forecast
        if not (skill and errors and errors.rmse is not None and errors.naive_rmse):
            return False
        # The mean of a short window is so noisy that anything beats it.
        r2 = min(skill.r2_oos or 0, 1 - (errors.rmse / errors.naive_rmse) ** 2)
        return r2 > (_MOST_R2_WITH_BOUNCE if self.summary.robustness.half_spread_bps else _MOST_R2)

    @property
    def _is_too_steady(self) -> bool:
        """Intraday bars give many more bets in a year, so they are allowed as much for each bar as daily ones are."""
        period = self.summary.period
        more_bets = max(period.bars_per_year / _DAYS_A_YEAR, 1) if period.is_intraday else 1
        return (self.summary.performance.sharpe or 0) > _MOST_SHARPE * math.sqrt(more_bets)

    @property
    def _rests_on_survivors(self) -> bool:
        figures = self.summary.robustness
        is_timed = figures.weights_timing is not None and figures.weights_timing < LEVEL
        return (figures.average_weights_share or 0) > _MOST_FROM_AVERAGE_WEIGHTS and not is_timed


def standing(summary: "Summary") -> tuple[bool, int, float]:
    """Return a key that orders runs by their case for an edge. One that never traded has the weakest."""
    judgement = Judgement(summary)
    rank = ("no-edge", "inconclusive", "suspect", "edge").index(judgement.conclusion)
    return summary.orders.filled > 0, rank, judgement.alpha_t or 0.0
