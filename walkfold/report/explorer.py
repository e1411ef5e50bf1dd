"""The interactive chart of a run: as much of its data as a page can hold, and the scripts that draw it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from walkfold.feeds.times import are_dates
from walkfold.metrics import Record
from walkfold.metrics.positions import fill_effects
from walkfold.report import explorer_views as views
from walkfold.report.assets import script
from walkfold.report.charts.style import thin
from walkfold.report.explorer_plot import blank_plot
from walkfold.report.explorer_views import Panel, Stack, milliseconds
from walkfold.report.packing import Numbers, pack
from walkfold.utils.arrays import Floats, Ints

_SCRIPTS = (
    *(f"explorer_{part}.js" for part in ("data", "axes", "lines", "holdings", "panel", "readout")),
    "explorer.js",
)
# This keeps the page under 5 MB. Bokeh takes 1.3, and the pictures and the table of trades about 1.5.
_MOST_BYTES = 1_800_000
_MOST_BYTES_OF_HOLDINGS = 1_000_000
# The limits at full detail.
_POINTS_A_LINE = 40_000
_POINTS_IN_ALL = 200_000
_MOST_FILLS = 100_000
_MOST_WEIGHTS = 2_600_000
_FEWEST_POINTS = 20
_MOST_SYMBOLS = 600
_PRICE_DIGITS = 7
_DECIMALS = {"money": 2, "fraction": 4, "bps": 2}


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
        """Return Bokeh itself, and the chart's own scripts, joined in a block that keeps their names private."""
        from bokeh.resources import Resources

        bokeh = Resources(mode="inline", components=["bokeh"], minified=True).js_raw[0]
        return [bokeh, "\n".join(['"use strict"; {', *map(script, _SCRIPTS), "}"])]

    def payload(self) -> str:
        """Return all that the scripts need, in two packed parts with a space between them.

        What a portfolio held on each date matters more than every bar of each symbol, so it is served first.
        """
        content = _Content(self.record, self.benchmark)
        holdings = _packed_within(_MOST_BYTES_OF_HOLDINGS, content.holdings)
        rest = _packed_within(_MOST_BYTES - len(holdings), content.lines_and_fills)
        return f"{holdings} {rest}"


def _packed_within(most_bytes: int, describe: Callable[[float], Any]) -> str:
    """Pack what `describe` gives for a level of detail, which falls from 1 until it fits."""
    detail = 1.0
    packed = pack(describe(detail))
    # Names and labels never shrink, so there is an end to what less detail can save.
    while len(packed) > most_bytes and detail > 0.001:
        detail *= 0.85 * most_bytes / len(packed)
        packed = pack(describe(detail))
    return packed


