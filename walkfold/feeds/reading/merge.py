"""Join the rows that one symbol has in several files, or under several spellings."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.quotes import Quotes, written_times
from walkfold.feeds.times import HOUR, moment_span
from walkfold.utils.arrays import Bools, grouped

_DATED_NAME = re.compile(r"[-_ ]+(?P<year>(?:19|20)\d\d)(?:[-_]?(?P<month>\d\d))?(?:[-_]?(?P<day>\d\d))?$")
# A file may be cut on another clock than its times are written in, and may end with the first bar of the next.
_SLACK = 14 * HOUR


def merge(pieces: list[Quotes], known: Collection[str]) -> tuple[dict[str, Quotes], list[Finding]]:
    """Join the pieces of each symbol, and say what became of files whose names differ only in a trailing date.

    Parameters
    ----------
    known : collection of str
        Symbols under which dated files are joined even if their bars lie outside the periods in their names.
    """
    pieces, findings = _respelled(pieces), []
    alike: dict[str, list[Quotes]] = {}
    if len({piece.tables for piece in pieces}) == len(pieces):
        alike = grouped((_DATED_NAME.sub("", piece.symbol), piece) for piece in pieces)
    stems: dict[str, str] = {}
    for stem, group in alike.items():
        names = sorted({piece.symbol for piece in group})
        if len(names) < 2:
            continue
        files = f"The {len(names):,} files from {names[0]} to {names[-1]}"
        if stem not in known and (stray := _stray(group)):
            message = f"{files} are separate symbols, since {stray.symbol} does not name the period of its bars."
        else:
            message = f"{files} are joined as {stem}."
            stems |= dict.fromkeys(names, stem)
        findings.append(Finding("dated_files", len(names), message, affects_run=True))
    groups = grouped((stems.get(piece.symbol, piece.symbol), piece) for piece in pieces)
    return {symbol: _join(symbol, group) for symbol, group in groups.items()}, findings


def _stray(pieces: list[Quotes]) -> Quotes | None:
    """Return a piece with bars outside the period in its name, as a futures contract or a dated download has.

    Exports may overlap, so a bar that the piece of its own period repeats does not count.
    """
    inside = [_in_named_period(piece) for piece in pieces]
    if all(in_period.all() for in_period in inside):
        return None
    stamps = [pd.MultiIndex.from_frame(_time_and_close(piece)) for piece in pieces]
    placed = stamps[0][:0].append([keys[in_period] for keys, in_period in zip(stamps, inside, strict=True)])
    for piece, keys, in_period in zip(pieces, stamps, inside, strict=True):
        if not in_period.any() or (not in_period.all() and not keys[~in_period].isin(placed).all()):
            return piece
    return None


def _time_and_close(piece: Quotes) -> pd.DataFrame:
    rows = piece.rows
    return pd.DataFrame({"time": written_times(rows), "close": rows.get("close", rows.get("adj_close")).to_numpy()})


def _in_named_period(piece: Quotes) -> Bools:
    name, times = _DATED_NAME.search(piece.symbol), written_times(piece.rows)
    with suppress(ValueError):
        if name:
            first, last = moment_span("-".join(part for part in name.groups() if part), None, True)
            return (times >= first - _SLACK) & (times <= last + _SLACK)
    return np.zeros(len(times), dtype=bool)


def _respelled(pieces: list[Quotes]) -> list[Quotes]:
    """Give msft and MSFT the commoner spelling, unless they share a time and so are two symbols."""
    spellings = (unicodedata.normalize("NFKC", piece.symbol).casefold() for piece in pieces)
    groups = grouped((re.sub(r"[\s\x00]|\.$", "", name), piece) for name, piece in zip(spellings, pieces, strict=True))
    names: dict[str, str] = {}
    for group in groups.values():
        if len(group) > 1 and pd.concat([piece.rows["time"] for piece in group]).is_unique:
            usual = max(group, key=lambda piece: len(piece.rows)).symbol
            names |= {piece.symbol: usual for piece in group}
    return [replace(piece, symbol=names.get(piece.symbol, piece.symbol)) for piece in pieces]


def _join(symbol: str, pieces: list[Quotes]) -> Quotes:
    if len(pieces) == 1:
        return pieces[0]
    first = min(pieces, key=lambda piece: piece.rows["time"].min().value)
    zone = first.rows["time"].dt.tz
    offsets_change = any("written" in piece.rows or piece.rows["time"].dt.tz != zone for piece in pieces)
    frames = []
    for position, piece in enumerate(pieces):
        rows = piece.rows
        if (rows["time"].dt.tz is None) != (zone is None) or ("adj_close" in rows) != ("adj_close" in first.rows):
            names = " and ".join(source.tables[0].rpartition(",")[0] for source in (first, piece))
            raise DataError(
                f"{names} both hold {symbol}, but only one has UTC offsets or an adjusted close. Export them alike."
            )
        if offsets_change and "written" not in rows:
            rows = rows.assign(written=rows["time"].dt.tz_localize(None))
        frames.append(rows.assign(table=position, time=rows["time"].dt.tz_convert(zone) if zone else rows["time"]))
    tables = tuple(piece.tables[0] for piece in pieces)
    return Quotes(symbol, pd.concat(frames, ignore_index=True), tables, first.options, field=first.field)
