"""A run's verdict: its conclusion, and the facts behind it in sentences that someone without statistics can read."""

from walkfold.metrics import LEVEL, Judgement, Skill, Summary
from walkfold.report.answer import advice, answer, p_is

_FEW_BARS = 5
# In a shorter run, one year or a few bars are bound to hold most of any profit.
_MANY_YEARS, _MANY_BARS = 3, 100
_LEAST_EXPOSURE = 0.05


def verdict(summary: Summary) -> list[str]:
    """Return the conclusion, then the facts about skill, money, the yardstick and what it hangs on, and advice.

    Only the conclusion says whether the profit is luck, so that no two sentences can disagree about it.
    """
    facts = (_skill(summary), _money(summary), _yardstick(summary), _sharpe(summary), _fragility(summary))
    return [*answer(summary), *filter(None, facts), advice(summary)]


def profit_is_the_markets(summary: Summary) -> bool:
    """Tell whether beta times the benchmark's return is most of a mean return that is above the risk-free rate.

    Parameters
    ----------
    summary : Summary
        The answer is no for a run that is market-neutral, or made no profit.
    """
    relative, performance = summary.relative, summary.performance
    if relative is None or relative.market_neutral or relative.alpha is None or performance.total_return <= 0:
        return False
    mean_return = (performance.sharpe or 0) * (performance.volatility or 0)
    return mean_return > 0 and relative.alpha < mean_return / 2


def holding(summary: Summary) -> str:
    """Name the benchmark within a sentence."""
    return f"holding {summary.benchmark_name}" if summary.benchmark_name else "holding"


def _skill(summary: Summary) -> str | None:
    """There is nothing to say without a model, of one that forecasts the mean or no change, or on too few bars."""
    skill = summary.skill
    if skill is None or skill.clark_west is None or skill.clark_west_naive is None:
        return None
    if not skill.found:
        return _without_skill(skill, skill.clark_west)
    ranks = skill.cross_section
    if ranks and ranks.found:
        claim, pvalue = "picks among the symbols better than chance would", ranks.pvalue
    else:
        claim, pvalue = "adds to the average return by more than chance would", skill.pvalue
    claim += f" ({p_is(pvalue or 0)}{', not allowing for other trials' if Judgement(summary).trials > 1 else ''})"
    if (skill.r2_oos or 0) < 0:
        claim += ", though it is less accurate than the average return"
    if skill.tradable is False:
        return f"The model {claim}, but that skill {_at_the_fill(skill)} at the prices that orders would really get."
    return f"The model {'seems to show' if summary.conclusion == 'suspect' else 'shows'} forecasting skill: it {claim}."


def _at_the_fill(skill: Skill) -> str:
    picking = skill.traded_cross_section
    pvalues = [skill.tradable_pvalue, picking.pvalue if picking else None]
    is_near_miss = any(pvalue is not None and pvalue < 2 * LEVEL for pvalue in pvalues)
    return "is no longer clear" if is_near_miss else "disappears"


def _without_skill(skill: Skill, against_mean: float) -> str:
    if skill.cross_section and skill.cross_section.earns:
        return (
            "The symbols that the model favours do better than the rest, but it favours much the same ones throughout, "
            "and among survivors that does not prove skill."
        )
    return f"The model shows no forecasting skill: {_lack_of_skill(skill, against_mean)}."


def _lack_of_skill(skill: Skill, against_mean: float) -> str:
    if against_mean >= LEVEL:
        return f"what it adds to the average return could be chance ({p_is(against_mean)})"
    if skill.clark_west_naive is None or skill.clark_west_naive >= LEVEL:
        return "it adds nothing to a forecast of no change"
    if skill.timing is None:
        return "its forecasts never change, so they can only have matched the drift"
    return f"its forecasts move with the outcomes no more than chance might have them ({p_is(skill.timing)})"


def _money(summary: Summary) -> str | None:
    pnl = summary.pnl
    if not summary.orders.filled and pnl.net == pnl.interest:
        return f"Its cash earned {pnl.interest:,.0f}." if pnl.interest else None
    if summary.ruin:
        return None
    subject = "With fills at the very close that decided them, it" if summary.trading.at_deciding_close else "It"
    earned = max(pnl.interest, 0.0)
    costs = f"costs of {pnl.gross + earned - pnl.net:,.0f}" + (
        f" and {earned:,.0f} of interest earned" if earned else ""
    )
    outcome = f"{subject} {'made' if pnl.net > 0 else 'lost'} {abs(pnl.net):,.0f} after {costs}"
    if pnl.break_even_bps is None or pnl.break_even_bps <= 0:
        return f"{outcome}, and {'its trades ' if earned else ''}would have lost even with free trading."
    return f"{outcome}, and would break even at {pnl.break_even_bps:,.1f} bps a fill."


def _compared(total_return: float, name: str, other: float) -> str:
    word = "matched"
    if abs(total_return - other) > 1e-9:
        word = "beat" if total_return > other else "trailed"
    return f"{word} {name}, {total_return:z,.1%} against {other:z,.1%}"


def _yardstick(summary: Summary) -> str | None:
    total_return, relative, exposure = summary.performance.total_return, summary.relative, summary.trading.exposure
    if not summary.orders.filled:
        return None
    if not summary.ruin and (exposure or 0) < _LEAST_EXPOSURE:
        share = f"{exposure:.1%}" if exposure and exposure >= 0.001 else "under 0.1%"
        return f"It was hardly invested: on average its positions were {share} of the account."
    if relative and relative.market_neutral and not summary.benchmark_name:
        return f"It is market-neutral, and it {_compared(total_return, 'cash', relative.cash_return)}."
    text = f"It {_compared(total_return, holding(summary), summary.benchmark.total_return)}"
    if relative and profit_is_the_markets(summary):
        return f"{text}, and with a beta of {relative.beta:z.2f}, most of its profit is the market's."
    return f"{text}."


def _sharpe(summary: Summary) -> str | None:
    interval, sharpe = summary.confidence.sharpe_interval, summary.performance.sharpe
    if interval is None or sharpe is None or summary.ruin:
        return None
    return f"Its Sharpe ratio of {sharpe:z.2f} has a 95% interval of {interval[0]:z.2f} to {interval[1]:z.2f}."


def _fragility(summary: Summary) -> str | None:
    clauses, sources = [], []
    sharpes = [shift.sharpe for shift in summary.shifts if shift.sharpe is not None]
    if len(sharpes) > 1:
        clauses.append(f"moving only the refit day gives Sharpe ratios from {min(sharpes):z.2f} to {max(sharpes):z.2f}")
    if part := summary.concentration:
        period = summary.period
        if part.best_year_share > 0.5 and period.bars >= _MANY_YEARS * period.bars_per_year:
            sources.append(f"one year, {part.best_year}")
        if part.bars_for_half <= _FEW_BARS and period.bars >= _MANY_BARS:
            sources.append(f"just {part.bars_for_half} bars" if part.bars_for_half > 1 else "just 1 bar")
    if sources:
        clauses.append(f"most of the profit came from {', and over half of it from '.join(sources)}")
    text = ", and ".join(clauses)
    return f"{text[0].upper()}{text[1:]}." if text else None
