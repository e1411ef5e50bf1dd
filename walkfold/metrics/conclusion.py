"""The one place that decides whether a result is an edge. Every verdict puts what is decided here into words."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Literal

from walkfold.metrics.performance import ratio
from walkfold.metrics.significance import FEWEST, LEVEL, NORMAL, for_short_record

if TYPE_CHECKING:
    from walkfold.metrics.summary import Summary

Conclusion = Literal["edge", "suspect", "no-edge", "inconclusive"]

WORTHWHILE_APPRAISAL = 0.5
"""The smallest edge that counts as one, as a yearly appraisal ratio."""

_CRITICAL_Z = NORMAL.inv_cdf(1 - LEVEL)
# Even buy and hold leaves this share of its volatility unexplained by beta: it is flat on its first bar, and whole
# shares leave some cash.
_MOST_RESIDUAL_OF_HOLDING = 0.03
_DAYS_A_YEAR = 252

# Beyond these limits, an apparent edge is suspect.
_MOST_AUTOCORRELATION = 0.2
_MOST_SHARPE = 5
_MOST_R2 = 0.1
# Bounce alone can explain up to half of a return's variance.
_MOST_R2_WITH_BOUNCE = 0.5
_MOST_REFUSED = 0.1
_MOST_FROM_AVERAGE_WEIGHTS = 2 / 3


class Cause(StrEnum):
    """What else could have made an apparent edge, with the most definite first."""

    SUSPECT_RUN = "suspect-run"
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
    """The conclusion of a run, and the steps that lead to it."""

    summary: "Summary"

    @property
    def conclusion(self) -> Conclusion:
        if self.summary.ruin or self.copies_benchmark:
            return "no-edge"
        if self.is_significant and self.summary.pnl.net > 0:
            if self.summary.lacks_benchmark:
                # Holding the market would pass against cash.
                return "inconclusive"
            return "suspect" if self.causes else "edge"
        largest = self.largest_appraisal
        if largest is not None and largest < WORTHWHILE_APPRAISAL:
            return "no-edge"
        return "inconclusive"

    @property
    def trials(self) -> int:
        selection = self.summary.confidence.selection
        return selection.trials if selection else 1

    @property
    def effective_trials(self) -> int:
        selection = self.summary.confidence.selection
        if selection is None:
            return 1
        return selection.effective_trials or selection.trials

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
        """The level for one trial that keeps the family-wise error rate of all at `level` (Sidak's correction)."""
        return float(1 - (1 - self.level) ** (1 / self.effective_trials))

    @property
    def alpha_t(self) -> float | None:
        """Alpha's t-value. That of returns from elsewhere allows for their number, often only a few dozen months."""
        summary = self.summary
        t_value = summary.relative.alpha_t if summary.relative else None
        if t_value is None or summary.has_books:
            return t_value
        return for_short_record(t_value, summary.period.bars)

    @property
    def alpha_pvalue(self) -> float | None:
        """One-sided, as if this were the only trial."""
        t_value = self.alpha_t
        if t_value is None:
            return None
        return NORMAL.cdf(-t_value)

    @property
    def pvalue(self) -> float | None:
        """How often the luckiest of as many worthless trials would show this much alpha (Sidak's correction)."""
        single = self.alpha_pvalue
        if single is None:
            return None
        return 1 - (1 - single) ** self.effective_trials

    @property
    def is_significant(self) -> bool:
        return self.passes(self.alpha_pvalue)

    def passes(self, pvalue: float | None) -> bool:
        """Tell whether a one-sided p-value of alpha is significant, allowing for the trials."""
        return pvalue is not None and pvalue < self.level_for_each

    @property
    def copies_benchmark(self) -> bool:
        """Whether its returns are all but a fixed multiple of the benchmark's, so that any alpha is rounding."""
        summary = self.summary
        relative = summary.relative
        if relative is None or not relative.beta:
            return False
        if summary.never_traded or summary.period.bars < FEWEST:
            return False
        if relative.alpha_pvalue is None:
            # The regression left no residuals to test.
            return True
        residual_volatility = ratio(relative.alpha, relative.appraisal_ratio)
        volatility = summary.performance.volatility or 0
        return residual_volatility is not None and residual_volatility < _MOST_RESIDUAL_OF_HOLDING * volatility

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
        if self.alpha_t is None:
            return None
        return self.appraisal + self.margin

    @property
    def margin(self) -> float:
        """How far above the observed appraisal ratio the true one may lie, at 95%."""
        return _CRITICAL_Z / math.sqrt(self.years)

    @property
    def smallest_visible_appraisal(self) -> float:
        """The appraisal ratio that would just have been significant."""
        return -NORMAL.inv_cdf(self.level_for_each) / math.sqrt(self.years)

    @property
    def years_to_show(self) -> float:
        """How long a record would make the observed alpha significant. Infinite unless that is above zero."""
        if self.appraisal > 0:
            return self.years * (self.smallest_visible_appraisal / self.appraisal) ** 2
        return math.inf

    @property
    def years_to_rule_out(self) -> float:
        """How long a record with the observed alpha would rule an edge out. Infinite if that alpha is worthwhile."""
        shortfall = WORTHWHILE_APPRAISAL - self.appraisal
        if shortfall > 0:
            return (_CRITICAL_Z / shortfall) ** 2
        return math.inf

    @property
    def causes(self) -> list[Cause]:
        """List what is likelier than an edge to have made a significant alpha."""
        summary = self.summary
        robustness = summary.robustness
        orders = summary.orders
        applies = {
            Cause.SUSPECT_RUN: bool(robustness.run_causes),
            Cause.DECIDING_CLOSE: summary.trading.at_deciding_close,
            Cause.REFUSED_ORDERS: orders.refused > 0 and orders.refused >= _MOST_REFUSED * orders.sent,
            Cause.INTEREST: self._fails(robustness.without_extra_interest),
            Cause.SMOOTHED_PRICES: (robustness.autocorrelation or 0) > _MOST_AUTOCORRELATION,
            Cause.BOUNCE: 0 < (summary.pnl.break_even_bps or 0) < (robustness.half_spread_bps or 0),
            Cause.STOP_PRICES: self._fails(robustness.stops_at_close),
            Cause.SURVIVORS: self._rests_on_survivors,
        }
        # A result that is too good is blamed on a leak only if nothing else accounts for it.
        is_explained = applies[Cause.INTEREST] or applies[Cause.SMOOTHED_PRICES] or applies[Cause.BOUNCE]
        applies[Cause.LEAK] = (self.is_too_accurate or self._is_too_steady) and not is_explained
        return [cause for cause in Cause if applies[cause]]

    def _fails(self, pvalue: float | None) -> bool:
        """Tell whether a check was made, and left no significant alpha."""
        return pvalue is not None and not self.passes(pvalue)

    @property
    def is_too_accurate(self) -> bool:
        """Whether the forecasts explain more than honest ones of traded prices do."""
        skill = self.summary.skill
        accuracy = self.summary.forecast
        if skill is None or accuracy is None or accuracy.rmse is None or not accuracy.naive_rmse:
            return False
        # The mean of a short window is so noisy that anything beats it, so no change must be beaten too.
        r2_against_no_change = 1 - (accuracy.rmse / accuracy.naive_rmse) ** 2
        r2 = min(skill.r2_oos or 0, r2_against_no_change)
        limit = _MOST_R2_WITH_BOUNCE if self.summary.robustness.half_spread_bps else _MOST_R2
        return r2 > limit

    @property
    def _is_too_steady(self) -> bool:
        """Whether the Sharpe ratio is too high to believe.

        Intraday bars give many more bets in a year, so their limit is the daily one per bar, and not per year.
        """
        period = self.summary.period
        limit: float = _MOST_SHARPE
        if period.is_intraday:
            limit *= math.sqrt(max(period.bars_per_year / _DAYS_A_YEAR, 1))
        return (self.summary.performance.sharpe or 0) > limit

    @property
    def _rests_on_survivors(self) -> bool:
        """Whether alpha comes from which symbols were held, and not from when, as in a universe picked in hindsight."""
        robustness = self.summary.robustness
        is_timed = robustness.weights_timing is not None and robustness.weights_timing < LEVEL
        return (robustness.average_weights_share or 0) > _MOST_FROM_AVERAGE_WEIGHTS and not is_timed


def standing(summary: "Summary") -> tuple[bool, int, float]:
    """Return a key that orders runs by their case for an edge. One that never traded has the weakest."""
    judgement = Judgement(summary)
    rank = ("no-edge", "inconclusive", "suspect", "edge").index(judgement.conclusion)
    return not summary.never_traded, rank, judgement.alpha_t or 0.0
