"""Join the rows that one symbol has in several files, or under several spellings."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace

import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds.quotes import Quotes

_DATED_NAME = re.compile(r"[-_ ]+(19|20)\d\d([-_]?\d\d){0,2}$")


def merge(pieces: list[Quotes]) -> dict[str, Quotes]:
    """Join the pieces of each symbol. Files that differ only in a trailing date are pieces of one."""
    pieces = _respelled(pieces)
    stems = Counter(_DATED_NAME.sub("", name) for name in {piece.symbol for piece in pieces})
    several_files = len({piece.tables for piece in pieces}) == len(pieces)
    groups: dict[str, list[Quotes]] = {}
    for piece in pieces:
        stem = _DATED_NAME.sub("", piece.symbol)
        groups.setdefault(stem if several_files and stems[stem] > 1 else piece.symbol, []).append(piece)
    return {symbol: _join(symbol, group) for symbol, group in groups.items()}


def _respelled(pieces: list[Quotes]) -> list[Quotes]:
    """Give msft and MSFT the commoner spelling, unless they share a time and so are two symbols."""
    groups: dict[str, list[Quotes]] = {}
    for piece in pieces:
        groups.setdefault(
            re.sub(r"[\s\x00]|\.$", "", unicodedata.normalize("NFKC", piece.symbol).casefold()), []
        ).append(piece)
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
            names = " and ".join(one.tables[0].rpartition(",")[0] for one in (first, piece))
            raise DataError(
                f"{names} both hold {symbol}, but only one has UTC offsets or an adjusted close. Export them alike."
            )
        if offsets_change and "written" not in rows:
            rows = rows.assign(written=rows["time"].dt.tz_localize(None))
        frames.append(rows.assign(table=position, time=rows["time"].dt.tz_convert(zone) if zone else rows["time"]))
    return Quotes(symbol, pd.concat(frames, ignore_index=True), tuple(piece.tables[0] for piece in pieces))
