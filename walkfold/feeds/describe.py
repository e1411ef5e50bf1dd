"""A reading as plain values and as text: what `inspect` shows."""

from dataclasses import asdict
from textwrap import fill
from typing import Any

import numpy as np

from walkfold.bars import Bars
from walkfold.feeds.findings import Finding
from walkfold.timing import are_dates, bars_per_year, iso_times, wall_times

_TABLES_SHOWN = 3


def as_dict(bars: dict[str, Bars], tables: list[dict[str, str]], findings: list[Finding]) -> dict[str, Any]:
    return {
        "symbols": {symbol: _facts(one) for symbol, one in bars.items()},
        "tables": tables,
        "findings": [asdict(finding) for finding in findings],
    }


def _facts(bars: Bars) -> dict[str, Any]:
    wall = wall_times(bars.times)
    first, last = iso_times(bars.times[[0, -1]], daily=are_dates(bars.times))
    return {
        "bars": len(bars),
        "first": first,
        "last": last,
        "first_close": float(bars.close[0]),
        "last_close": float(bars.close[-1]),
        "bars_per_year": bars_per_year(wall),
        "opens": bool(np.isfinite(bars.open).any()),
        "adjusted": bool(np.any(bars.close != bars.raw_close)),
        "fingerprint": bars.fingerprint,
    }


def as_text(report: dict[str, Any]) -> str:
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
    return "\n\n".join([*blocks, _findings(report["findings"], len(rows) > 2)])


def _findings(findings: list[dict[str, Any]], several: bool) -> str:
    """List the findings, naming together the symbols that share one."""
    shared: dict[tuple[str, bool], list[str]] = {}
    for finding in findings:
        shared.setdefault((finding["message"], finding["affects_run"]), []).append(finding["symbol"] or "")
    lines = [
        _wrap("! " if affects else "- ", f"{', '.join(symbols)}: {message}" if several and symbols[0] else message)
        for (message, affects), symbols in shared.items()
    ]
    return "\n".join(["Findings (! affects a backtest)", *lines]) if lines else "Nothing odd was found."


def _wrap(lead: str, text: str) -> str:
    return fill(
        text, 80, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False, break_long_words=False
    )
