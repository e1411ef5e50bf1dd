"""The conclusion in plain language: the sentences that open every verdict, and the advice that ends it."""

import math

from walkfold.metrics import Judgement, Summary
from walkfold.metrics.conclusion import WORTHWHILE_APPRAISAL, Cause
from walkfold.metrics.significance import FEWEST
from walkfold.report.sections import show_p

_APPRAISAL = "appraisal ratio (alpha over the risk taken for it)"
_ARTEFACT = "more likely comes from the data or the fills than from an edge"
_RETURNS_ARTEFACT = "more likely comes from how the returns were made than from an edge"
_LONGEST_YEARS = 1000


def answer(summary: Summary, subject: str = "it") -> list[str]:
    """Return the conclusion, and then what a reader needs to act on it.

    Parameters
    ----------
    subject : str
        What the first sentence calls the run, such as ``the best cell``.
    """
    judgement = Judgement(summary)
    match judgement.conclusion:
        case "edge":
            opening = f"Edge: {_alpha_phrase(judgement, subject)} is unlikely to be luck ({_pvalue_phrase(judgement)})."
            return [opening, *_source_of_edge(judgement)]
        case "suspect":
            return [f"Suspect: {_alpha_phrase(judgement, subject)} {_artefact(summary)}.", *_explain_causes(judgement)]
        case "no-edge":
            return [*_no_edge(judgement, subject), *_lost_alpha(judgement), *_need_of_benchmark(summary)]
        case "inconclusive":
            return [*_inconclusive(judgement, subject), *_lost_alpha(judgement), *_need_of_benchmark(summary)]


def advice(summary: Summary, job: str = "run", subject: str = "It") -> str:
    """Say what to do next.

    Parameters
    ----------
    job : str
        What was done: a ``run``, a ``sweep``, a ``comparison`` or an ``evaluation``.
    subject : str
        What to call the run, where it is not the one that was last spoken of.
    """
    if summary.conclusion == "suspect":
        return "Do not trust it until that is settled."
    if summary.lacks_benchmark and Judgement(summary).is_significant:
        return "Evaluate it against a benchmark before you trust it."
    if summary.conclusion != "edge":
        return f"This {job} is no reason to trade it."
    if summary.confidence.selection is None:
        return "It deserves a test on new data, the more so if you tried other settings, which are not counted here."
    return f"{subject} deserves a test on new data."


def overfitting(probability: float, trial: str) -> str:
    """Put the probability of backtest overfitting into words. `trial` is what was chosen among, such as ``cell``."""
    return (
        f"The probability of overfitting is {probability:.0%}: that often, the best {trial} on half of the bars is "
        "below the median on the other half."
    )


def p_is(pvalue: float) -> str:
    """Quote a p-value within a sentence."""
    return "p < 0.001" if pvalue < 0.001 else f"p = {show_p(pvalue)}"


def _alpha_phrase(judgement: Judgement, subject: str) -> str:
    relative = judgement.summary.relative
    alpha = relative.alpha if relative else None
    owner = "its" if subject == "it" else f"{subject}'s"
    measure = "mean return over cash" if judgement.summary.is_against_cash else "alpha"
    return f"{owner} {measure} of {alpha or 0:z,.1%} a year"


def _artefact(summary: Summary) -> str:
    return _ARTEFACT if summary.has_books else _RETURNS_ARTEFACT


def _need_of_benchmark(summary: Summary) -> list[str]:
    if not summary.lacks_benchmark or summary.ruin:
        return []
    return [
        "Without a benchmark nothing is called an edge, since merely holding the market would pass: name one with "
        "--benchmark, or pass --benchmark cash if cash is the yardstick."
    ]


def _pvalue_phrase(judgement: Judgement) -> str:
    phrase = p_is(judgement.pvalue or 0)
    if judgement.trials > 1:
        phrase += f", allowing for {judgement.trials:,} trials"
        if judgement.summary.has_books:
            phrase += " on these prices"
    return phrase


