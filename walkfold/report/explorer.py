"""The interactive chart of a run, drawn by Bokeh, and the data for it."""

import base64
import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from walkfold.feeds.times import are_dates
from walkfold.metrics import Record, drawdown
from walkfold.metrics.positions import units_held
from walkfold.report.charts.style import BLUE, GREY, INK, RED, thin, wall_clock

# These keep the page under 5 MB, of which Bokeh takes 1.3.
_POINTS_A_LINE = 40_000
_POINTS_IN_ALL = 110_000
_MOST_SYMBOLS = 600
_MOST_TRADES = 20_000
# Up to this many symbols keep the run's order.
_FEW_SYMBOLS = 20
_GREEN = "#1a9173"


class _Panel(NamedTuple):
    """One panel of the chart. `source` names its data source, and the formats are those of Numbro, as Bokeh takes."""

    title: str
    height: int
    source: str
    axis_format: str
    hover_format: str


_PANELS = {
    "price": _Panel("Price", 230, "symbol", "0,0.[0000000]", "0,0.[00000000]"),
    "forecast": _Panel("Forecast, bps", 110, "symbol", "0,0.[00]", "0,0.00"),
    "position": _Panel("Position, of equity", 110, "symbol", "0.[00]%", "0.0%"),
    "equity": _Panel("Equity", 190, "account", "0.[000]a", "0,0.00"),
    "drawdown": _Panel("Drawdown", 130, "account", "0.[00]%", "0.0%"),
}
# The marker, fill colour and line colour of each kind of mark on the price.
_TRADE_MARKS = {
    "exit": ("circle", "white", INK),
    "long": ("triangle", _GREEN, _GREEN),
    "short": ("inverted_triangle", RED, RED),
}


@dataclass(frozen=True, eq=False)
class Explorer:
    """The block of a page that shows a run on one time axis.

    Attributes
    ----------
    record : Record
        The run.
    benchmark : str
        What the page calls the grey lines.
    """

    record: Record
    benchmark: str

    template: ClassVar[str] = "explorer.html"

    def scripts(self) -> list[str]:
        """Return Bokeh itself, and the script that fills the chart."""
        from bokeh.resources import Resources

        bokeh = Resources(mode="inline", components=["bokeh"], minified=True).js_raw[0]
        return [bokeh, files("walkfold.report").joinpath("explorer.js").read_text("utf-8")]

    def payload(self) -> str:
        """Return the chart's layout and all of its data, as gzipped JSON in base64, which holds no markup."""
        record = self.record
        is_daily = are_dates(pd.DatetimeIndex(record.equity["time"]))
        symbols = dict(_symbol_series(record))
        trades = _trades(record.trades[record.trades["symbol"].isin(list(symbols))])
        content = {
            "layout": _layout(has_forecasts=len(record.forecasts) > 0, is_daily=is_daily),
            "account": _account_series(record),
            "symbols": list(symbols.items()),
            "trades": trades,
            "is_daily": is_daily,
            "counts": {
                "bars": len(record.equity),
                "symbols": len(record.summary.symbols),
                "trades": len(record.trades),
            },
        }
        text = json.dumps(content, separators=(",", ":"), allow_nan=False)
        packed = gzip.compress(text.encode(), compresslevel=6, mtime=0)
        return base64.b64encode(packed).decode("ascii")


def _rounded(values: Any, digits: int) -> list[float | None]:
    """Round to some significant digits, with None for a gap."""
    floats = np.asarray(values, float).tolist()
    return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in floats]


def _milliseconds(times: Any) -> Any:
    return wall_clock(times).astype("M8[ms]").astype(np.int64)


def _time_steps(times: Any) -> list[int]:
    """Give times as the steps between them, which compress far better."""
    steps: list[int] = np.diff(_milliseconds(times), prepend=0).tolist()
    return steps


