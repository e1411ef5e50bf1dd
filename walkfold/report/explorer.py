"""The interactive chart of a run, drawn by Bokeh, and the data for it and for the table of trades."""

import base64
import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from walkfold.feeds.times import are_dates
from walkfold.metrics import Record, drawdown
from walkfold.metrics.positions import units_held
from walkfold.report.charts.style import BLUE, GREY, INK, RED, thin, wall_clock

# These keep the page under 5 MB, of which Bokeh takes 1.3.
_POINTS_A_LINE, _POINTS_IN_ALL, _MOST_SYMBOLS, _MOST_TRADES = 40_000, 110_000, 600, 20_000
_GREEN = "#1a9173"
# For each panel: its title and height, the source of its data, and the format of its axis and of its hover.
_PANELS = {
    "price": ("Price", 230, "symbol", "0,0.[0000000]", "0,0.[00000000]"),
    "forecast": ("Forecast, bps", 110, "symbol", "0,0.[00]", "0,0.00"),
    "position": ("Position, of equity", 110, "symbol", "0.[00]%", "0.0%"),
    "equity": ("Equity", 190, "account", "0.[000]a", "0,0.00"),
    "drawdown": ("Drawdown", 130, "account", "0.[00]%", "0.0%"),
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

    def library(self) -> str:
        """Return the script of Bokeh itself."""
        from bokeh.resources import Resources

        return Resources(mode="inline", components=["bokeh"], minified=True).js_raw[0]

    def payload(self) -> str:
        """Return the chart's layout and all of its data, as gzipped JSON in base64, which holds no markup."""
        record, is_daily = self.record, are_dates(pd.DatetimeIndex(self.record.equity["time"]))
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
        packed = gzip.compress(json.dumps(content, separators=(",", ":"), allow_nan=False).encode(), 6, mtime=0)
        return base64.b64encode(packed).decode("ascii")


def _numbers(values: Any, digits: int) -> list[float | None]:
    """Round to some significant digits, with None for a gap."""
    return [
        float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in np.asarray(values, float).tolist()
    ]


def _milliseconds(times: Any) -> Any:
    return wall_clock(times).astype("M8[ms]").astype(np.int64)


def _steps(times: Any) -> list[int]:
    """Give times as the steps between them, which compress far better."""
    steps: list[int] = np.diff(_milliseconds(times), prepend=0).tolist()
    return steps


def _account_series(record: Record) -> dict[str, Any]:
    table = record.equity
    equity, benchmark = (table[name].to_numpy() for name in ("equity", "benchmark"))
    falls = drawdown(record.growth[-len(table) :])
    kept = np.unique(np.concatenate([thin(values, _POINTS_A_LINE // 4) for values in (equity, falls)]))
    return {
        "time": _steps(table["time"].iloc[kept]),
        "equity": _numbers(equity[kept].round(2), 12),
        "equity_held": _numbers(benchmark[kept].round(2), 12),
        "drawdown": _numbers(falls[kept], 4),
        "drawdown_held": _numbers(drawdown(benchmark)[kept], 4),
    }


def _symbol_series(record: Record) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each symbol's lines, those with the largest profit or loss first where they are many."""
    table = record.forecasts if len(record.forecasts) else record.closes
    rows = table.groupby("symbol", sort=False).indices if len(table) else {}
    parts = [part for part in record.summary.symbols if part.symbol in rows]
    if len(parts) > 20:
        parts = sorted(parts, key=lambda part: -abs(part.net))[:_MOST_SYMBOLS]
    fills, points = record.fills.groupby("symbol").indices, min(_POINTS_A_LINE, _POINTS_IN_ALL // max(len(parts), 1))
    closes, valued = table.get("close", pd.Series()).to_numpy(), pd.DatetimeIndex(record.equity["time"])
    for part in parts:
        own = rows[part.symbol]
        kept = table.iloc[own[thin(closes[own], points)]]
        times, close = pd.DatetimeIndex(kept["time"]), kept["close"].to_numpy()
        equity = record.equity["equity"].to_numpy()[valued.searchsorted(times).clip(max=len(valued) - 1)]
        units = units_held(record.fills.iloc[fills.get(part.symbol, [])], times)
        yield (
            part.symbol,
            {
                "time": _steps(times),
                "price": _numbers(close, 7),
                "forecast": _numbers(1e4 * kept["forecast"] if "forecast" in kept else close * np.nan, 3),
                "position": _numbers((units * close / np.where(equity > 0, equity, np.nan)).round(4), 3),
                "bars": len(own),
            },
        )


def _trades(trades: pd.DataFrame) -> dict[str, Any]:
    """Of too many round trips, keep each symbol's largest gains and losses."""
    if len(trades) > _MOST_TRADES:
        ranks = trades["net"].abs().groupby(trades["symbol"]).rank(method="first", ascending=False)
        trades = trades.iloc[np.sort(ranks.to_numpy().argsort(kind="stable")[:_MOST_TRADES])]
    entries, is_closed = _milliseconds(trades["entry_time"]), trades["exit_time"].notna().to_numpy()
    lengths = np.where(is_closed, (_milliseconds(trades["exit_time"]) - entries).astype(object), np.array(None))
    return {
        "symbol": trades["symbol"].tolist(),
        "side": trades["side"].tolist(),
        "entry": np.diff(entries, prepend=0).tolist(),
        "length": lengths.tolist(),
        "bars": trades["bars"].tolist(),
        "size": _numbers(trades["size"], 7),
        "entry_price": _numbers(trades["entry_price"], 6),
        "exit_price": _numbers(trades["exit_price"], 6),
        "net": _numbers(trades["net"].round(2), 14),
        # A folder of the first release has no reasons.
        "reason": trades.get("exit_reason", pd.Series("", trades.index)).fillna("").tolist(),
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
    time, cursor = models.Range1d(name="time"), Span(dimension="height", line_color=GREY)
    date = ("", "@time{%F}" if is_daily else "@time{%F %T}")
    panels = [_panel(name, sources, time, cursor, date) for name in _PANELS if has_forecasts or name != "forecast"]
    for panel in panels[:-1]:
        panel.xaxis.visible = False
    grid = gridplot([[panel] for panel in panels], sizing_mode="stretch_width", toolbar_options={"logo": None})
    return json_item(grid)


def _panel(name: str, sources: dict[str, Any], time: Any, cursor: Any, date: tuple[str, str]) -> Any:
    from bokeh import models, plotting

    title, height, source, on_axis, on_hover = _PANELS[name]
    zoom = models.BoxZoomTool(dimensions="width")
    tools: list[Any] = [zoom, models.PanTool(dimensions="width"), models.ZoomInTool(dimensions="width", factor=0.5)]
    tools += [models.ZoomOutTool(dimensions="width", factor=0.5), models.CrosshairTool(overlay=cursor, visible=False)]
    figure: Any = plotting.figure
    panel = figure(title=title, height=height, tools=tools, active_drag=zoom, x_axis_type="datetime", x_range=time)
    panel.update(name=f"{name} panel", y_range=models.Range1d(), sizing_mode="stretch_width", outline_line_color=None)
    panel.title.update(text_font_size="13px", text_color=INK, standoff=2)
    panel.yaxis.update(formatter=models.NumeralTickFormatter(format=on_axis), minor_tick_line_color=None)
    panel.yaxis.ticker.desired_num_ticks, panel.xaxis.ticker.desired_num_ticks = max(height // 50, 3), 5
    panel.grid.grid_line_color = "#e6e8eb"

    def hover(renderers: list[Any], rows: list[tuple[str, str]], **settings: Any) -> None:
        formats: Any = {"@time": "datetime"}
        panel.add_tools(
            models.HoverTool(renderers=renderers, tooltips=rows, formatters=formats, limit=1, visible=False, **settings)
        )

    rows = [("Time", date[1]), (title, f"@{name}{{{on_hover}}}")]
    if source == "account":
        panel.line("time", f"{name}_held", source=sources[source], color=GREY)
        rows.append(("Benchmark", f"@{name}_held{{{on_hover}}}"))
    line = panel.line("time", name, source=sources[source], color=INK if name == "price" else BLUE, line_width=1.2)
    hover([line], rows, mode="vline", line_policy="nearest", attachment="horizontal")
    marks = {"exit": ("circle", "white"), "long": ("triangle", _GREEN), "short": ("inverted_triangle", RED)}
    for kind, (marker, colour) in marks.items() if name == "price" else ():
        style = {
            "marker": marker,
            "fill_color": colour,
            "line_color": INK if kind == "exit" else colour,
            "size": 7,
            "name": f"{kind} marks",
        }
        trade = [(kind.capitalize(), date[1]), ("Price", f"@price{{{on_hover}}}"), ("Net", "@net{0,0.00}")]
        hover([panel.scatter("time", "price", source=sources[kind], **style)], trade, attachment="above")
    return panel
