"""The body of a run's report."""

from collections.abc import Callable
from functools import partial
from typing import Any

from walkfold.metrics import Accuracy, Record
from walkfold.report import period_tables
from walkfold.report import summary_tables as tables
from walkfold.report.charts import account, features, model, ranking
from walkfold.report.explorer import Explorer
from walkfold.report.sections import Block, Chart, Part, TradeTable
from walkfold.validators.refit import IMPORTANCE

DEFINITIONS = {
    "Benchmark": "Unless another is named, buy and hold: the symbols at equal weight, close to close, free of costs.",
    "CAGR": "Growth per calendar year.",
    "Sharpe": "The mean return per bar, less the risk-free rate, over its standard deviation, scaled to a year.",
    "Sortino": "The same, counting only returns below the risk-free rate as risk.",
    "Max drawdown": "The deepest fall from a peak.",
    "Drawdown duration": "The bars from that peak to the recovery, or to the end.",
    "Calmar": "CAGR over the size of that drawdown.",
    "Alpha, beta": "Beta times the return of the benchmark is the market's part. Alpha is the rest.",
    "Appraisal ratio": "Alpha over the yearly volatility that beta leaves. 0.5 or more is an edge worth having.",
    "Trials": "The settings tried on these prices. Alike ones give luck fewer chances, so fewer are effective.",
    "Information ratio": "The mean return over that of the benchmark, divided by how much it varies, for a year.",
    "Close-to-close edge": "The profit had every order filled, free of costs, at the close on which it was decided.",
    "Gross": "The profit at the prices really available, before any cost.",
    "Break-even": "The commission and slippage per fill, in hundredths of a percent, that would leave no profit.",
    "Round trip": "From flat, or a reversal, to the next. Win rate and profit factor count closed ones, after costs.",
    "Turnover": "Value traded per year, over mean equity.",
    "Exposure": "The mean value of positions, long or short, over equity.",
    "MAE, RMSE": "The mean absolute and the root mean squared error of the forecasts.",
    "Out-of-sample R2": "The share of squared error saved, out of sample, against the training window's mean return.",
    "Hit rate": "The share of right signs, skipping zero forecasts and zero returns.",
    "Rank IC": "The correlation, on a date, of the symbols' ranks by forecast and by outcome; the mean of all dates.",
    "Importance": "How much a model's loss on rows that it never saw rises when one feature is shuffled.",
    "p-value": "How often chance alone would give evidence this strong. Below 0.05 counts as evidence here.",
    "Clark-West": "Tests whether the forecasts add anything to a simpler one. Skill needs both, and timing.",
    "Timing": "Tests whether the forecasts rise and fall with the outcomes, as a lucky constant does not.",
    "Picking": "Tests whether the symbols with the higher forecasts on a date do better than the rest.",
    "From fill to fill": "The return that a position really holds. Skill that misses it cannot be traded.",
    "Forecast interval": "A range about each forecast, from the size and spread of the model's earlier errors.",
    "Diebold-Mariano": "Tests whether two forecasts differ in accuracy. It is biased against the larger model.",
    "Pesaran-Timmermann": "Tests whether the signs are right more often than chance.",
    "95% interval": "From resampling blocks of the returns. It does not allow for having tried other settings.",
    "Probabilistic Sharpe": "The confidence that the true Sharpe ratio is above zero, allowing for skew and fat tails.",
}
# Those that apply to returns that were made elsewhere, some with a meaning of their own.
_RETURNS_TERMS = (
    *("CAGR", "Sharpe", "Sortino", "Max drawdown", "Drawdown duration", "Calmar", "Alpha, beta", "Appraisal ratio"),
    *("Information ratio", "p-value", "95% interval", "Probabilistic Sharpe"),
)
_RETURNS_DEFINITIONS = {
    "Benchmark": "What the returns are measured against. Cash earns the risk-free rate.",
    "Trials": "The series that were compared. Alike ones give luck fewer chances, so fewer are effective.",
    **{term: DEFINITIONS[term] for term in _RETURNS_TERMS},
}


def run_parts(record: Record) -> list[Part]:
    """Return the parts of the page, whose charts are not drawn yet."""
    parts = _performance(record)
    if record.summary.has_books:
        parts += [_trades(record), *_symbols(record), _edge(record)]
    parts.append(_certainty(record))
    if record.summary.forecast:
        parts += [_model(record, record.summary.forecast), *_ranking(record), *_features(record)]
    return [*parts, _settings(record)]


def _chart(record: Record, draw: Callable[[Record], Any], caption: str, is_on_page: bool = True) -> Chart:
    # `Result.plot` knows the chart by its function's name.
    return Chart(draw.__name__, partial(draw, record), caption, is_on_page)


def _performance(record: Record) -> list[Part]:
    """Return the parts on equity and calendar returns. The explorer stands in for charts left off the page."""
    summary = record.summary
    chart = partial(_chart, record)
    overall: list[Block]
    if summary.has_books:
        overall = [
            Explorer(record, tables.benchmark_label(summary)),
            chart(account.equity, "Equity after costs, and the fall from its last peak.", is_on_page=False),
            tables.performance(summary),
            period_tables.by_side(record),
        ]
    else:
        caption = f"The growth of {summary.period.opening_equity:,g}, and the fall from its last peak."
        overall = [chart(account.equity, caption), tables.performance(summary)]
    overall.append(period_tables.drawdowns(record))
    overall.append(chart(account.rolling_sharpe, "A real edge stays above zero most of the time."))
    if not summary.is_against_cash:
        caption = "At 1 it moves with the benchmark, at 0 apart from it, and at -1 against it."
        overall.append(chart(account.rolling_beta, caption))
    calendar: list[Block] = [
        period_tables.by_year(record),
        chart(account.monthly_returns, "Net return of each month, in percent."),
        period_tables.by_month(record),
    ]
    return [Part("Performance", overall), Part("By year and month", calendar)]


