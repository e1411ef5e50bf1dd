"""Decide what each column of a table means."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from walkfold.errors import DataError, suggestion
from walkfold.feeds.dates import looks_like_clock, looks_like_time
from walkfold.feeds.names import VALUE_ROLES, is_derived, roles_of, split_symbol
from walkfold.feeds.numbers import PLACEHOLDERS, looks_like_number
from walkfold.feeds.table import NoTable, Table
from walkfold.feeds.unnamed import guess_roles, refuse_hidden_bars

Roles = dict[str, int]


@dataclass(frozen=True)
class Columns:
    """The positions of the date, time and symbol columns, and of each symbol's prices and volume."""

    date: int
    time: int | None
    symbol: int | None
    series: dict[str, Roles]


def find_columns(table: Table, given: Mapping[str, str]) -> Columns:
    """Match columns to roles: as the user named them, else by their names, else by what they hold."""
    names = table.header[0] if table.header else [""] * table.width
    chosen = {role: _position(table, names, role, name) for role, name in given.items()}
    ranked = _ranked(names, range(table.width), chosen)
    date = chosen["date"] if "date" in chosen else _date_column(table, ranked, chosen)
    time = chosen["time"] if "time" in chosen else _time_column(table, ranked, date)
    symbol = chosen["symbol"] if "symbol" in chosen else _symbol_column(table, ranked, date, time)
    rest = [i for i in range(table.width) if i not in (date, time, symbol)]
    values = {role: position for role, position in chosen.items() if role in VALUE_ROLES}
    if not table.header:
        series = {table.symbol: values if _has_close(values) else guess_roles(table, rest, date, time) | values}
    elif _has_close(values):
        series = {table.symbol: _roles(table, names, rest, values)}
    else:
        series = _series(table, names, rest, values)
    if symbol is not None and len(series) > 1:
        raise DataError(
            f"{table.name}: {_listing(names)} could each be the close. Say which with --columns close=NAME."
        )
    return Columns(date, time, symbol, series)


def _has_close(roles: Mapping[str, int]) -> bool:
    return "close" in roles or "adj_close" in roles


def _listing(names: list[str]) -> str:
    shown = [name for name in names if name]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")


def _position(table: Table, names: list[str], role: str, name: str) -> int:
    lowered = [one.strip().lower() for one in names]
    if name.lower() in lowered:
        return lowered.index(name.lower())
    if name.isdigit() and 1 <= int(name) <= table.width:
        return int(name) - 1
    raise DataError(
        f"--columns {role}={name}: {table.name} has no such column.{suggestion(name, names)}\n"
        f"Give a number from 1 to {table.width}" + (f", or one of {_listing(names)}." if any(names) else ".")
    )


def _ranked(
    names: list[str], positions: range | list[int], taken: Mapping[str, int]
) -> dict[str, list[tuple[int, int]]]:
    """List each role's candidate columns as (doubt, position), the most certain first."""
    roles = roles_of(names)
    ranked: dict[str, list[tuple[int, int]]] = {}
    for position in positions:
        if (role := roles[position]) and position not in taken.values():
            ranked.setdefault(role[0], []).append((role[1], position))
    return {role: sorted(found) for role, found in ranked.items()}


def _mostly(table: Table, position: int, test: Callable[[str], object]) -> bool:
    cells = [cell for cell in table.column(position)[:40] if cell not in PLACEHOLDERS]
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)


def _date_column(table: Table, ranked: dict[str, list[tuple[int, int]]], chosen: Mapping[str, int]) -> int:
    named = [position for role in ("date", "time") for _, position in ranked.get(role, [])]
    values = {position for role in VALUE_ROLES for _, position in ranked.get(role, [])} | set(chosen.values())
    # yfinance writes "Price" above its dates, but a volume of nine digits is no epoch.
    others = [
        i for i in range(table.width) if i not in named and not (i in values and _mostly(table, i, looks_like_number))
    ]
    dated = (i for i in (*named, *others) if _mostly(table, i, looks_like_time))
    # A column that is called a date may hold a form that only its name vouches for, such as day numbers.
    called = (position for doubt, position in ranked.get("date", []) if doubt == 0)
    date = next(dated, None)
    vouched = next(called, None)
    if vouched is not None and (date is None or (date in others and _mostly(table, date, str.isdigit))):
        return vouched
    if date is None:
        raise (DataError if values else NoTable)(
            f"{table.name}: no column holds dates. Name it with --columns date=NAME, and give its pattern with "
            "--date-format." + (" A DataFrame may have them as its index." if not table.separator else "")
        )
    return date


def _time_column(table: Table, ranked: dict[str, list[tuple[int, int]]], date: int) -> int | None:
    for _, position in ranked.get("time", []):
        if position != date and _mostly(table, position, lambda c: looks_like_clock(c[-8:]) or len(c) <= 6):
            return position
    after = date + 1
    if after < table.width and _mostly(table, after, lambda cell: ":" in cell and looks_like_clock(cell)):
        return after
    return None


