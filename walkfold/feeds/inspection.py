"""A source as it was understood, and how `inspect` shows that."""

from dataclasses import asdict, dataclass, field
from textwrap import fill
from typing import Any

import numpy as np

from walkfold.feeds.bars import Bars
from walkfold.feeds.checking.jumps import Adjustment, Jump
from walkfold.feeds.findings import Finding
from walkfold.feeds.market import MarketData, by_bar_length
from walkfold.feeds.times import are_dates, bars_per_year, iso_times, wall_times
from walkfold.utils.arrays import grouped

_TABLES_SHOWN = 3
_WIDTH = 80
# The kinds of finding that concern the data as a whole, and so become notes of its `MarketData`.
_NOTED = ("skipped_file", "no_bars", "dated_files", "guessed", "unused_events", "other_table")


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """A source as it was understood.

    Attributes
    ----------
    bars : dict
        Each symbol's bars.
    tables : list of dict
        For each file or sheet: its encoding, separator, header, columns, date format and decimal mark.
    findings : list of Finding
        Everything odd, whether or not it would affect a backtest.
    adjustments : dict
        What is known of each symbol's adjustment for splits.
    jumps : list of Jump
        The findings at which a run stops.
    """

    bars: dict[str, Bars]
    tables: list[dict[str, str]]
    findings: list[Finding]
    adjustments: dict[str, Adjustment] = field(default_factory=dict)
    jumps: list[Jump] = field(default_factory=list)

    def market(self, for_strategy: bool = False) -> MarketData:
        """Return the bars, with notes on the files and symbols that were skipped, joined or kept apart.

        Parameters
        ----------
        for_strategy : bool
            Whether series with longer bars are set aside for a strategy to read, and not refused.
        """
        notes = []
        for finding in self.findings:
            if finding.kind in _NOTED:
                prefix = f"{finding.symbol}: " if finding.symbol else ""
                notes.append(prefix + finding.message)
        members = tuple(self.bars.values())
        if not for_strategy:
            return MarketData(members, tuple(notes))
        members, longer = by_bar_length(members)
        return MarketData(members, tuple(notes), longer)

    def to_dict(self) -> dict[str, Any]:
        """Return what ``walkfold inspect --json`` prints."""
        return {
            "symbols": {symbol: _facts(bars) for symbol, bars in self.bars.items()},
            "tables": self.tables,
            "findings": [asdict(finding) for finding in self.findings],
        }

    def __repr__(self) -> str:
        return _as_text(self.to_dict())


def _facts(bars: Bars) -> dict[str, Any]:
    """Summarise one symbol's bars, as JSON values."""
    first, last = iso_times(bars.times[[0, -1]], daily=are_dates(bars.times))
    columns = [name for name in ("open", "high", "low", "close", "volume") if np.isfinite(getattr(bars, name)).any()]
    return {
        "bars": len(bars),
        "first": first,
        "last": last,
        "first_close": float(bars.close[0]),
        "last_close": float(bars.close[-1]),
        "bars_per_year": bars_per_year(wall_times(bars.times)),
        "opens": bool(np.isfinite(bars.open).any()),
        "adjusted": bool(np.any(bars.close != bars.raw_close)),
        "fingerprint": bars.fingerprint,
        "features": [*columns, *bars.extra],
    }


def _as_text(report: dict[str, Any]) -> str:
    """Write `Reading.to_dict` for people: the first few tables, the symbols, their columns and the findings."""
    tables = report["tables"]
    symbols = report["symbols"]
    findings = report["findings"]
    blocks = [_table_block(table) for table in tables[:_TABLES_SHOWN]]
    if len(tables) > _TABLES_SHOWN:
        blocks.append(f"... and {len(tables) - _TABLES_SHOWN} more; --json lists them all.")
    blocks.append(_symbols_block(symbols))
    columns = dict.fromkeys(name for facts in symbols.values() for name in facts["features"])
    blocks.append(_wrap("Columns for --features: ", ", ".join(columns)))
    mentioned = {*symbols, *(finding["symbol"] for finding in findings)} - {None}
    blocks.append(_findings_block(findings, name_symbols=len(mentioned) > 1))
    return "\n\n".join(blocks)


def _table_block(table: dict[str, str]) -> str:
    details = [_wrap(f"  {key:11}", text) for key, text in table.items() if key != "name"]
    return "\n".join([table["name"], *details])


def _symbols_block(symbols: dict[str, dict[str, Any]]) -> str:
    rows = [["Symbol", "Bars", "First", "Last", "Last close", "A year", "Opens", "Rescaled"]]
    for symbol, facts in symbols.items():
        figures = [f"{facts['bars']:,}", facts["first"], facts["last"], f"{facts['last_close']:,.8g}"]
        switches = ["yes" if facts[name] else "no" for name in ("opens", "adjusted")]
        rows.append([symbol, *figures, f"{facts['bars_per_year']:,.6g}", *switches])
    symbol_width, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for symbol, *cells in rows:
        aligned = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
        lines.append("  ".join([symbol.ljust(symbol_width), *aligned]))
    return "\n".join(lines)


def _findings_block(findings: list[dict[str, Any]], name_symbols: bool) -> str:
    """List each finding once, with all the symbols that share it."""
    if not findings:
        return "Nothing odd was found."
    shared = grouped(((finding["message"], finding["affects_run"]), finding["symbol"] or "") for finding in findings)
    lines = ["Findings (! affects a backtest)"]
    for (message, affects_run), symbols in shared.items():
        bullet = "! " if affects_run else "- "
        if name_symbols and symbols[0]:
            message = f"{', '.join(symbols)}: {message}"
        lines.append(_wrap(bullet, message))
    return "\n".join(lines)


def _wrap(lead: str, text: str) -> str:
    indent = " " * len(lead)
    return fill(
        text, _WIDTH, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )
