"""Decide what each column of a table means."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from walkfold.errors import DataError, suggestion
from walkfold.feeds.dates import DateProblem, looks_like_clock, looks_like_time, parse_times
from walkfold.feeds.names import VALUE_ROLES, is_derived, roles_of, split_symbol
from walkfold.feeds.numbers import PLACEHOLDERS, bare, looks_like_number, parse_numbers, proven_mark
from walkfold.feeds.table import NoTable, Table
from walkfold.utils.arrays import Floats, grouped

Roles = dict[str, int]


@dataclass(frozen=True)
class Columns:
    """The positions of a table's columns, from 0.

    Attributes
    ----------
    date : int
        The dates, with or without times of day.
    time, symbol : int or None
        The times of day and the symbols, where they have columns of their own.
    series : dict
        For each symbol, the position of each price and of the volume, by role.
    """

    date: int
    time: int | None
    symbol: int | None
    series: dict[str, Roles]


def find_columns(table: Table, given: Mapping[str, str]) -> Columns:
    """Match columns to roles: as the user named them, else by their names, else by what they hold.

    Parameters
    ----------
    table : Table
        Only its header and sample are looked at.
    given : mapping
        The `columns` option: for some roles, a column's name or its number from 1.
    """
    names = table.header[0] if table.header else [""] * table.width
    chosen = {role: _position(table, names, role, name) for role, name in given.items()}
    ranked = _ranked(names, range(table.width), chosen)
    date = chosen["date"] if "date" in chosen else _date_column(table, ranked, chosen)
    time = chosen["time"] if "time" in chosen else _time_column(table, ranked, date)
    symbol = chosen["symbol"] if "symbol" in chosen else _symbol_column(table, ranked, date, time)
    rest = [i for i in range(table.width) if i not in (date, time, symbol)]
    values = {role: position for role, position in chosen.items() if role in VALUE_ROLES}
    if not table.header:
        series = {table.symbol: values if _has_close(values) else _guess_roles(table, rest, date, time) | values}
    elif _has_close(values):
        series = {table.symbol: _roles(table, names, rest, values)}
    else:
        series = _series(table, names, rest, values)
    if symbol is not None and len(series) > 1:
        raise DataError(
            f"{table.name}: {_listing(names)} could each be the close. Say which with --columns close=NAME."
        )
    return Columns(date, time, symbol, series)


def extra_columns(table: Table, columns: Columns) -> dict[str, int]:
    """Return, by name, the positions of the numeric columns that have no role and belong to the symbol of their row.

    Parameters
    ----------
    table : Table
        One without a header, or with several symbols side by side, has none.
    columns : Columns
        Its columns that have roles.
    """
    if not table.header or len(columns.series) > 1:
        return {}
    [roles] = columns.series.values()
    taken = {columns.date, columns.time, columns.symbol, *roles.values()}
    names = [name.strip() for name in table.header[0]]
    return {
        name: position
        for position, name in enumerate(names[: table.width])
        if name and position not in taken and names.count(name) == 1 and _may_be_numbers(table, position)
    }


def _may_be_numbers(table: Table, position: int) -> bool:
    """A column may begin long after the prices do."""
    cells = table.column(position)
    return all(cell in PLACEHOLDERS for cell in cells[:40]) or _mostly(table, position, looks_like_number)


def _has_close(roles: Mapping[str, int]) -> bool:
    return "close" in roles or "adj_close" in roles


def _listing(names: list[str]) -> str:
    shown = [name for name in names if name]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")


def _position(table: Table, names: list[str], role: str, name: str) -> int:
    lowered = [label.strip().lower() for label in names]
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
    date = next((i for i in (*named, *others) if _mostly(table, i, looks_like_time)), None)
    # A column that is called a date may hold a form that only its name vouches for, such as day numbers.
    vouched = next((position for doubt, position in ranked.get("date", []) if doubt == 0), None)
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
            first, second = (f"{position + 1} ({names[position]})" for _, position in found[:2])
            raise DataError(
                f"{table.name}: columns {first} and {second} could each be the {role}. "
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
    roles = [match[0] if match else "" for match in found]
    valued = [i for i in positions if roles[i] in VALUE_ROLES]
    if any(roles[i] in ("close", "adj_close") for i in valued):
        symbols = _symbol_row(table, valued, found) or dict.fromkeys(valued, table.symbol)
        return _roles_by_symbol(table, names, symbols, chosen)
    splits = {i: split for i in positions if (split := split_symbol(names[i]))}
    fields = [splits[i][1] if i in splits else "" for i in range(table.width)]
    if series := _roles_by_symbol(table, fields, {i: symbol for i, (symbol, _) in splits.items()}, chosen):
        return series
    numeric = [
        i for i in positions if names[i].strip() and not is_derived(names[i]) and not _is_other(table, i, roles[i])
    ]
    prices = {roles[i] for i in numeric} & {"open", "high", "low"}
    if not numeric or len(prices) == 3 or (prices and len(numeric) < 5 and not names[numeric[0]].isupper()):
        raise DataError(
            f"{table.name}: no column is named as a close; it has {_listing(names)}.\n"
            "Name one with --columns close=NAME."
        )
    _refuse_hidden_bars(table, numeric, _listing(names))
    if repeated := [name for name, count in Counter(names[i] for i in numeric).items() if count > 1]:
        raise DataError(f"{table.name}: two columns are called {repeated[0]}. Rename or remove one.")
    return {names[i].strip(): {"close": i} for i in numeric}


def _is_other(table: Table, position: int, role: str) -> bool:
    """Tell whether a column of a wide table is no symbol's price: text, a volume or a row number."""
    cells = [cell for cell in table.column(position) if cell not in PLACEHOLDERS]
    if role in ("volume", "date") and all(map(str.isdigit, cells)):
        return True
    counts = len(cells) > 2 and all(map(str.isdigit, cells)) and int(cells[-1]) - int(cells[0]) == len(cells) - 1
    return bool(cells) and ((counts and int(cells[0]) < 2) or not _mostly(table, position, looks_like_number))


