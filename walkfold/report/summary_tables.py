"""A run's summary as tables of formatted text."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import pandas as pd

from walkfold.config.parts import SOURCES
from walkfold.config.references import is_reference
from walkfold.metrics import Accuracy, Confidence, Judgement, Relative, Skill, Summary
from walkfold.metrics.summary import Attribution
from walkfold.report.heading import key_figures, setup, show_option
from walkfold.report.sections import Opening, Row, Section, show, show_p
from walkfold.report.verdict import verdict

_EXTREMES = 10
_ORDERS_WIDTH = 55
_MOST_NEXT_ORDERS = 30


def model_name(config: Mapping[str, Any]) -> str:
    """Return the model's name without its module or file, or say what stands in for one."""
    for source in SOURCES:
        if source in config:
            value = config[source]
            is_named = isinstance(value, str) and is_reference(value)
            return value.split(":")[-1] if is_named else source
    reference = str(config.get("strategy") or config.get("model", "strategy"))
    without_module = reference.split(":")[-1]
    return without_module.split(" ")[-1]


def name_of(symbols: list[str]) -> str:
    """Name some symbols for a title."""
    return ", ".join(symbols) if len(symbols) < 5 else f"{len(symbols)} symbols"


def benchmark_label(summary: Summary) -> str:
    """Name the benchmark in a heading or a legend."""
    if summary.is_against_cash:
        return "Cash"
    if summary.benchmark_name and not summary.has_books:
        return summary.benchmark_name[:18]
    if summary.benchmark_name:
        return f"Hold {summary.benchmark_name[:18]}"
    return "Buy and hold"


def opening(summary: Summary) -> Opening:
    """Say what was run, and give the verdict on it."""
    period = summary.period
    config = summary.config
    lines = [f"{period.start} to {period.end}: {period.bars:,} bars, {period.bars_per_year:,.6g} a year"]
    if summary.refits:
        lines.append(_refits_line(summary.refits.total, config))
    if config.get("ahead", 1) > 1:
        lines.append(f"Each forecast covers {config['ahead']:,} bars")
    return Opening(
        title=_title(summary),
        preamble=lines,
        verdict=verdict(summary),
        findings=summary.findings,
        conclusion=summary.conclusion,
        figures=key_figures(summary),
        setup=setup(summary),
    )


def _title(summary: Summary) -> str:
    """Name the symbols and the model. A run in the user's own Cerebro may have no options, and so no model."""
    config = summary.config
    symbols = name_of(summary.period.symbols)
    if not summary.has_books:
        return f"{symbols}: evaluation"
    if not config:
        return symbols
    if isinstance(mix := config.get("weights"), dict) and len(mix) < 5:
        return ", ".join(f"{symbol} {weight:.4g}" for symbol, weight in mix.items()) + ": a fixed mix"
    if "on" not in config or "strategy" in config:
        params = (f"{name}={value}" for name, value in config.get("params", {}).items())
        return " ".join([f"{symbols}: {model_name(config)}", *params])
    title = f"{symbols}: {model_name(config)} on {config['on']}"
    if "target" in config:
        title += f", target {model_name({'model': config['target']})}"
    return title


def _refits_line(count: int, config: Mapping[str, Any]) -> str:
    refits = "1 refit" if count == 1 else f"{count:,} refits"
    unit = "rows"
    if config.get("pool"):
        refits += " of one pooled model"
        unit = "dates"
    if "select" not in config:
        unit = "dates"
    window = "an expanding window" if config["expanding"] else f"a rolling window of {config['window']:,} {unit}"
    selection = f", selected by {config['select']}" if "select" in config else ""
    return f"{refits} on {window}{selection}"


def performance(summary: Summary) -> Section:
    """Tabulate return and risk beside those of buy and hold."""
    lines = {
        "final_equity": ("Final equity", ",.2f"),
        "total_return": ("Total return", ",.1%"),
        "cagr": ("CAGR", ",.1%"),
        "volatility": ("Volatility", ",.1%"),
        "sharpe": ("Sharpe", ",.2f"),
        "sortino": ("Sortino", ",.2f"),
        "calmar": ("Calmar", ",.2f"),
        "max_drawdown": ("Max drawdown", ",.1%"),
        "max_drawdown_bars": ("Drawdown duration", ",d"),
    }
    if not summary.has_books:
        # Returns alone do not say how much money there was.
        del lines["final_equity"]
    rows: list[Row] = []
    for name, (label, form) in lines.items():
        strategy = getattr(summary.performance, name)
        benchmark = getattr(summary.benchmark, name)
        rows.append((label, show(strategy, form), show(benchmark, form)))
    return Section(("Performance", "Strategy", benchmark_label(summary)), rows)


def of_returns(summary: Summary) -> list[Section]:
    """Return the tables that the terminal shows of returns that were made elsewhere."""
    if summary.relative is None or summary.is_against_cash:
        return [performance(summary)]
    return [performance(summary), against_benchmark(summary.relative)]