class _Content:
    """Everything that the chart could show of a run."""

    def __init__(self, record: Record, benchmark_label: str) -> None:
        self.record = record
        self.positions = record.positions
        self.account = views.account_stack(record, benchmark_label)
        largest_first = sorted(record.summary.symbols, key=lambda part: -abs(part.net))
        choices = [part.symbol for part in largest_first[:_MOST_SYMBOLS]]
        self.symbols = dict(views.symbol_stacks(record, self.positions, choices))
        self.effects = fill_effects(record.fills)

    def lines_and_fills(self, detail: float) -> dict[str, Any]:
        """Return all but the holdings. `detail` is the share of the usual limits that is used."""
        record = self.record
        points = max(round(detail * _POINTS_A_LINE), _FEWEST_POINTS)
        points_a_symbol = round(detail * _POINTS_IN_ALL / max(len(self.symbols), 1))
        points_a_symbol = max(min(points_a_symbol, points), _FEWEST_POINTS)
        content = {
            "blank_plot": blank_plot(),
            "is_daily": are_dates(pd.DatetimeIndex(record.equity["time"])),
            "zone": record.summary.period.zone,
            "symbol_count": len(self.positions.columns),
            "account": _thinned(self.account, points),
            "symbols": [[name, _thinned(stack, points_a_symbol)] for name, stack in self.symbols.items()],
            "fills": self._latest_fills(round(detail * _MOST_FILLS)),
        }
        if "spread" in record.forecasts:
            content["spread"] = _thinned(views.spread_stack(record), points)
        if len(self.positions.columns) > views.SERIES_COLOURS:
            content["exposure"] = _thinned(views.exposure_stack(record), points)
        return content

    def holdings(self, detail: float) -> dict[str, Any]:
        """Return a portfolio's weights at evenly spaced closes, which include the first and the last."""
        symbols = self.positions.columns.tolist()
        if len(symbols) < 2 or not self.symbols:
            return {}
        times = self.account.times
        most_dates = detail * min(len(times), _POINTS_A_LINE, _MOST_WEIGHTS / len(symbols))
        stride = math.ceil(len(times) / most_dates)
        rows = np.union1d(np.arange(0, len(times), stride), [len(times) - 1])
        rows = _in_order_of(times, rows)
        weights = self.positions.to_numpy()[rows].T.ravel()
        # A tiny position must not be rounded away.
        decimals = _DECIMALS["fraction"]
        weights = np.sign(weights) * np.maximum(np.abs(weights), 10.0**-decimals)
        holdings = {
            "stride": stride,
            "times": Numbers(times[rows]),
            "symbols": symbols,
            "weights": Numbers(weights, decimals),
        }
        return {"holdings": holdings}

    def _latest_fills(self, most: int) -> dict[str, Any]:
        """Return the fills by symbol. Of too many, keep all from some bar on, and those that opened an open trade."""
        fills = self.record.fills.assign(**self.effects)
        if fills.empty:
            return {"total": 0, "since": None, "reasons": [], "effects": [], "symbols": []}
        times = milliseconds(fills["time"])
        since = None
        rows = np.arange(len(fills))
        if len(fills) > most:
            since = int(np.sort(times)[-most])
            rows = np.flatnonzero((times >= since) | fills["is_open"])
        rows = _in_order_of(times, rows)
        kept = fills.iloc[rows]
        # A folder of the first release has no reasons.
        reasons, reason_names = kept.get("reason", pd.Series("", kept.index)).fillna("").factorize()
        effects, effect_names = kept["effect"].factorize()
        sizes = kept["size"].to_numpy()
        prices = kept["price"].to_numpy()
        is_open = kept["is_open"].to_numpy()
        times = times[rows]

        by_symbol = []
        for symbol, own in kept.groupby("symbol").indices.items():
            columns = {
                "time": Numbers(times[own]),
                "size": Numbers.significant(sizes[own], _PRICE_DIGITS),
                "price": Numbers.significant(prices[own], _PRICE_DIGITS),
                "reason": Numbers(reasons[own]),
                "effect": Numbers(effects[own]),
                "open": np.flatnonzero(is_open[own]).tolist(),
            }
            by_symbol.append([symbol, columns])
        return {
            "total": len(fills),
            "since": since,
            "reasons": reason_names.tolist(),
            "effects": effect_names.tolist(),
            "symbols": by_symbol,
        }


def _in_order_of(times: Ints, rows: Ints) -> Ints:
    """Sort some rows by their time on the wall clock, which goes back once a year."""
    return rows[times[rows].argsort(kind="stable")]


def _thinned(stack: Stack, points: int) -> dict[str, Any]:
    """Describe some panels at about `points` of their times, which keep the highs and lows of the first line."""
    first_line = stack.panels[0].lines[0]
    rows = _in_order_of(stack.times, thin(first_line.values, points))
    return {
        "bars": len(stack.times),
        "times": Numbers(stack.times[rows]),
        "panels": [_panel_at(panel, rows) for panel in stack.panels],
    }


def _panel_at(panel: Panel, rows: Ints) -> dict[str, Any]:
    lines = [line._asdict() | {"values": _rounded(line.values[rows], panel.unit)} for line in panel.lines]
    return panel._asdict() | {"lines": lines, "levels": [levels._asdict() for levels in panel.levels]}


def _rounded(values: Floats, unit: str) -> Numbers:
    if unit in _DECIMALS:
        return Numbers(values, _DECIMALS[unit])
    if unit == "price":
        return Numbers.significant(values, _PRICE_DIGITS)
    # An oscillator passes close to zero, so its usual size decides, and not its smallest.
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    usual = np.median(sizes, keepdims=True) if len(sizes) else sizes
    return Numbers(values, Numbers.significant(usual, 5).decimals)
