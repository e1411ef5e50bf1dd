"""A run's summary as tables of formatted text."""

from collections.abc import Mapping
from typing import Any

from walkfold.metrics import Accuracy, Judgement, Relative, Skill, Summary
from walkfold.metrics.summary import Attribution
from walkfold.report.sections import Opening, Row, Section, show, show_p
from walkfold.report.verdict import verdict

_EXTREMES = 10


def model_name(config: Mapping[str, Any]) -> str:
    """Return the model's name without its module or file."""
    return str(config.get("strategy") or config.get("model", "strategy")).rpartition(":")[2].rpartition(" ")[2]


def name_of(symbols: list[str]) -> str:
    """Name some symbols for a title."""
    return ", ".join(symbols) if len(symbols) < 5 else f"{len(symbols)} symbols"


def benchmark_label(summary: Summary) -> str:
    """Name the benchmark in a heading or a legend."""
    return f"Hold {summary.benchmark_name[:18]}" if summary.benchmark_name else "Buy and hold"


def opening(summary: Summary) -> Opening:
    """Say what was run, and give the verdict on it.

    Parameters
    ----------
    summary : Summary
        Without options, as for a strategy of the user's own, the title has only the symbols.
    """
    period, config, symbols = summary.period, summary.config, name_of(summary.period.symbols)
    lines = [f"{period.start} to {period.end}: {period.bars:,} bars, {period.bars_per_year:,.6g} a year"]
    if summary.refits:
        window = "an expanding window" if config["expanding"] else f"a rolling window of {config['window']:,} rows"
        refits = "1 refit" if summary.refits.total == 1 else f"{summary.refits.total:,} refits"
        if config.get("pool"):
            refits, window = f"{refits} of one pooled model", window.replace("rows", "dates")
        lines.append(f"{refits} on {window}, selected by {config['select']}")
    if config.get("ahead", 1) > 1:
        lines.append(f"Each forecast covers {config['ahead']:,} bars")
    title = symbols
    if "strategy" in config:
        params = (f"{name}={value}" for name, value in config.get("params", {}).items())
        title = " ".join([f"{symbols}: {model_name(config)}", *params])
    elif config:
        title = f"{symbols}: {model_name(config)} on {config['on']}"
    return Opening(title, lines, verdict(summary), summary.findings, summary.conclusion)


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
    sides = (summary.performance, summary.benchmark)
    rows = [(label, *(show(getattr(side, name), form) for side in sides)) for name, (label, form) in lines.items()]
    return Section(("Performance", "Strategy", benchmark_label(summary)), rows)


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
    sums = (sum(getattr(part, name) for part in rest) for name in ("gross", "costs", "net", "round_trips"))
    return [*ranked[:_EXTREMES], Attribution(f"{len(rest):,} others", *sums), *ranked[-_EXTREMES:]]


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
    rows: list[Row] = [
        (f"MAE, {errors.units}", show(errors.mae, ".5g"), show(errors.naive_mae, ".5g")),
        (f"RMSE, {errors.units}", show(errors.rmse, ".5g"), show(errors.naive_rmse, ".5g")),
        ("Out-of-sample R2", show(skill.r2_oos if skill else None, ".2%"), ""),
        *_ranking(skill),
        ("Hit rate", show(errors.hit_rate, ".1%"), ""),
        *([('Always saying "up"', show(errors.up_rate, ".1%"), "")] if classifies else []),
        ("Forecasts scored", show(errors.n, ",d"), ""),
    ]
    return Section(("Forecasts", "Model", "No change"), rows)


def _ranking(skill: Skill | None) -> list[Row]:
    if skill is None or skill.rank_ic is None:
        return []
    rows: list[Row] = [("Rank IC", show(skill.rank_ic, ".3f"), ""), ("Its t-value", show(skill.rank_ic_t, ".2f"), "")]
    if skill.quintile_returns:
        rows.append(("Top less bottom fifth", show(skill.quintile_returns[-1] - skill.quintile_returns[0], ".3%"), ""))
    return rows


def trading(summary: Summary) -> Section:
    """Tabulate the round trips, turnover and orders."""
    figures, orders = summary.trading, summary.orders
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
    sure = summary.confidence
    intervals = {"Sharpe, 95% interval": sure.sharpe_interval, "Less the benchmark's": sure.over_holding_interval}
    rows: list[Row] = [
        (name, "{:z.2f} to {:z.2f}".format(*ends) if ends else "n/a") for name, ends in intervals.items()
    ]
    sections = [Section(("Returns", ""), [*rows, ("Probabilistic Sharpe", show(sure.probabilistic_sharpe, ".1%"))])]
    if summary.relative:
        sections += [_against_holding(summary.relative), _alpha_tests(summary)]
    if skill := summary.skill:
        tests = {
            "Clark-West, against the window's mean": skill.clark_west,
            "Clark-West, against no change": skill.clark_west_naive,
            "Timing": skill.timing,
            "The worst of those three, from fill to fill": skill.tradable_pvalue,
            **_cross_section(skill),
            "Diebold-Mariano, against no change": skill.diebold_mariano,
            "Pesaran-Timmermann": skill.pesaran_timmermann,
        }
        sections.append(Section(("Forecasts", "p-value"), [(name, show_p(p)) for name, p in tests.items()]))
        if skill.coverage:
            shares: list[Row] = [(level, show(share, ".1%")) for level, share in skill.coverage.items()]
            sections.append(Section(("Forecast interval", "Outcomes within it"), shares))
    return sections


def _cross_section(skill: Skill) -> dict[str, float | None]:
    if not (skill.cross_section and skill.traded_cross_section):
        return {}
    return {
        "Picking among symbols": skill.cross_section.pvalue,
        "Picking, from fill to fill": skill.traded_cross_section.pvalue,
        "Its timing, from fill to fill": skill.traded_cross_section.timing,
    }


def _alpha_tests(summary: Summary) -> Section:
    judgement, figures = Judgement(summary), summary.robustness
    tests = {
        "As traded": judgement.alpha_pvalue,
        "Before costs": figures.before_costs,
        "Before costs, at the deciding close": figures.at_deciding_close,
        "With stops filled at the close": figures.stops_at_close,
        "With cash at the risk-free rate": figures.without_extra_interest,
    }
    rows: list[Row] = [(name, show_p(p)) for name, p in tests.items() if p is not None]
    rows.append(("Trials, effective", f"{judgement.trials:,}, {judgement.effective_trials:,}"))
    rows.append(("An edge needs a p-value below", f"{judgement.level_for_each:.2g}"))
    return Section(("Is there alpha", "One-sided"), rows)


def _against_holding(relative: Relative) -> Section:
    rows: list[Row] = [
        ("Annual alpha", show(relative.alpha, ",.1%")),
        ("p-value of alpha, two-sided", show_p(relative.alpha_pvalue)),
        ("Beta", show(relative.beta, ",.2f")),
        ("Appraisal ratio", show(relative.appraisal_ratio, ",.2f")),
        ("Information ratio", show(relative.information_ratio, ",.2f")),
    ]
    return Section(("Against the benchmark", ""), rows)


def listing(title: str, values: Mapping[str, Any]) -> Section:
    """Tabulate names against running text.

    Parameters
    ----------
    values : mapping
        Each is shown as text, cut to 1,000 characters.
    """
    return Section((title, ""), [(name, _brief(str(value))) for name, value in values.items()], style="prose")


def _brief(text: str) -> str:
    return text if len(text) < 1000 else f"{text[:1000]}..."
