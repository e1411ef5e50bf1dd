"""What the top of a page sets beside the verdict: the figures that decide it, and what was run."""

from collections.abc import Iterable, Mapping
from typing import Any

from walkfold.config import flag
from walkfold.config.parts import ALLOCATIONS, MODELS, SIGNALS, SOURCES, inapplicable_options
from walkfold.metrics import Judgement, Summary
from walkfold.report.sections import KeyFigure, show, show_p
from walkfold.report.verdict import holding

_LONGEST_VALUE = 160
_MODEL_OPTIONS = (*MODELS.options, "inputs", "pool", "sizer", "setup")
_TRADING_OPTIONS = (
    *("signal", *SIGNALS.options, "threshold_bps", "long_only", "allocation", *ALLOCATIONS.options, "universe"),
    *("rebalance", "stop_loss", "take_profit", "trailing_stop", "max_hold", "drawdown_stop", "fill"),
)
_COSTS = {"commission_bps": "commission", "slippage_bps": "slippage", "borrow_bps": "borrow"}
_OTHER_COSTS = ("fee_per_unit", "min_fee", "impact", "max_volume")


def key_figures(summary: Summary) -> list[KeyFigure]:
    """Return alpha and its p-value, on which the conclusion rests, and then return and risk."""
    performance = summary.performance
    benchmark = summary.benchmark
    name = holding(summary)
    figures = [
        KeyFigure(
            "Total return", show(performance.total_return, ",.1%"), f"{name} {show(benchmark.total_return, ',.1%')}"
        ),
        KeyFigure("Sharpe ratio", show(performance.sharpe, ",.2f"), f"{name} {show(benchmark.sharpe, ',.2f')}"),
        KeyFigure(
            "Max drawdown", show(performance.max_drawdown, ",.1%"), f"{name} {show(benchmark.max_drawdown, '.1%')}"
        ),
    ]
    if summary.is_against_cash:
        figures[1:] = [figure._replace(yardstick="") for figure in figures[1:]]

    judgement = Judgement(summary)
    relative = summary.relative
    if relative is None or judgement.pvalue is None or summary.ruin or judgement.copies_benchmark:
        return figures
    alpha = KeyFigure("Alpha a year", show(relative.alpha, ",.1%"), f"at a beta of {show(relative.beta, '.2f')}")
    if summary.is_against_cash:
        alpha = KeyFigure("Over cash a year", alpha.value, "")
    pvalue = KeyFigure("Its p-value", show_p(judgement.pvalue), f"an edge needs under {judgement.level:g}")
    return [alpha, pvalue, *figures]


def setup(summary: Summary) -> dict[str, str]:
    """Name the model with its params, the rules of trading, the costs and the benchmark."""
    if not summary.has_books:
        return {"Costs": "whatever the returns already allow for", "Benchmark": _benchmark(summary)}
    if not summary.config:
        # A run in the user's own Cerebro records no options, but its books show what it paid.
        pnl = summary.pnl
        costs = f"commission of {pnl.commission:,.2f} and slippage of {pnl.slippage:,.2f} in all"
        return {"Costs": costs, "Benchmark": _benchmark(summary)}
    return setup_of(summary.config) | {"Benchmark": _benchmark(summary)}


def setup_of(config: Mapping[str, Any]) -> dict[str, str]:
    """Name the model with its params, the rules of trading and the costs, as far as some options hold them."""
    source = next((name for name in ("strategy", *SOURCES, "models", "model") if name in config), None)
    lines = {}
    if source:
        lines[source.capitalize()] = "; ".join([_brief(config[source]), *_options(config, _MODEL_OPTIONS)])
    unused = inapplicable_options(config)
    lines["Trading"] = "; ".join(_options(config, (name for name in _TRADING_OPTIONS if name not in unused)))
    lines["Costs"] = "; ".join([*_costs(config), *_options(config, _OTHER_COSTS)])
    return {label: text for label, text in lines.items() if text}


def _benchmark(summary: Summary) -> str:
    if summary.lacks_benchmark:
        return "none was named, so cash stands in"
    if summary.benchmark_name is None and len(summary.period.symbols) > 1:
        return f"buy and hold of the {len(summary.period.symbols):,} symbols, at equal weight"
    return holding(summary)


def _costs(config: Mapping[str, Any]) -> list[str]:
    """List the costs in basis points. Each may also be the name of a column, or differ by symbol."""
    phrases = []
    for name, label in _COSTS.items():
        value = config.get(name)
        if isinstance(value, int | float):
            phrases.append(f"{label} {value:g} bps{' a year' if name == 'borrow_bps' else ''}")
        elif value is not None:
            phrases.append(f"{label} in bps from {_brief(value)}")
    return phrases


def _options(config: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    """Write those of some options that are set, in the words of the command line."""
    phrases = []
    for name in dict.fromkeys(names):
        value = config.get(name)
        word = flag(name).removeprefix("--")
        if value is True:
            phrases.append(word)
        elif value is not None and value is not False:
            phrases.append(f"{word} {_brief(value)}")
    return phrases


def _brief(value: Any) -> str:
    text = show_option(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def show_option(value: Any) -> str:
    """Write an option's value as it would be typed, without Python's brackets and quotes."""
    if isinstance(value, Mapping):
        has_lists = any(isinstance(item, list | tuple) for item in value.values())
        separator = "; " if has_lists else ", "
        return separator.join(f"{name}={show_option(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(show_option, value))
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value)
