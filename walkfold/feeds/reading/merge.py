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
    pieces = _respelled(pieces)
    by_stem: dict[str, list[Quotes]] = {}
    has_file_per_piece = len({piece.tables for piece in pieces}) == len(pieces)
    if has_file_per_piece:
        by_stem = grouped((_DATED_NAME.sub("", piece.symbol), piece) for piece in pieces)
    stems: dict[str, str] = {}
    findings = []
    for stem, group in by_stem.items():
        names = sorted({piece.symbol for piece in group})
        if len(names) < 2:
            continue
        files = f"The {len(names):,} files from {names[0]} to {names[-1]}"
        stray = None if stem in known else _stray(group)
        if stray:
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
    bars = [_times_and_closes(piece) for piece in pieces]
    no_bars = bars[0][:0]
    in_own_period = no_bars.append([keys[in_period] for keys, in_period in zip(bars, inside, strict=True)])
    for piece, keys, in_period in zip(pieces, bars, inside, strict=True):
        if not in_period.any():
            return piece
        if not in_period.all() and not keys[~in_period].isin(in_own_period).all():
            return piece
    return None


def _times_and_closes(piece: Quotes) -> pd.MultiIndex:
    rows = piece.rows
    closes = rows.get("close", rows.get("adj_close"))
    return pd.MultiIndex.from_frame(pd.DataFrame({"time": written_times(rows), "close": closes.to_numpy()}))


def _in_named_period(piece: Quotes) -> Bools:
    """Mark the rows that lie in the year, month or day with which the piece's symbol ends."""
    times = written_times(piece.rows)
    if match := _DATED_NAME.search(piece.symbol):
        period = "-".join(part for part in match.groups() if part)
        # The digits may be no date, as in 2014-15.
        with suppress(ValueError):
            first, last = moment_span(period, zone=None, daily=True)
            return (times >= first - _SLACK) & (times <= last + _SLACK)
    return np.zeros(len(times), dtype=bool)


def _respelled(pieces: list[Quotes]) -> list[Quotes]:
    """Give msft and MSFT the commoner spelling, unless they share a time and so are two symbols."""
    groups = grouped((_spelling_key(piece.symbol), piece) for piece in pieces)
    names: dict[str, str] = {}
    for group in groups.values():
        if len(group) > 1 and pd.concat([piece.rows["time"] for piece in group]).is_unique:
            usual = max(group, key=lambda piece: len(piece.rows)).symbol
            names |= {piece.symbol: usual for piece in group}
    return [replace(piece, symbol=names.get(piece.symbol, piece.symbol)) for piece in pieces]


def _spelling_key(symbol: str) -> str:
    """Ignore case, character width, spaces, null padding and a final full stop."""
    folded = unicodedata.normalize("NFKC", symbol).casefold()
    return re.sub(r"[\s\x00]|\.$", "", folded)


def _join(symbol: str, pieces: list[Quotes]) -> Quotes:
    """Concatenate one symbol's pieces, in the time zone of the earliest.

    If their UTC offsets differ, each row also keeps the wall-clock time that its file wrote.
    """
    if len(pieces) == 1:
        return pieces[0]
    first = min(pieces, key=lambda piece: piece.rows["time"].min().value)
    zone = first.rows["time"].dt.tz
    offsets_change = any("written" in piece.rows or piece.rows["time"].dt.tz != zone for piece in pieces)
    frames = []
    for position, piece in enumerate(pieces):
        rows = piece.rows
        differs_in_offsets = (rows["time"].dt.tz is None) != (zone is None)
        differs_in_adjustment = ("adj_close" in rows) != ("adj_close" in first.rows)
        if differs_in_offsets or differs_in_adjustment:
            names = f"{_table_name(first)} and {_table_name(piece)}"
            raise DataError(
                f"{names} both hold {symbol}, but only one has UTC offsets or an adjusted close. Export them alike."
            )
        if offsets_change and "written" not in rows:
            rows = rows.assign(written=rows["time"].dt.tz_localize(None))
        times = rows["time"]
        if zone:
            times = times.dt.tz_convert(zone)
        frames.append(rows.assign(table=position, time=times))
    tables = tuple(piece.tables[0] for piece in pieces)
    return replace(
        first,
        symbol=symbol,
        rows=pd.concat(frames, ignore_index=True),
        tables=tables,
        loaded=all(piece.loaded for piece in pieces),
        adjusted=any(piece.adjusted for piece in pieces),
    )


def _table_name(piece: Quotes) -> str:
    """Return ``prices.csv`` for a piece whose rows are placed by ``prices.csv, line``."""
    name, _, _ = piece.tables[0].rpartition(",")
    return name
