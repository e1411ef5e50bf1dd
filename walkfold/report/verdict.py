"""A run's outcome in sentences that someone without statistics can act on. Every word follows from its figures."""

from walkfold.report.sections import show_p
from walkfold.stats import LEVEL, Skill, Summary


def verdict(summary: Summary) -> list[str]:
    sentences = [_skill(summary.skill)] if summary.skill else []
    return [*sentences, _money(summary), _holding(summary), _certainty(summary), *_shifts(summary), _advice(summary)]


def _p(p: float) -> str:
    return "p " + (show_p(p).replace("<", "< ") if p < 0.001 else f"= {show_p(p)}")


def _skill(skill: Skill) -> str:
    p = skill.clark_west
    if p is None:
        return "Forecasting skill cannot be shown: the forecasts are too few, or are just the average return."
    if skill.found:
        return f"The model shows forecasting skill: it adds to the average return by more than chance would ({_p(p)})."
    if p < LEVEL:
        return "The model shows no forecasting skill: it adds nothing to a forecast of no change."
    return f"The model shows no forecasting skill: what it adds to the average return could be chance ({_p(p)})."


def _money(summary: Summary) -> str:
    pnl = summary.pnl
    if not summary.orders.filled and not pnl.net:
        return "It never traded."
    if summary.ruin:
        return f"It lost everything, on {summary.ruin}."
    outcome = f"It {'made' if pnl.net > 0 else 'lost'} {abs(pnl.net):,.0f} after costs of {pnl.gross - pnl.net:,.0f}"
    if pnl.break_even_bps is None or pnl.break_even_bps <= 0:
        return f"{outcome}, and would have lost even with free trading."
    return f"{outcome}, and would break even at {pnl.break_even_bps:,.1f} bps a fill."


def _holding(summary: Summary) -> str:
    own, held = summary.performance, summary.benchmark
    gap = own.total_return - held.total_return
    word = "beat" if gap > 1e-9 else "trailed" if gap < -1e-9 else "matched"
    text = f"It {word} holding, {own.total_return:z,.1%} against {held.total_return:z,.1%}"
    interval = summary.confidence.over_holding_interval
    if interval is None:
        return text + "."
    if interval[0] > 0 or interval[1] < 0:
        return f"{text}; for its risk, it did clearly {'better' if interval[0] > 0 else 'worse'}."
    return f"{text}; for its risk, the difference could be luck."


def _certainty(summary: Summary) -> str:
    interval, sharpe = summary.confidence.sharpe_interval, summary.performance.sharpe
    if interval is None or sharpe is None:
        return "There is too little trading to say how much of that is luck."
    low, high = interval
    if low > 0 or high < 0:
        meaning = f"so the {'profit' if low > 0 else 'loss'} is unlikely to be luck"
    else:
        meaning = f"so the {'profit' if summary.pnl.net > 0 else 'loss'} could be luck"
    return f"Its Sharpe ratio of {sharpe:z.2f} could really be from {low:z.2f} to {high:z.2f}, {meaning}."


def _shifts(summary: Summary) -> list[str]:
    sharpes = [shift.sharpe for shift in summary.shifts if shift.sharpe is not None]
    if len(sharpes) < 2:
        return []
    return [f"Moving only the refit day gives Sharpe ratios from {min(sharpes):z.2f} to {max(sharpes):z.2f}."]


def _advice(summary: Summary) -> str:
    interval = summary.confidence.sharpe_interval
    if interval is None or interval[0] <= 0 or summary.pnl.net <= 0 or summary.ruin:
        return "This run is no reason to trade it."
    if summary.skill and not summary.skill.found:
        return "Without forecasting skill, the profit probably comes from the market's own drift, or from luck."
    return "It deserves a test on new data, the more so if you tried other settings before this one."