def _account_series(record: Record) -> dict[str, Any]:
    """Return the lines of equity and drawdown, thinned so that both keep their extremes."""
    table = record.equity
    equity = table["equity"].to_numpy()
    benchmark = table["benchmark"].to_numpy()
    drawdowns = drawdown(record.growth[-len(table) :])
    kept = np.union1d(thin(equity, _POINTS_A_LINE // 4), thin(drawdowns, _POINTS_A_LINE // 4))
    return {
        "time": _time_steps(table["time"].iloc[kept]),
        "equity": _rounded(equity[kept].round(2), 12),
        "equity_held": _rounded(benchmark[kept].round(2), 12),
        "drawdown": _rounded(drawdowns[kept], 4),
        "drawdown_held": _rounded(drawdown(benchmark)[kept], 4),
    }


def _symbol_series(record: Record) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each symbol's lines, those with the largest profit or loss first where they are many."""
    table = record.forecasts if len(record.forecasts) else record.closes
    if not len(table):
        return
    rows_by_symbol = table.groupby("symbol", sort=False).indices
    fill_rows = record.fills.groupby("symbol").indices
    shown = [part for part in record.summary.symbols if part.symbol in rows_by_symbol]
    if len(shown) > _FEW_SYMBOLS:
        shown = sorted(shown, key=lambda part: -abs(part.net))[:_MOST_SYMBOLS]
    points = min(_POINTS_A_LINE, _POINTS_IN_ALL // max(len(shown), 1))
    all_closes = table["close"].to_numpy()
    equity_times = pd.DatetimeIndex(record.equity["time"])
    for part in shown:
        rows = rows_by_symbol[part.symbol]
        kept = table.iloc[rows[thin(all_closes[rows], points)]]
        times = pd.DatetimeIndex(kept["time"])
        closes = kept["close"].to_numpy()
        forecasts = kept.get("forecast", np.full(len(kept), np.nan))

        equity_rows = equity_times.searchsorted(times).clip(max=len(equity_times) - 1)
        equity = record.equity["equity"].to_numpy()[equity_rows]
        units = units_held(record.fills.iloc[fill_rows.get(part.symbol, [])], times)
        weights = units * closes / np.where(equity > 0, equity, np.nan)
        series = {
            "time": _time_steps(times),
            "price": _rounded(closes, 7),
            "forecast": _rounded(1e4 * forecasts, 3),
            "position": _rounded(weights.round(4), 3),
            "bars": len(rows),
        }
        yield part.symbol, series


def _trades(trades: pd.DataFrame) -> dict[str, Any]:
    """Return the round trips by column. Of too many, keep each symbol's largest gains and losses."""
    if len(trades) > _MOST_TRADES:
        ranks = trades["net"].abs().groupby(trades["symbol"]).rank(method="first", ascending=False)
        largest = ranks.to_numpy().argsort(kind="stable")[:_MOST_TRADES]
        trades = trades.iloc[np.sort(largest)]
    entries = _milliseconds(trades["entry_time"])
    lengths = (_milliseconds(trades["exit_time"]) - entries).astype(object)
    lengths[trades["exit_time"].isna().to_numpy()] = None
    return {
        "symbol": trades["symbol"].tolist(),
        "side": trades["side"].tolist(),
        "entry": np.diff(entries, prepend=0).tolist(),
        "length": lengths.tolist(),
        "entry_price": _rounded(trades["entry_price"], 6),
        "exit_price": _rounded(trades["exit_price"], 6),
        "net": _rounded(trades["net"].round(2), 14),
    }


def _layout(has_forecasts: bool, is_daily: bool) -> Any:
    """Describe the panels, with empty sources that the page finds by name. None of the user's text goes in."""
    from bokeh import models
    from bokeh.embed import json_item
    from bokeh.layouts import gridplot
    from bokeh.models.annotations import Span

    columns = {
        "symbol": ("price", "forecast", "position"),
        "account": ("equity", "equity_held", "drawdown", "drawdown_held"),
        **dict.fromkeys(("long", "short", "exit"), ("price", "net")),
    }
    sources = {
        name: models.ColumnDataSource({column: [] for column in ("time", *names)}, name=name)
        for name, names in columns.items()
    }
    time_range = models.Range1d(name="time")
    cursor = Span(dimension="height", line_color=GREY)
    time_tooltip = "@time{%F}" if is_daily else "@time{%F %T}"
    shown = [name for name in _PANELS if has_forecasts or name != "forecast"]
    panels = []
    for name in shown:
        panel = _empty_panel(name, time_range, cursor)
        _add_lines(panel, name, sources, time_tooltip)
        if name == "price":
            _add_trade_marks(panel, sources, time_tooltip)
        panels.append(panel)
    for panel in panels[:-1]:
        panel.xaxis.visible = False
    grid = gridplot([[panel] for panel in panels], sizing_mode="stretch_width", toolbar_options={"logo": None})
    return json_item(grid)


def _empty_panel(name: str, time_range: Any, cursor: Any) -> Any:
    """Return a panel's axes and tools. All panels share the range and the cursor, so they zoom and point together."""
    from bokeh import models, plotting

    spec = _PANELS[name]
    zoom = models.BoxZoomTool(dimensions="width")
    tools = [
        zoom,
        models.PanTool(dimensions="width"),
        models.ZoomInTool(dimensions="width", factor=0.5),
        models.ZoomOutTool(dimensions="width", factor=0.5),
        models.CrosshairTool(overlay=cursor, visible=False),
    ]
    figure: Any = plotting.figure
    panel = figure(
        title=spec.title, height=spec.height, tools=tools, active_drag=zoom, x_axis_type="datetime", x_range=time_range
    )
    panel.update(name=f"{name} panel", y_range=models.Range1d(), sizing_mode="stretch_width", outline_line_color=None)
    panel.title.update(text_font_size="13px", text_color=INK, standoff=2)
    panel.yaxis.update(formatter=models.NumeralTickFormatter(format=spec.axis_format), minor_tick_line_color=None)
    panel.yaxis.ticker.desired_num_ticks = max(spec.height // 50, 3)
    panel.xaxis.ticker.desired_num_ticks = 5
    panel.grid.grid_line_color = "#e6e8eb"
    return panel


def _add_lines(panel: Any, name: str, sources: dict[str, Any], time_tooltip: str) -> None:
    """Draw a panel's line, over the benchmark's if it is one of the account's."""
    spec = _PANELS[name]
    source = sources[spec.source]
    tooltips = [("Time", time_tooltip), (spec.title, _tooltip(name, spec.hover_format))]
    if spec.source == "account":
        panel.line("time", f"{name}_held", source=source, color=GREY)
        tooltips.append(("Benchmark", _tooltip(f"{name}_held", spec.hover_format)))
    colour = INK if name == "price" else BLUE
    line = panel.line("time", name, source=source, color=colour, line_width=1.2)
    _add_hover(panel, line, tooltips, mode="vline", line_policy="nearest", attachment="horizontal")


def _add_trade_marks(panel: Any, sources: dict[str, Any], time_tooltip: str) -> None:
    """Mark the entries and exits on the panel of the price."""
    for kind, (marker, fill_colour, line_colour) in _TRADE_MARKS.items():
        marks = panel.scatter(
            "time",
            "price",
            source=sources[kind],
            marker=marker,
            fill_color=fill_colour,
            line_color=line_colour,
            size=7,
            name=f"{kind} marks",
        )
        tooltips = [
            (kind.capitalize(), time_tooltip),
            ("Price", _tooltip("price", _PANELS["price"].hover_format)),
            ("Net", _tooltip("net", "0,0.00")),
        ]
        _add_hover(panel, marks, tooltips, attachment="above")


def _tooltip(column: str, number_format: str) -> str:
    return f"@{column}{{{number_format}}}"


def _add_hover(panel: Any, renderer: Any, tooltips: list[tuple[str, str]], **settings: Any) -> None:
    from bokeh.models import HoverTool

    formatters: Any = {"@time": "datetime"}
    hover = HoverTool(
        renderers=[renderer], tooltips=tooltips, formatters=formatters, limit=1, visible=False, **settings
    )
    panel.add_tools(hover)
