"""A run's outcome in sentences that someone without statistics can act on. Every word follows from its figures."""

from walkfold.metrics import LEVEL, Skill, Summary
from walkfold.report.sections import show_p

_NO_REASON = "This run is no reason to trade it."
_FEW_BARS = 5
# In a shorter run, one year or a few bars are bound to hold most of any profit.
_MANY_YEARS, _MANY_BARS = 3, 100


def verdict(summary: Summary) -> list[str]:
    """Return at most six sentences: skill, money, the yardstick, luck, what the result hangs on, and advice.

    Parameters
    ----------
    summary : Summary
        A run without a model gets no sentence on skill.
    """
    skill = _skill(summary.skill) if summary.skill else None
    sentences = (skill, _money(summary), _yardstick(summary), _certainty(summary), _fragility(summary), advice(summary))
    return [sentence for sentence in sentences if sentence]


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
    """Name the benchmark within a sentence.

    Parameters
    ----------
    summary : Summary
        The run's figures.
    """
    return f"holding {summary.benchmark_name}" if summary.benchmark_name else "holding"


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {show_p(p)}"


def _skill(skill: Skill) -> str:
    if skill.clark_west is None:
        return "Forecasting skill cannot be shown: the forecasts are too few, or are just the average return."
    if not skill.found:
        return f"The model shows no forecasting skill: {_lack_of_skill(skill, skill.clark_west)}."
    p = _p(max(skill.clark_west, skill.clark_west_naive or 0, skill.timing or 0))
    less_accurate = skill.r2_oos is not None and skill.r2_oos < 0
    if skill.tradable is False:
        accuracy = ", though it is less accurate than the average return" if less_accurate else ""
        return (
            f"The model forecasts the next close better than chance would ({p}){accuracy}, but that edge is gone by "
            "the fill: from one fill to the next, what it adds could be chance."
        )
    accuracy = ", though it is still less accurate than that average" if less_accurate else ""
    return (
        f"The model shows forecasting skill: it adds to the average return by more than chance would ({p}){accuracy}."
    )


def _lack_of_skill(skill: Skill, against_mean: float) -> str:
    if against_mean >= LEVEL:
        return f"what it adds to the average return could be chance ({_p(against_mean)})"
    if skill.clark_west_naive is None or skill.clark_west_naive >= LEVEL:
        return "it adds nothing to a forecast of no change"
    if skill.timing is None:
        return "its forecasts never change, so they can only have matched the drift"
    return f"its forecasts move with the outcomes no more than chance might have them ({_p(skill.timing)})"


def _money(summary: Summary) -> str:
    pnl = summary.pnl
    if not summary.orders.filled and pnl.net == pnl.interest:
        return f"It never traded, and its cash earned {pnl.interest:,.0f}." if pnl.interest else "It never traded."
    subject = "With fills at the very close that decided them, it" if summary.trading.at_deciding_close else "It"
    if summary.ruin:
        return f"{subject} lost everything, on {summary.ruin}."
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


def _yardstick(summary: Summary) -> str:
    total_return, relative = summary.performance.total_return, summary.relative
    if relative and relative.market_neutral and not summary.benchmark_name:
        return f"It is market-neutral, and it {_compared(total_return, 'cash', relative.cash_return)}."
    text = f"It {_compared(total_return, holding(summary), summary.benchmark.total_return)}"
    if relative and profit_is_the_markets(summary):
        return (
            f"{text}, and its profit is mostly the market's: a beta of {relative.beta:z.2f} leaves an alpha of "
            f"{relative.alpha:z,.1%} a year."
        )
    interval = summary.confidence.over_holding_interval
    if interval is None:
        return text + "."
    if interval[0] > 0 or interval[1] < 0:
        return f"{text}; for its risk, it did clearly {'better' if interval[0] > 0 else 'worse'}."
    return f"{text}; for its risk, the difference could be luck."


def _certainty(summary: Summary) -> str:
    confidence, sharpe = summary.confidence, summary.performance.sharpe
    if confidence.sharpe_interval is None or sharpe is None:
        return "There is too little trading to say how much of that is luck."
    low, high = confidence.sharpe_interval
    text = f"Its Sharpe ratio of {sharpe:z.2f} could really be from {low:z.2f} to {high:z.2f}"
    if confidence.selection and sharpe > 0:
        trials = confidence.selection.trials
        chosen = f"as the best of {trials:,} trials" if trials > 1 else "as the only trial"
        luck = "is unlikely to be luck" if confidence.selection.found else "could be drift or luck"
        return f"{text}; {chosen}, what it made beyond the market {luck}."
    if low > 0:
        whose = ", but it may all be the market's" if summary.relative and summary.relative.owes_all_to_market else ""
        return f"{text}, so the profit is unlikely to be luck{whose}."
    outcome = "loss"
    if summary.pnl.net > 0:
        outcome = "shortfall against cash" if sharpe < 0 else "profit"
    return f"{text}, so the {outcome} {'is unlikely to be' if high < 0 else 'could be'} luck."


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


def advice(summary: Summary) -> str:
    """Say what to do. For a sweep's best cell this follows the sweep's tests, which count the other trials.

    Parameters
    ----------
    summary : Summary
        That of a sweep's best cell has a ``confidence.selection``.
    """
    if selection := summary.confidence.selection:
        if not selection.found:
            return "This sweep is no reason to trade it."
    elif objection := _objection(summary):
        return objection
    if summary.trading.at_deciding_close:
        return "No real order gets those prices, so do not trust it until it earns with later fills."
    if selection:
        return "It deserves a test on new data."
    return "It deserves a test on new data, the more so if you tried other settings before this one."


def _objection(summary: Summary) -> str | None:
    interval, skill = summary.confidence.sharpe_interval, summary.skill
    if interval is None or interval[0] <= 0 or summary.pnl.net <= 0 or summary.ruin:
        return _NO_REASON
    if skill and not skill.found:
        return "Without forecasting skill, the profit probably comes from the market's own drift, or from luck."
    if summary.lacks_skill or (summary.relative and summary.relative.owes_all_to_market):
        return _NO_REASON
    return None