def profit(summary: Summary) -> Section:
    """Tabulate the way from gross to net profit."""
    pnl = summary.pnl
    amounts = {
        "Realised": pnl.realised,
        "Unrealised": pnl.unrealised,
        "Gross": pnl.gross,
        **costs(summary),
        "Net": pnl.net,
    }
    rows: list[Row] = [(label, show(amount, ",.2f")) for label, amount in amounts.items()]
    return Section(("P&L", ""), [*rows, ("Break-even, bps", show(pnl.break_even_bps, ",.1f"))])


def notable(parts: list[Attribution]) -> list[Attribution]:
    """Keep the best and the worst of many symbols, with the sum of the rest between them."""
    if len(parts) <= 3 * _EXTREMES:
        return parts
    ranked = sorted(parts, key=lambda part: -part.net)
    rest = ranked[_EXTREMES:-_EXTREMES]
    others = Attribution(
        symbol=f"{len(rest):,} others",
        gross=sum(part.gross for part in rest),
        costs=sum(part.costs for part in rest),
        net=sum(part.net for part in rest),
        round_trips=sum(part.round_trips for part in rest),
    )
    return [*ranked[:_EXTREMES], others, *ranked[-_EXTREMES:]]


def by_symbol(summary: Summary) -> Section:
    """Tabulate each symbol's gross, costs and net."""
    rows: list[Row] = [
        (part.symbol, *(show(amount, ",.2f") for amount in (part.gross, -part.costs, part.net)))
        for part in notable(summary.symbols)
    ]
    return Section(("Symbol", "Gross", "Costs", "Net"), rows)


def costs(summary: Summary) -> dict[str, float]:
    """Return each cost by its label, negative when it was paid."""
    pnl = summary.pnl
    return {"Commission": -pnl.commission, "Slippage": -pnl.slippage, "Borrow": -pnl.borrow, "Interest": pnl.interest}


def accuracy(errors: Accuracy, skill: Skill | None, classifies: bool) -> Section:
    """Tabulate the model's errors beside those of a forecast of no change.

    Parameters
    ----------
    classifies : bool
        Whether the model forecasts a direction, so that its hit rate needs a yardstick.
    """
    r2_oos = skill.r2_oos if skill else None
    rows: list[Row] = [
        (f"MAE, {errors.units}", show(errors.mae, ".5g"), show(errors.naive_mae, ".5g")),
        (f"RMSE, {errors.units}", show(errors.rmse, ".5g"), show(errors.naive_rmse, ".5g")),
        ("Out-of-sample R2", show(r2_oos, ".2%"), ""),
        *_ranking_rows(skill),
        ("Hit rate", show(errors.hit_rate, ".1%"), ""),
    ]
    if classifies:
        rows.append(('Always saying "up"', show(errors.up_rate, ".1%"), ""))
    rows.append(("Forecasts scored", show(errors.n, ",d"), ""))
    return Section(("Forecasts", "Model", "No change"), rows)


def _ranking_rows(skill: Skill | None) -> list[Row]:
    if skill is None or skill.rank_ic is None:
        return []
    rows: list[Row] = [("Rank IC", show(skill.rank_ic, ".3f"), ""), ("Its t-value", show(skill.rank_ic_t, ".2f"), "")]
    if skill.quintile_returns:
        bottom, *_, top = skill.quintile_returns
        rows.append(("Top less bottom fifth", show(top - bottom, ".3%"), ""))
    return rows


def trading(summary: Summary) -> Section:
    """Tabulate the round trips, turnover and orders."""
    figures = summary.trading
    orders = summary.orders
    rows: list[Row] = [
        ("Round trips", show(figures.round_trips, ",d")),
        ("Win rate", show(figures.win_rate, ".1%")),
        ("Profit factor", show(figures.profit_factor, ",.2f")),
        ("Annual turnover", show(figures.turnover, ",.1f")),
        ("Exposure", show(figures.exposure, ".0%")),
        ("Orders filled", show(orders.filled, ",d")),
        ("Refused, pending", f"{orders.refused:,}, {orders.pending:,}"),
    ]
    return Section(("Trading", ""), rows)


def evidence(summary: Summary) -> list[Section]:
    """Tabulate the intervals and tests that tell a result from luck."""
    sections = [_sharpe_confidence(summary.confidence)]
    if summary.relative:
        sections += [against_benchmark(summary.relative), _alpha_tests(summary)]
    if summary.skill:
        sections.append(_forecast_tests(summary.skill))
        shares: list[Row] = [(level, show(share, ".1%")) for level, share in summary.skill.coverage.items()]
        if shares:
            sections.append(Section(("Forecast interval", "Outcomes within it"), shares))
    return sections


def _sharpe_confidence(confidence: Confidence) -> Section:
    rows: list[Row] = [
        ("Sharpe, 95% interval", _show_interval(confidence.sharpe_interval)),
        ("Less the benchmark's", _show_interval(confidence.over_holding_interval)),
        ("Probabilistic Sharpe", show(confidence.probabilistic_sharpe, ".1%")),
    ]
    return Section(("Returns", ""), rows)


def _show_interval(interval: tuple[float, float] | None) -> str:
    if interval is None:
        return "n/a"
    low, high = interval
    return f"{low:z.2f} to {high:z.2f}"


