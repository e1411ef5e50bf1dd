"""The body of a run's report."""

from collections.abc import Callable
from functools import partial
from typing import Any

from walkfold.metrics import Accuracy, Record, influence
from walkfold.report import period_tables
from walkfold.report import summary_tables as tables
from walkfold.report.charts import account, features, model, ranking
from walkfold.report.explorer import Explorer
from walkfold.report.sections import Block, Chart, Part
from walkfold.report.trade_table import is_pair, trade_table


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
    caption = "Over so few bars a Sharpe ratio is mostly noise. Look for a lead over the benchmark that lasts."
    overall.append(chart(account.rolling_sharpe, caption))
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
    has_closed = record.summary.trading.round_trips > 0
    blocks: list[Block] = [
        tables.trading(record.summary),
        chart(account.trades, "How many closed round trips had each net result.", is_on_page=has_closed),
        chart(account.positions, "Position value over equity; below zero is short.", is_on_page=False),
        trade_table(record),
    ]
    if record.summary.orders.sizes is not None:
        blocks.insert(1, tables.next_orders(record.next_orders))
    text = "Click a heading to sort the round trips, and a row to see it on the chart."
    if is_pair(record):
        text += " Each is a trade of the spread, which is long when the first symbol is. trades.csv has both legs."
    elif len(record.summary.symbols) > 1:
        text += " The list follows the symbol that is chosen there."
    return Part("Trades", blocks, text)


def _symbols(record: Record) -> list[Part]:
    if len(record.summary.symbols) < 2:
        return []
    caption = "After costs. With interest, they make the total."
    chart = Chart("attribution", partial(account.attribution, record), caption)
    blocks: list[Block] = [chart, tables.by_symbol(record.summary)]
    if "spread" in record.forecasts:
        caption = "As known at each close. The hedge is the value of the second symbol held against 1 of the first."
        blocks.insert(0, Chart("spread", partial(account.spread, record), caption, is_on_page=False))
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
    has_choice = record.curves["candidate"].nunique() > 1
    caption = "The candidate chosen at each refit, simplest at the bottom."
    is_worth_showing = has_choice or record.summary.refits.failed > 0
    blocks.append(Chart("refits", partial(model.refits, record), caption, is_worth_showing))
    if has_choice and record.curves["score"].notna().any():
        caption = "Each candidate's score above the best of its refit. Flat curves mean that the choice hardly matters."
        blocks.append(Chart("selection_curves", partial(model.curves, record), caption))
    return Part("The model", blocks)


def _ranking(record: Record) -> list[Part]:
    skill = record.summary.skill
    if skill is None or skill.rank_ic is None or is_pair(record):
        return []
    caption = "A line that keeps rising is a ranking that keeps working."
    blocks: list[Block] = [Chart("rank_ic", partial(ranking.rank_ic, record), caption)]
    if skill.quintile_returns:
        caption = "Each date's symbols in fifths by their forecast. A good ranking climbs from left to right."
        blocks.append(Chart("quintiles", partial(ranking.quintiles, skill.quintile_returns), caption))
    return [Part("Ranking the symbols", blocks)]


def _features(record: Record) -> list[Part]:
    """Return the part that ranks the model's terms, by importance if that was measured, or else by coefficient."""
    if not record.summary.refits:
        return []
    blocks: list[Block] = []
    spread = "Bars are the mean over the refits, and lines their middle half."
    if not (rises := influence.importances(record)).empty:
        caption = f"Near zero, the model gains nothing from a term. {spread}"
        blocks.append(Chart("importance", partial(features.importance, rises), caption))
    else:
        if not (shares := influence.shares(record)).empty:
            caption = f"The size of its coefficient times its standard deviation, over the sum for all terms. {spread}"
            blocks.append(Chart("shares", partial(features.shares, shares), caption))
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
    about = {}
    if summary.fingerprint:
        about["data fingerprint"] = summary.fingerprint
    about["versions"] = ", ".join(f"{name} {version}" for name, version in summary.versions.items())
    return Part("Settings", [tables.listing("Option", summary.config | about)])
