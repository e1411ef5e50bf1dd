"""A run's verdict: its conclusion, and the facts behind it in sentences that someone without statistics can read."""

from walkfold.metrics import LEVEL, Judgement, Skill, Summary
from walkfold.report.answer import advice, answer, p_is

_FEW_BARS = 5
# In a shorter run, one year or a few bars are bound to hold most of any profit.
_MANY_YEARS = 3
_MANY_BARS = 100
_LEAST_EXPOSURE = 0.05


def verdict(summary: Summary) -> list[str]:
    """Return the conclusion, then the facts about skill, profit, the benchmark and fragility, and then advice.

    Only the conclusion says whether the profit is luck, so that no two sentences can disagree about it.
    """
    job = "run" if summary.has_books else "evaluation"
    return [*answer(summary), *facts(summary), advice(summary, job)]


def facts(summary: Summary) -> list[str]:
    """Return those sentences on skill, profit, the benchmark and fragility that apply."""
    sentences = (_skill(summary), _profit(summary), _against_benchmark(summary), _sharpe(summary), _fragility(summary))
    return [sentence for sentence in sentences if sentence]


def profit_is_the_markets(summary: Summary) -> bool:
    """Tell whether beta times the benchmark's return is most of a mean return that is above the risk-free rate.

    It is not for a run that is market-neutral, or made no profit.
    """
    relative = summary.relative
    performance = summary.performance
    if relative is None or relative.market_neutral or relative.alpha is None or performance.total_return <= 0:
        return False
    mean_excess_return = (performance.sharpe or 0) * (performance.volatility or 0)
    return mean_excess_return > 0 and relative.alpha < mean_excess_return / 2


def holding(summary: Summary) -> str:
    """Name the benchmark within a sentence."""
    if summary.is_against_cash:
        return "cash"
    if not summary.has_books:
        return str(summary.benchmark_name)
    return f"holding {summary.benchmark_name}" if summary.benchmark_name else "buy and hold"


def _skill(summary: Summary) -> str | None:
    """Say whether the forecasts show skill, and whether it survives to the fill.

    There is nothing to say without a model, of one that forecasts the mean or no change, or on too few bars.
    """
    skill = summary.skill
    if skill is None or skill.clark_west is None or skill.clark_west_naive is None:
        return None
    if not skill.found:
        return _without_skill(skill, skill.clark_west)
    claim = _claim_of_skill(skill, Judgement(summary).trials)
    if skill.tradable is False:
        return f"The model {claim}, but that skill {_at_the_fill(skill)} at the prices that orders would really get."
    shows = "seems to show" if summary.conclusion == "suspect" else "shows"
    return f"The model {shows} forecasting skill: it {claim}."


def _claim_of_skill(skill: Skill, trials: int) -> str:
    """Say what the model does better than chance, with the p-value."""
    if skill.cross_section and skill.cross_section.found:
        claim = "picks among the symbols better than chance would"
        pvalue = skill.cross_section.pvalue
    else:
        claim = "adds information to the historical mean return"
        pvalue = skill.pvalue
    evidence = p_is(pvalue or 0)
    if trials > 1:
        evidence += ", not allowing for other trials"
    claim += f" ({evidence})"
    if (skill.r2_oos or 0) < 0:
        claim += ", though its errors are larger than those of the historical mean"
    return claim


def _at_the_fill(skill: Skill) -> str:
    pvalues = [skill.tradable_pvalue]
    if skill.traded_cross_section:
        pvalues.append(skill.traded_cross_section.pvalue)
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
    """Name the first of the three tests of skill that the forecasts fail."""
    # With several symbols, skill has two ways to show, which share the level.
    level = LEVEL / 2 if skill.cross_section else LEVEL
    if against_mean >= level:
        return f"what it adds to the historical mean return could be chance ({p_is(against_mean)})"
    if skill.clark_west_naive is None or skill.clark_west_naive >= level:
        return "it adds nothing to a forecast of no change"
    if skill.timing is None:
        return "its forecasts never change, so they can only have matched the drift"
    return f"the correlation of its forecasts with the outcomes could be chance ({p_is(skill.timing)})"


