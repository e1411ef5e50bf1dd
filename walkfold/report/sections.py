"""A summary as titled tables of formatted text, which the terminal and the page both lay out."""

from collections.abc import Iterator
from dataclasses import dataclass

from walkfold.stats import Accuracy, Summary

Row = tuple[str, ...]


@dataclass(frozen=True)
class Section:
    """A small table. The first cell of the header is its title, and of each row its label."""

    header: Row
    rows: list[Row]


def show(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, "z" + form if "d" not in form else form)


def title(summary: Summary) -> str:
    symbols, config = ", ".join(summary.period.symbols), summary.config
    return f"{symbols}: {model_name(summary)} on {config['on']}" if config else symbols


def model_name(summary: Summary) -> str:
    return str(summary.config.get("model", "strategy")).rpartition(":")[2].rpartition(" ")[2]


def preamble(summary: Summary) -> list[str]:
    """Return the lines that say what was run."""
    period, config = summary.period, summary.config
    lines = [f"{period.start} to {period.end}: {period.bars:,} bars, {period.bars_per_year:,.6g} a year"]
    if summary.refits:
        window = "an expanding window" if config["expanding"] else f"a rolling window of {config['window']:,} rows"
        count = summary.refits.total
        lines.append(f"{count:,} refit{'s' * (count != 1)} on {window}, selected by {config['select']}")
    return lines


def conclusion(summary: Summary) -> str:
    """State the outcome in words. It describes this sample; it is not a test of significance."""
    net, gap = summary.pnl.net, summary.performance.total_return - summary.benchmark.total_return
    money = "made money" if net > 0.005 else "lost money" if net < -0.005 else "broke even"
    holding = "beat" if gap > 1e-9 else "trailed" if gap < -1e-9 else "matched"
    text = f"After costs the strategy {money} and {holding} holding."
    errors = summary.forecast
    if errors and errors.rmse is not None and errors.naive_rmse:
        change = errors.rmse / errors.naive_rmse - 1
        size = f"{abs(change):.2%} {'above' if change > 0 else 'below'}" if change else "equal to"
        text += f" Its forecast RMSE is {size} that of no change."
    return text


def sections(summary: Summary) -> Iterator[Section]:
    yield _performance(summary)
    yield _profit(summary)
    if summary.forecast:
        yield _accuracy(summary.forecast)
    yield _trading(summary)


def _performance(summary: Summary) -> Section:
    lines = {
        "final_equity": ("Final equity", ",.2f"),
        "total_return": ("Total return", ",.1%"),
        "cagr": ("CAGR", ",.1%"),
        "volatility": ("Volatility", ",.1%"),
        "sharpe": ("Sharpe", ",.2f"),
        "sortino": ("Sortino", ",.2f"),
        "calmar": ("Calmar", ",.2f"),
        "max_drawdown": ("Max drawdown", ",.1%"),
        "max_drawdown_bars": ("Its length, bars", ",d"),
    }
    sides = (summary.performance, summary.benchmark)
    rows = [(label, *(show(getattr(side, name), form) for side in sides)) for name, (label, form) in lines.items()]
    return Section(("Performance", "Strategy", "Holding"), rows)


def _profit(summary: Summary) -> Section:
    pnl = summary.pnl
    amounts = {
        "Realised": pnl.realised,
        "Unrealised": pnl.unrealised,
        "Gross": pnl.gross,
        "Commission": -pnl.commission,
        "Slippage": -pnl.slippage,
        "Borrow": -pnl.borrow,
        "Net": pnl.net,
    }
    return Section(("P&L", ""), [(label, show(amount, ",.2f")) for label, amount in amounts.items()])


def _accuracy(errors: Accuracy) -> Section:
    rows: list[Row] = [
        (f"MAE, {errors.units}", show(errors.mae, ".5g"), show(errors.naive_mae, ".5g")),
        (f"RMSE, {errors.units}", show(errors.rmse, ".5g"), show(errors.naive_rmse, ".5g")),
        ("Hit rate", show(errors.hit_rate, ".1%"), ""),
        ("Scored", show(errors.n, ",d"), ""),
    ]
    return Section(("Forecasts", "Model", "No change"), rows)


def _trading(summary: Summary) -> Section:
    trading, orders = summary.trading, summary.orders
    rows: list[Row] = [
        ("Round trips", show(trading.round_trips, ",d")),
        ("Win rate", show(trading.win_rate, ".1%")),
        ("Profit factor", show(trading.profit_factor, ",.2f")),
        ("Turnover a year", show(trading.turnover, ",.1f")),
        ("Exposure", show(trading.exposure, ".0%")),
        ("Orders filled", show(orders.filled, ",d")),
        ("Refused, pending", f"{orders.refused:,}, {orders.pending:,}"),
    ]
    return Section(("Trading", ""), rows)
