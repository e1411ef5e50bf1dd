"""A source as it was understood, and how `inspect` shows that."""

from dataclasses import asdict, dataclass, field
from textwrap import fill
from typing import Any

import numpy as np

from walkfold.feeds.bars import Bars
from walkfold.feeds.checking.jumps import Adjustment, Jump
from walkfold.feeds.findings import Finding
from walkfold.feeds.market import MarketData
from walkfold.feeds.times import are_dates, bars_per_year, iso_times, wall_times
from walkfold.utils.arrays import grouped

_TABLES_SHOWN = 3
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

    def market(self) -> MarketData:
        """Return the bars, with notes on the files and symbols that were passed over, joined or kept apart."""
        noted = [finding for finding in self.findings if finding.kind in _NOTED]
        notes = tuple(f"{note.symbol}: {note.message}" if note.symbol else note.message for note in noted)
        return MarketData(tuple(self.bars.values()), notes)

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
    first, last = iso_times(bars.times[[0, -1]], daily=are_dates(bars.times))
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
        "features": [
            *(name for name in ("open", "high", "low", "close", "volume") if np.isfinite(getattr(bars, name)).any()),
            *bars.extra,
        ],
    }


def _as_text(report: dict[str, Any]) -> str:
    blocks = [
        "\n".join([table["name"], *(_wrap(f"  {key:11}", text) for key, text in table.items() if key != "name")])
        for table in report["tables"][:_TABLES_SHOWN]
    ]
    if (more := len(report["tables"]) - _TABLES_SHOWN) > 0:
        blocks.append(f"... and {more} more; --json lists them all.")
    rows: list[tuple[str, ...]] = [("Symbol", "Bars", "First", "Last", "Last close", "A year", "Opens", "Rescaled")]
    for symbol, facts in report["symbols"].items():
        figures = (f"{facts['bars']:,}", facts["first"], facts["last"], f"{facts['last_close']:,.8g}")
        switches = ("yes" if facts[name] else "no" for name in ("opens", "adjusted"))
        rows.append((symbol, *figures, f"{facts['bars_per_year']:,.6g}", *switches))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    blocks.append("\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows))
    columns = dict.fromkeys(name for facts in report["symbols"].values() for name in facts["features"])
    blocks.append(_wrap("Columns for --features: ", ", ".join(columns)))
    named = {*report["symbols"], *(finding["symbol"] for finding in report["findings"])} - {None}
    return "\n\n".join([*blocks, _findings(report["findings"], len(named) > 1)])


def _findings(findings: list[dict[str, Any]], several: bool) -> str:
    """List the findings, naming together the symbols that share one."""
    shared = grouped(((finding["message"], finding["affects_run"]), finding["symbol"] or "") for finding in findings)
    lines = [
        _wrap("! " if affects else "- ", f"{', '.join(symbols)}: {message}" if several and symbols[0] else message)
        for (message, affects), symbols in shared.items()
    ]
    return "\n".join(["Findings (! affects a backtest)", *lines]) if lines else "Nothing odd was found."


def _wrap(lead: str, text: str) -> str:
    return fill(
        text, 80, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False, break_long_words=False
    )