def _symbol_row(table: Table, valued: list[int], found: Sequence[tuple[str, int] | None]) -> dict[int, str] | None:
    """Return each column's symbol, if another header row holds them. Merged cells name only their first."""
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


def _roles_by_symbol(table: Table, names: list[str], symbols: Mapping[int, str], chosen: Roles) -> dict[str, Roles]:
    groups = grouped((symbol, position) for position, symbol in symbols.items())
    series = {symbol: _roles(table, names, group, chosen) for symbol, group in groups.items()}
    return {symbol: roles for symbol, roles in series.items() if _has_close(roles)}


def _guess_roles(table: Table, positions: list[int], date: int, time: int | None) -> dict[str, int]:
    """Assign the columns of a table without a header: closes alone, or a whole bar and what follows it."""
    columns = {i: values for i, values in _numbers(table, positions).items() if np.isfinite(values).any()}
    order = [i for i, values in columns.items() if i > date or not np.all(np.abs(np.diff(values)) == 1)]
    if len(order) == 1:
        return {"close": order[0]}
    if len(order) == 2 and _is_volume(columns[order[1]], columns[order[0]]):
        return {"close": order[0], "volume": order[1]}
    for start in range(min(len(order) - 3, 3)):
        if roles := _bar(columns, order[start : start + 4], _newest_first(table, date, time)):
            return roles | _extras(columns, (order[:start] + order[start + 4 :])[:2], columns[roles["close"]])
    raise DataError(
        f"{table.name} has no header, and its values do not show which column is the close.\n"
        "Number it with --columns, as in --columns close=5, or add a header line."
    )


def _refuse_hidden_bars(table: Table, positions: list[int], names: str) -> None:
    """Refuse to take an open, high, low and close with unknown names for four symbols."""
    columns = _numbers(table, positions[:8])
    for start in range(len(columns) - 3):
        if len(table.sample) >= 5 and _bar(columns, positions[start : start + 4], False, touching=True):
            raise DataError(
                f"{table.name}: the columns {names} look like one symbol's open, high, low and close, under "
                "names that walkfold does not know.\nName them, as in --columns open=NAME,close=NAME."
            )


def _numbers(table: Table, positions: list[int]) -> dict[int, Floats]:
    cells = {i: pd.Series(table.column(i), dtype=str) for i in positions}
    mark = proven_mark(map(bare, cells.values())) or "."
    return {i: parse_numbers(column, mark)[0] for i, column in cells.items()}


def _newest_first(table: Table, date: int, time: int | None) -> bool:
    dates = pd.Series(table.column(date), dtype=str)
    clocks = None if time is None else pd.Series(table.column(time), dtype=str)
    for form in (None, "day-first"):
        try:
            (times, _), _ = parse_times(dates, clocks, form)
        except DateProblem:
            continue
        return bool(times[0] > times[-1])
    return False


def _bar(columns: dict[int, Floats], four: list[int], newest_first: bool, touching: bool = False) -> dict[str, int]:
    """Find the high and low as the columns that bound the others; the open is nearer the previous close."""
    prices = np.array([columns[i] for i in four])[:, :: -1 if newest_first else 1]
    prices = prices[:, np.all(prices > 0, axis=0)]
    if not prices.size or np.median(prices.max(axis=0) / prices.min(axis=0)) > 2:
        return {}
    is_high, is_low = (np.mean(prices == bound, axis=1) for bound in (prices.max(axis=0), prices.min(axis=0)))
    # The usual order comes first, so that it wins where flat bars leave a tie.
    orders = [(0, 1, 2, 3), *(order for order in permutations(range(4)) if order[0] < order[3])]
    first, high, low, last = max(orders, key=lambda order: is_high[order[1]] + is_low[order[2]])
    if min(is_high[high], is_low[low]) < 0.9:
        return {}
    if touching and not 0.1 < np.mean(prices[first] > prices[last]) < 0.9:
        # Four symbols at different levels also have a highest and a lowest, but those do not keep crossing.
        return {}
    if touching and np.median(prices[high] - prices[low]) > 10 * np.median(np.abs(np.diff(prices[last]))):
        return {}
    gap, reverse = (np.abs(prices[a, 1:] - prices[b, :-1]).sum() for a, b in ((first, last), (last, first)))
    if prices.shape[1] >= 10 and reverse < 0.7 * gap:
        first, last = last, first
    return {"open": four[first], "high": four[high], "low": four[low], "close": four[last]}


def _extras(columns: dict[int, Floats], positions: list[int], close: Floats) -> dict[str, int]:
    roles: dict[str, int] = {}
    for position in positions:
        with np.errstate(all="ignore"):
            steps = np.abs(np.diff(np.log(columns[position] / close)))
            moves = np.abs(np.diff(np.log(close)))
        follows = np.isfinite(steps).sum() > 2 and np.nanmedian(steps) <= 0.05 * np.nanmean(moves)
        roles.setdefault("adj_close" if follows else "volume", position)
    return roles


def _is_volume(values: Floats, close: Floats) -> bool:
    """Tell a volume from a second price: it is whole, and far jumpier."""
    with np.errstate(all="ignore"):
        jumps = [np.nanmedian(np.abs(np.diff(np.log1p(column)))) for column in (values, close)]
    return bool(len(values) > 2 and np.all(np.nan_to_num(values) % 1 == 0) and jumps[0] >= 5 * jumps[1])