def _symbol_column(table: Table, ranked: dict[str, list[tuple[int, int]]], date: int, time: int | None) -> int | None:
    for doubt, position in ranked.get("symbol", []):
        if any(table.column(position)) and (
            doubt == 0 or not _mostly(table, position, lambda c: "." in c and looks_like_number(c))
        ):
            return position
    # Otherwise a column of words is the symbol if it tells apart rows with the same time.
    moments = [(row[date], "" if time is None else row[time]) for row in table.sample]
    if len(set(moments)) > len(moments) * 0.9:
        return None
    for position in range(table.width):
        words = position not in (date, time) and _mostly(table, position, lambda cell: re.match(r"\^?[^\W\d]", cell))
        if words and len(set(zip(moments, table.column(position), strict=True))) == len(moments):
            return position
    return None


def _roles(table: Table, names: list[str], positions: list[int], chosen: Mapping[str, int]) -> Roles:
    ranked = _ranked(names, positions, chosen)
    for role in ("close", "adj_close"):
        found = [] if role in chosen else ranked.get(role, [])
        if len(found) > 1 and found[0][0] == found[1][0] and table.column(found[0][1]) != table.column(found[1][1]):
            one, other = (f"{position + 1} ({names[position]})" for _, position in found[:2])
            raise DataError(
                f"{table.name}: columns {one} and {other} could each be the {role}. "
                f"Say which with --columns {role}=NUMBER."
            )
    roles = {role: ranked[role][0][1] for role in VALUE_ROLES if role in ranked}
    if "close" in chosen and "adj_close" not in chosen:
        # The user has picked the very series to use.
        roles.pop("adj_close", None)
    return roles | dict(chosen)


def _series(table: Table, names: list[str], positions: list[int], chosen: Roles) -> dict[str, Roles]:
    """Find each symbol's columns: under a row of symbols, with the symbol in their names, or one each."""
    found = roles_of(names)
    valued = [i for i in positions if (role := found[i]) and role[0] in VALUE_ROLES]
    closes = [i for i in valued if (found[i] or ("",))[0] in ("close", "adj_close")]
    if closes:
        symbols = _symbol_row(table, valued) or dict.fromkeys(valued, table.symbol)
        return _grouped(table, names, symbols, chosen)
    splits = {i: split for i in positions if (split := split_symbol(names[i]))}
    fields = [splits[i][1] if i in splits else "" for i in range(table.width)]
    if series := _grouped(table, fields, {i: symbol for i, (symbol, _) in splits.items()}, chosen):
        return series
    numeric = [
        i for i in positions if names[i].strip() and not is_derived(names[i]) and not _is_other(table, i, found[i])
    ]
    prices = {(found[i] or ("",))[0] for i in numeric} & {"open", "high", "low"}
    if not numeric or len(prices) == 3 or (prices and len(numeric) < 5 and not names[numeric[0]].isupper()):
        raise DataError(
            f"{table.name}: no column is named as a close; it has {_listing(names)}.\n"
            "Name one with --columns close=NAME."
        )
    refuse_hidden_bars(table, numeric, _listing(names))
    if repeated := [name for name, count in Counter(names[i] for i in numeric).items() if count > 1]:
        raise DataError(f"{table.name}: two columns are called {repeated[0]}. Rename or remove one.")
    return {names[i].strip(): {"close": i} for i in numeric}


def _is_other(table: Table, position: int, role: tuple[str, int] | None) -> bool:
    """Tell whether a column of a wide table is no symbol's price: text, a volume or a row number."""
    cells = [cell for cell in table.column(position) if cell not in PLACEHOLDERS]
    if role and role[0] in ("volume", "date") and all(map(str.isdigit, cells)):
        return True
    counts = len(cells) > 2 and all(map(str.isdigit, cells)) and int(cells[-1]) - int(cells[0]) == len(cells) - 1
    return bool(cells) and ((counts and int(cells[0]) < 2) or not _mostly(table, position, looks_like_number))


def _symbol_row(table: Table, valued: list[int]) -> dict[int, str] | None:
    """Return each column's symbol, if another header row holds them. Merged cells name only their first."""
    found = roles_of(table.header[0])
    repeats = len({found[i] for i in valued}) < len(valued)
    for row in table.header[1:]:
        symbols, current = {}, ""
        for position in valued:
            symbols[position] = current = row[position].strip() or current
        labelled = any(role and role[0] == "symbol" for role in roles_of(row[:2]))
        apart = len({(symbol, found[i]) for i, symbol in symbols.items()}) == len(valued)
        if all(symbols.values()) and apart and (repeats or labelled or not table.separator):
            return symbols
    return None


def _grouped(table: Table, names: list[str], symbols: Mapping[int, str], chosen: Roles) -> dict[str, Roles]:
    groups: dict[str, list[int]] = {}
    for position, symbol in symbols.items():
        groups.setdefault(symbol, []).append(position)
    series = {symbol: _roles(table, names, group, chosen) for symbol, group in groups.items()}
    return {symbol: roles for symbol, roles in series.items() if _has_close(roles)}