def _forecast_tests(skill: Skill) -> Section:
    """Tabulate the p-values of the tests of skill, with those of the cross-section if there are several symbols."""
    tests = {
        "Clark-West, against the historical mean": skill.clark_west,
        "Clark-West, against no change": skill.clark_west_naive,
        "Timing": skill.timing,
        "The worst of those three, from fill to fill": skill.tradable_pvalue,
    }
    if skill.cross_section and skill.traded_cross_section:
        tests["Picking among symbols"] = skill.cross_section.pvalue
        tests["Picking, from fill to fill"] = skill.traded_cross_section.pvalue
        tests["Its timing, from fill to fill"] = skill.traded_cross_section.timing
    tests["Diebold-Mariano, against no change"] = skill.diebold_mariano
    tests["Pesaran-Timmermann"] = skill.pesaran_timmermann
    return Section(("Forecasts", "p-value"), [(name, show_p(p)) for name, p in tests.items()])


def _alpha_tests(summary: Summary) -> Section:
    """Tabulate alpha's p-value under each assumption that was tested, and the level that it must meet."""
    judgement = Judgement(summary)
    robustness = summary.robustness
    as_it_is = "As traded" if summary.has_books else "Allowing for the number of bars"
    tests = {
        as_it_is: judgement.alpha_pvalue,
        "Before costs": robustness.before_costs,
        "Before costs, at the deciding close": robustness.at_deciding_close,
        "With stops filled at the close": robustness.stops_at_close,
        "With cash at the risk-free rate": robustness.without_extra_interest,
    }
    rows: list[Row] = [(name, show_p(p)) for name, p in tests.items() if p is not None]
    rows.append(("Trials", f"{judgement.trials:,}"))
    rows.append(("Effective trials", f"{judgement.effective_trials:,}"))
    rows.append(("An edge needs a p-value below", f"{judgement.level_for_each:.2g}"))
    return Section(("Is there alpha", "One-sided"), rows)


def against_benchmark(relative: Relative) -> Section:
    """Tabulate alpha, beta and their ratios."""
    rows: list[Row] = [
        ("Annual alpha", show(relative.alpha, ",.1%")),
        ("p-value of alpha, two-sided", show_p(relative.alpha_pvalue)),
        ("Beta", show(relative.beta, ",.2f")),
        ("Appraisal ratio", show(relative.appraisal_ratio, ",.2f")),
        ("Information ratio", show(relative.information_ratio, ",.2f")),
    ]
    return Section(("Against the benchmark", ""), rows)


def listing(title: str, values: Mapping[str, Any]) -> Section:
    """Tabulate names against their values as text, cut to 1,000 characters."""
    return Section((title, ""), [(name, _brief(show_option(value))) for name, value in values.items()], style="prose")


def _brief(text: str) -> str:
    return text if len(text) < 1000 else f"{text[:1000]}..."


def next_orders(table: pd.DataFrame) -> Section:
    """Tabulate what to do after the last close. Of many symbols, it keeps those with the largest changes."""
    left_out = len(table) - _MOST_NEXT_ORDERS
    if left_out > 0:
        change = (table["target"] - table["held"]).abs()
        priority = pd.DataFrame({"ordered": table["size"] != 0, "change": change, "held": table["held"].abs()})
        table = table.loc[priority.sort_values(list(priority), ascending=False).index[:_MOST_NEXT_ORDERS]]
    columns = {
        "Forecast, bps": [show(1e4 * forecast, ".1f") for forecast in table["forecast"]],
        "Target": [show(target, ".1%") for target in table["target"]],
        "Held": [show(held, ".1%") for held in table["held"]],
        "Order": [f"{size:+,.10g}" if size else "none" for size in table["size"]],
    }
    columns = {label: cells for label, cells in columns.items() if set(cells) != {"n/a"}}
    rows: list[Row] = list(zip(map(str, table.index), *columns.values(), strict=True))
    if left_out > 0:
        rows.append((f"{left_out:,} more are in result.next_orders", *[""] * len(columns)))
    return Section(("Next orders", *columns), rows)


def next_orders_line(table: pd.DataFrame) -> str:
    """Say the same in one line, with as many of the orders as fit, the largest changes first."""
    orders = table[table["size"] != 0]
    if orders.empty:
        return "Next orders: none, so the positions stand"
    largest_first = (orders["target"] - orders["held"]).abs().sort_values(ascending=False, kind="stable").index
    phrases = []
    for symbol, order in orders.loc[largest_first].iterrows():
        phrase = f"{'buy' if order['size'] > 0 else 'sell'} {abs(order['size']):,.6g} {symbol}"
        phrases.append(phrase if pd.isna(order["target"]) else f"{phrase} (to {order['target']:z.0%})")
    shown = max(sum(length < _ORDERS_WIDTH for length in accumulate(len(phrase) + 2 for phrase in phrases)), 1)
    more = f", and {len(phrases) - shown:,} more" if shown < len(phrases) else ""
    return f"Next orders: {', '.join(phrases[:shown])}{more}"
