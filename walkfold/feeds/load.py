"""Read a source into Bars."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from walkfold.bars import Bars
from walkfold.config import DataOptions
from walkfold.errors import DataError, suggestion
from walkfold.feeds.clean import clean
from walkfold.feeds.findings import Finding
from walkfold.feeds.oddities import oddities
from walkfold.feeds.quotes import Quotes, Sheet, read_sheet
from walkfold.feeds.sources import open_source
from walkfold.feeds.table import NoTable
from walkfold.timing import show_time

_DATED_NAME = re.compile(r"[-_ ]+(19|20)\d\d([-_]?\d\d){0,2}$")


@dataclass(frozen=True, eq=False)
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
    """

    bars: dict[str, Bars]
    tables: list[dict[str, str]]
    findings: list[Finding]


def load_bars(data: Any = None, **options: Any) -> Bars:
    """Load one symbol's bars, oldest first and adjusted where the source has an adjusted close.

    Parameters
    ----------
    data : DataFrame, Series, path or str, optional
        By default, the demo series.
    **options
        Any data option, such as `since`, `symbols` or `date_format`.

    Raises
    ------
    DataError
        If the source is unreadable or ambiguous, naming the line and the way out.
    """
    parsed = DataOptions.parse({"data": data, **options})
    if isinstance(data, Bars) and parsed.model_fields_set == {"data"}:
        return data
    bars = read(parsed).bars
    if len(bars) > 1:
        raise DataError(f"The data holds {len(bars)} symbols: {_listing(bars)}. Pick one with --symbols.")
    return next(iter(bars.values()))


def read(options: DataOptions) -> Reading:
    """Read every symbol that the options ask for."""
    sheets, findings = _read_sheets(options)
    chosen = _choose(_merge([quotes for sheet in sheets for quotes in sheet.quotes]), options.symbols)
    bars = {}
    for quotes in chosen:
        one, found = clean(quotes, options)
        if one is not None:
            found += oddities(one)
            bars[one.symbol] = replace(one, findings=tuple(f.message for f in found if f.affects_run))
            findings += found
        elif options.symbols or len(chosen) == 1:
            raise _no_bars(quotes, options)
        else:
            findings.append(Finding("no_bars", 0, "There are no prices, so the symbol is left out.", quotes.symbol))
    if not bars:
        raise _no_bars(chosen[0], options)
    return Reading(bars, [sheet.facts for sheet in sheets], findings)


def _read_sheets(options: DataOptions) -> tuple[list[Sheet], list[Finding]]:
    sheets, reasons = [], []
    for table in open_source(options.data, options):
        if isinstance(table, NoTable):
            reasons.append(table)
        else:
            sheets.append(read_sheet(table, options))
    if not sheets:
        raise reasons[0] if reasons else DataError("The data holds no tables.")
    skipped = [Finding("skipped_file", 1, "Skipped: " + str(reason).splitlines()[0]) for reason in reasons]
    return sheets, [*skipped, *(finding for sheet in sheets for finding in sheet.findings)]


def _merge(pieces: list[Quotes]) -> dict[str, Quotes]:
    """Join the pieces of each symbol. Files that differ only in a trailing date are pieces of one."""
    stems = Counter(_DATED_NAME.sub("", name) for name in {piece.symbol for piece in pieces})
    several_files = len({piece.tables for piece in pieces}) == len(pieces)
    groups: dict[str, list[Quotes]] = {}
    for piece in pieces:
        stem = _DATED_NAME.sub("", piece.symbol)
        groups.setdefault(stem if several_files and stems[stem] > 1 else piece.symbol, []).append(piece)
    return {symbol: _join(symbol, group) for symbol, group in groups.items()}


def _join(symbol: str, pieces: list[Quotes]) -> Quotes:
    if len(pieces) == 1:
        return pieces[0]
    first = min(pieces, key=lambda piece: piece.rows["time"].min().value)
    zone = first.rows["time"].dt.tz
    frames = []
    for position, piece in enumerate(pieces):
        rows = piece.rows
        if (rows["time"].dt.tz is None) != (zone is None) or ("adj_close" in rows) != ("adj_close" in first.rows):
            names = " and ".join(one.tables[0].rpartition(",")[0] for one in (first, piece))
            raise DataError(
                f"{names} both hold {symbol}, but only one has UTC offsets or an adjusted close. Export them alike."
            )
        frames.append(rows.assign(table=position, time=rows["time"].dt.tz_convert(zone) if zone else rows["time"]))
    return Quotes(symbol, pd.concat(frames, ignore_index=True), tuple(piece.tables[0] for piece in pieces))


def _choose(found: dict[str, Quotes], symbols: tuple[str, ...] | None) -> list[Quotes]:
    if symbols is None:
        return list(found.values())
    known = {name.lower(): quotes for name, quotes in found.items()} | found
    for symbol in symbols:
        if symbol not in known and symbol.lower() not in known:
            raise DataError(
                f"--symbols: the data has no {symbol}.{suggestion(symbol, found)} It holds {_listing(found)}."
            )
    return [known.get(symbol) or known[symbol.lower()] for symbol in symbols]


def _listing(symbols: dict[str, Any]) -> str:
    return ", ".join(list(symbols)[:20]) + (", ..." if len(symbols) > 20 else "")


def _no_bars(quotes: Quotes, options: DataOptions) -> DataError:
    if not (options.since or options.until):
        return DataError(f"{quotes.symbol} has no prices. Check the export, or pick another symbol.")
    times = quotes.rows["time"]
    return DataError(
        f"{quotes.symbol} has no prices between --since and --until; its rows run from "
        f"{show_time(times.min())} to {show_time(times.max())}.\nWiden those dates."
    )