def _source_of_edge(judgement: Judgement) -> list[str]:
    """Say whether an edge comes from the forecasts or from sizing. Without a model, there is nothing to say."""
    skill = judgement.summary.skill
    if skill is None:
        return []
    if judgement.has_skill:
        return ["The edge comes from the forecasts."]
    if skill.pvalue is None:
        return ["The edge comes from sizing, and not from forecasts."]
    return ["It is not clear whether the edge comes from the forecasts or from sizing."]


def _explain_causes(judgement: Judgement) -> list[str]:
    return [_explain_cause(cause, judgement) for cause in judgement.causes]


def _explain_cause(cause: Cause, judgement: Judgement) -> str:
    """Name a cause, and the check that would settle it."""
    summary = judgement.summary
    robustness = summary.robustness
    match cause:
        case Cause.SUSPECT_RUN:
            return (
                f"The run that made these returns gives cause for suspicion ({', '.join(robustness.run_causes)}): "
                "see its own report."
            )
        case Cause.DECIDING_CLOSE:
            return (
                "Orders filled at the very close that decided them, which no real order does: run it with later fills."
            )
        case Cause.REFUSED_ORDERS:
            return (
                f"The broker refused {summary.orders.refused / summary.orders.sent:.0%} of the orders, so this is not "
                "the strategy as it was written: mend that, and run it again."
            )
        case Cause.INTEREST:
            return "Cash earned more than the risk-free rate, which passes for alpha: run it with the two rates equal."
        case Cause.SMOOTHED_PRICES:
            return _explain_smoothing(summary)
        case Cause.BOUNCE:
            return (
                f"Prices bounce between a bid and an ask about {robustness.half_spread_bps:,.1f} bps from the middle, "
                f"and it earns only {summary.pnl.break_even_bps:,.1f} a fill: run it with that half spread as slippage."
            )
        case Cause.STOP_PRICES:
            return (
                "The alpha goes when stops fill at their bar's close, and a price that jumps within a bar skips a "
                "stop's level: run it on shorter bars."
            )
        case Cause.LEAK:
            return _explain_leak(judgement)
        case Cause.SURVIVORS:
            return (
                "Every symbol survives to the last date, and holding each at its average weight would have earned much "
                "the same, as it does for symbols picked in hindsight: add those that failed, or test it on later data."
            )


def _explain_smoothing(summary: Summary) -> str:
    check = "check that real orders fill at these prices, or test it on a fund or future that is traded"
    if not summary.has_books:
        check = "check how the holdings were valued, or evaluate it over longer bars with --resample"
    autocorrelation = summary.robustness.autocorrelation
    return f"Returns have an autocorrelation of {autocorrelation:.2f}, as smoothed or stale prices do: {check}."


def _explain_leak(judgement: Judgement) -> str:
    summary = judgement.summary
    if judgement.is_too_accurate and summary.skill:
        symptom = f"An out-of-sample R2 of {summary.skill.r2_oos:.0%}"
    else:
        symptom = f"A Sharpe ratio of {summary.performance.sharpe or 0:,.1f}"
    check = "check when each input was really known"
    if summary.has_books:
        check += ", and run walkfold audit"
    return f"{symptom} usually means that the future has leaked into the data: {check}."


def _no_edge(judgement: Judgement, subject: str) -> list[str]:
    if ruin := judgement.summary.ruin:
        return [f"No edge: {subject} lost everything, on {ruin}."]
    if judgement.copies_benchmark:
        return [f"No edge: {subject} only follows the benchmark."]
    largest = judgement.largest_appraisal or 0
    bound = f"at most {largest:.2f}" if largest > 0 else "below zero"
    return [
        f"No edge: the data rule out that {subject} has an edge worth trading.",
        f"Its {_APPRAISAL} is {bound}, where {WORTHWHILE_APPRAISAL} would be worth having.",
    ]