def _profit(summary: Summary) -> str | None:
    """Say what the run made or lost after costs, and at what cost per fill it would break even."""
    if not summary.has_books:
        return None
    pnl = summary.pnl
    if not summary.orders.filled and pnl.net == pnl.interest:
        return f"Its cash earned {pnl.interest:,.0f}." if pnl.interest else None
    if summary.ruin:
        return None
    subject = "It"
    if summary.trading.at_deciding_close:
        subject = "With fills at the very close that decided them, it"
    verb = "made" if pnl.net > 0 else "lost"
    # Interest that was paid counts among the costs.
    interest_earned = max(pnl.interest, 0.0)
    costs = pnl.gross + interest_earned - pnl.net
    outcome = f"{subject} {verb} {abs(pnl.net):,.0f} after costs of {costs:,.0f}"
    if interest_earned:
        outcome += f" and {interest_earned:,.0f} of interest earned"
    if pnl.break_even_bps is None or pnl.break_even_bps <= 0:
        if interest_earned:
            return f"{outcome}, and its trades would have lost even with free trading."
        return f"{outcome}, and would have lost even with free trading."
    return f"{outcome}, and would break even at a cost of {pnl.break_even_bps:,.1f} bps per fill."


def _compared(total_return: float, name: str, other: float) -> str:
    word = "matched"
    if abs(total_return - other) > 1e-9:
        word = "beat" if total_return > other else "trailed"
    return f"{word} {name}, {total_return:z,.1%} against {other:z,.1%}"


def _against_benchmark(summary: Summary) -> str | None:
    """Compare the return with the benchmark's, or with cash for a market-neutral book, unless it hardly invested."""
    if summary.never_traded:
        return None
    exposure = summary.trading.exposure or 0
    if summary.has_books and not summary.ruin and exposure < _LEAST_EXPOSURE:
        share = f"{exposure:.1%}" if exposure >= 0.001 else "under 0.1%"
        return f"It was hardly invested: on average its positions were {share} of the account."
    total_return = summary.performance.total_return
    relative = summary.relative
    if relative and relative.market_neutral and not summary.benchmark_name:
        return f"It is market-neutral, and it {_compared(total_return, 'cash', relative.cash_return)}."
    text = f"It {_compared(total_return, holding(summary), summary.benchmark.total_return)}"
    if relative and profit_is_the_markets(summary):
        return f"{text}, and with a beta of {relative.beta:z.2f}, most of its profit is the market's."
    return f"{text}."


def _sharpe(summary: Summary) -> str | None:
    interval = summary.confidence.sharpe_interval
    sharpe = summary.performance.sharpe
    if interval is None or sharpe is None or summary.ruin:
        return None
    low, high = interval
    return f"Its Sharpe ratio of {sharpe:z.2f} has a 95% interval of {low:z.2f} to {high:z.2f}."


def _fragility(summary: Summary) -> str | None:
    """Say how much the result depends on the refit day, and whether the profit came from a small part of the run."""
    clauses = []
    sharpes = [shift.sharpe for shift in summary.shifts if shift.sharpe is not None]
    if len(sharpes) > 1:
        clauses.append(f"moving only the refit day gives Sharpe ratios from {min(sharpes):z.2f} to {max(sharpes):z.2f}")
    sources = _narrow_sources_of_profit(summary)
    if sources:
        clauses.append("most of the profit came from " + ", and over half of it from ".join(sources))
    if not clauses:
        return None
    text = ", and ".join(clauses)
    return f"{text[0].upper()}{text[1:]}."


def _narrow_sources_of_profit(summary: Summary) -> list[str]:
    """Name the one year, and the few bars, that made over half of the profit."""
    concentration = summary.concentration
    if concentration is None:
        return []
    period = summary.period
    sources = []
    if concentration.best_year_share > 0.5 and period.bars >= _MANY_YEARS * period.bars_per_year:
        sources.append(f"one year, {concentration.best_year}")
    bars = concentration.bars_for_half
    if bars <= _FEW_BARS and period.bars >= _MANY_BARS:
        sources.append(f"just {bars} bars" if bars > 1 else "just 1 bar")
    return sources