def _trades(record: Record) -> Part:
    chart = partial(_chart, record)
    is_portfolio = len(record.summary.symbols) > 1
    blocks: list[Block] = [
        tables.trading(record.summary),
        chart(account.trades, "Net result of each closed round trip."),
        chart(account.positions, "Position value over equity; below zero is short.", is_on_page=is_portfolio),
        TradeTable(),
    ]
    if record.summary.orders.sizes is not None:
        blocks.insert(1, tables.next_orders(record.next_orders))
    return Part("Trades", blocks, "Click a heading to sort the round trips, and a row to see it on the chart.")


def _symbols(record: Record) -> list[Part]:
    if len(record.summary.symbols) < 2:
        return []
    caption = "After costs. With interest, they make the total."
    chart = Chart("attribution", partial(account.attribution, record), caption)
    blocks: list[Block] = [chart, tables.by_symbol(record.summary)]
    if "spread" in record.forecasts:
        caption = "As known at each close. The hedge is the value of the second symbol held against 1 of the first."
        blocks.insert(0, Chart("spread", partial(account.spread, record), caption))
    return [Part("The symbols", blocks)]


def _edge(record: Record) -> Part:
    caption = "From the profit at the deciding close, through the wait for the fill and each cost, to what is left."
    chart = Chart("edge", partial(account.edge, record), caption)
    return Part("Where the edge goes", [chart, tables.profit(record.summary)])


def _certainty(record: Record) -> Part:
    blocks: list[Block] = [*tables.evidence(record.summary)]
    if record.summary.shifts:
        caption = "The same run with later refits moved by some bars or days. The spread is pure luck."
        blocks.append(Chart("refit_shifts", partial(account.shifts, record), caption))
    text = "The conclusion rests on alpha. It must be stronger the more settings were tried, and where no skill shows."
    if not record.summary.has_books:
        text = "The conclusion rests on alpha. It must be stronger the more series were compared."
    return Part("How sure can we be", blocks, text)


def _model(record: Record, errors: Accuracy) -> Part:
    """Return the part on forecast errors and refits, with the candidates' scores if there was a choice."""
    blocks: list[Block] = [
        Chart(
            "rolling_error",
            partial(model.rolling_error, record),
            "Below zero, the model beats a forecast of no change.",
        ),
        tables.accuracy(errors, record.summary.skill, "probability" in record.forecasts),
    ]
    if not record.summary.refits:
        return Part("The forecasts", blocks)
    caption = "The candidate chosen at each refit, simplest at the bottom."
    blocks.append(Chart("refits", partial(model.refits, record), caption))
    if record.curves["candidate"].nunique() > 1 and record.curves["score"].notna().any():
        caption = "Each candidate's score above the best of its refit. Flat curves mean that the choice hardly matters."
        blocks.append(Chart("selection_curves", partial(model.curves, record), caption))
    return Part("The model", blocks)


def _ranking(record: Record) -> list[Part]:
    skill = record.summary.skill
    if skill is None or skill.rank_ic is None or "hedge" in record.forecasts:
        return []
    caption = "A line that keeps rising is a ranking that keeps working."
    blocks: list[Block] = [Chart("rank_ic", partial(ranking.rank_ic, record), caption)]
    if skill.quintile_returns:
        caption = "Each date's symbols in fifths by their forecast. A good ranking climbs from left to right."
        blocks.append(Chart("quintiles", partial(ranking.quintiles, skill.quintile_returns), caption))
    return [Part("Ranking the symbols", blocks)]


def _features(record: Record) -> list[Part]:
    """Return the part on features: their importance if it was measured, or else their coefficients."""
    blocks: list[Block] = []
    if not record.summary.refits:
        return []
    if any(term.startswith(IMPORTANCE) for term in record.coefficients["term"].unique()):
        caption = "The mean over the refits, with their middle half. Near zero, the model gains nothing from a feature."
        blocks.append(Chart("importance", partial(features.importance, record), caption))
    else:
        blocks += _coefficient_charts(record)
    if "probability" in record.forecasts:
        caption = "Forecasts in ten groups of equal size. Probabilities that can be trusted lie on the diagonal."
        blocks.append(Chart("calibration", partial(features.calibration, record), caption))
    return [Part("What mattered", blocks)] if blocks else []


def _coefficient_charts(record: Record) -> list[Chart]:
    """Return a chart for every few features. Those after the first are numbered."""
    caption = "As fitted at each refit. One that keeps changing its sign has found nothing that lasts."
    terms = features.coefficient_names(record)
    charts = []
    for number, first in enumerate(range(0, len(terms), features.MOST_PANELS), 1):
        name = "coefficients" if number == 1 else f"coefficients {number}"
        draw = partial(features.coefficients, record, terms[first : first + features.MOST_PANELS])
        charts.append(Chart(name, draw, caption))
    return charts


def _settings(record: Record) -> Part:
    summary = record.summary
    about = {"data findings": "See the top of the page." if summary.findings else "None that affect the run."}
    if summary.fingerprint:
        about["data fingerprint"] = summary.fingerprint
    about["versions"] = ", ".join(f"{name} {version}" for name, version in summary.versions.items())

    definitions = DEFINITIONS if summary.has_books else _RETURNS_DEFINITIONS
    blocks = [tables.listing("Settings", summary.config | about), tables.listing("Definitions", definitions)]
    return Part("Settings and definitions", blocks)