def _inconclusive(judgement: Judgement, subject: str) -> list[str]:
    """Say why there is no conclusion: no trades, too few bars, alpha without profit, or alpha that could be luck."""
    summary = judgement.summary
    if summary.never_traded:
        return [f"Inconclusive: {subject} never traded, so there is nothing to judge."]
    if judgement.alpha_t is None:
        return [f"Inconclusive: {subject} {_why_untested(summary)}."]
    alpha = _alpha_phrase(judgement, subject)
    pvalue = _pvalue_phrase(judgement)

    if judgement.is_significant and summary.lacks_benchmark and summary.pnl.net > 0:
        opening = f"Inconclusive: {alpha} is more than luck would give ({pvalue}), but it may be the market's."
        return [opening, *_explain_causes(judgement)]
    if judgement.is_significant and judgement.causes:
        opening = f"Inconclusive: {subject} made no profit, and {_alpha_phrase(judgement, 'it')} {_artefact(summary)}."
        return [opening, *_explain_causes(judgement)]
    if judgement.is_significant:
        return [f"Inconclusive: {alpha} is more than luck would give ({pvalue}), but it made no profit."]
    if judgement.alpha_t <= 0:
        opening = f"Inconclusive: {alpha} shows no edge, but there is too little data to rule one out."
    else:
        opening = f"Inconclusive: {alpha} could be luck ({pvalue}), but an edge is not ruled out."
    return [opening, *_data_needed(judgement)]


def _why_untested(summary: Summary) -> str:
    if summary.has_books:
        return "traded on too few bars to tell an edge from luck"
    if summary.period.bars < FEWEST:
        return f"has {summary.period.bars} returns, and it takes {FEWEST} to tell an edge from luck"
    return "has returns that never vary, so there is nothing to test"


def _data_needed(judgement: Judgement) -> list[str]:
    """Say what this much data can detect, and how much more would confirm the edge or, if sooner, rule it out."""
    needs = []
    if judgement.years_to_show < math.inf:
        needs.append(f"{_duration(judgement.years_to_show - judgement.years)} more to confirm an edge")
    if judgement.years_to_rule_out < judgement.years_to_show:
        needs.append(f"{_duration(judgement.years_to_rule_out - judgement.years)} more to rule an edge out")
    return [
        f"The smallest edge that {_duration(judgement.years)} of data can detect is an {_APPRAISAL} of "
        f"{judgement.smallest_visible_appraisal:,.2f}.",
        f"At the same alpha, it would take {', or '.join(needs)}.",
    ]


def _duration(years: float) -> str:
    """Write a length of time in years, months or days, whichever reads best."""
    if years > _LONGEST_YEARS:
        return f"over {_LONGEST_YEARS:,} years"
    # These limits keep rounding from giving "10.0 years" or "1.0 years".
    if years >= 9.95:
        return f"{years:,.0f} years"
    if years >= 1.05:
        return f"{years:.1f} years"
    if years >= 0.2:
        return f"{years * 12:.0f} months"
    days = round(years * 365)
    return f"{days} days" if days > 1 else "a day"


def _lost_alpha(judgement: Judgement) -> list[str]:
    """Say whether an alpha that is missing was there before the costs, or before the fill."""
    robustness = judgement.summary.robustness
    if judgement.summary.ruin or judgement.copies_benchmark or judgement.is_significant:
        return []
    # Small costs can tip a marginal alpha over the limit, and leave most of it.
    is_gone = judgement.conclusion == "no-edge" and (judgement.alpha_t or 0) < 1
    verb = "took it" if is_gone else "made the difference"
    if judgement.passes(robustness.before_costs):
        return [f"Costs {verb}: before them, its alpha is more than luck would give."]
    if judgement.passes(robustness.at_deciding_close):
        return [
            f"The wait for the fill {verb}: free of costs and at the closes that decided its orders, its alpha is "
            "more than luck would give."
        ]
    return []
