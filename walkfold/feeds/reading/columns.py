"""Decide what each column of a table means."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from walkfold.errors import DataError, Option, suggestion
from walkfold.feeds.reading.guessing import Roles, hidden_bar, lone_close, numbers_of, repeats_previous, without_header
from walkfold.feeds.reading.labels import find_labels
from walkfold.feeds.reading.names import (
    EVENT_ROLES,
    VALUE_ROLES,
    bids_and_asks,
    candidates_by_role,
    is_code,
    is_derived,
    is_from_yfinance,
    is_return,
    is_signed,
    role_of,
    roles_of,
    split_symbol,
    without_return,
)
from walkfold.feeds.reading.numbers import RATIO_MARK, looks_like_number
from walkfold.feeds.reading.table import PLACEHOLDERS, Table
from walkfold.utils.arrays import grouped

# No one symbol's bar has more columns of numbers.
_WIDEST_BAR = 30
IF_RETURNS = f" For returns, pass {Option('values', 'returns')}, or percent."
_AMOUNT = re.compile(r"(?i)\b(size|qty|quantity|vol|volume|amount|count|exchange|yield|iv)\b")


@dataclass(frozen=True)
class Columns:
    """The positions of a table's columns, from 0.

    Attributes
    ----------
    date : tuple of int
        The dates, with or without times of day; or their parts, from the year down.
    time, symbol, identifier : int or None
        The times of day, the symbols and their lasting identifiers, where they have columns of their own.
    series : dict
        For each symbol, the position of each price, of the volume and of what adjusts them, by role.
    is_wide : bool
        Whether each column was taken for a symbol's close, though no heading calls it a price.
    notes : tuple of str
        What was concluded from the values.
    asks : dict
        Where a price's column is a bid, the position of its ask. The price is their mean.
    """

    date: tuple[int, ...]
    time: int | None
    symbol: int | None
    identifier: int | None = None
    series: dict[str, Roles] = field(default_factory=dict)
    is_wide: bool = False
    notes: tuple[str, ...] = ()
    asks: dict[int, int] = field(default_factory=dict)

    @property
    def labels(self) -> list[int]:
        """The columns that say whose a row is, and of when."""
        return [i for i in (*self.date, self.time, self.symbol, self.identifier) if i is not None]


def find_columns(table: Table, given: Mapping[str, str], untraded: bool = False) -> Columns:
    """Match columns to roles: as the user named them, else by their names, else by what they hold.

    Parameters
    ----------
    given : mapping
        The `columns` option: for some roles, a column's name or its number from 1.
    untraded : bool
        Whether the table holds inputs, which need not look like prices.
    """
    chosen = {role: _position(table, table.names, role, name) for role, name in given.items()}
    columns = Columns(*find_labels(table, chosen))
    rest = [i for i in range(table.width) if i not in columns.labels]
    values = {role: position for role, position in chosen.items() if role in (*VALUE_ROLES, *EVENT_ROLES)}
    if not table.header:
        return replace(columns, series={table.symbol: _unheaded_roles(table, columns, rest, values)})
    at_the_mid = None if untraded or _has_close(values) else _at_the_mid(table, columns, rest, values)
    columns = at_the_mid or _headed(table, columns, rest, values, untraded)
    if columns.symbol is not None and len(columns.series) > 1 and not untraded:
        raise DataError(
            f"{table.name}: {_listing(table.names)} could each be the close. "
            f"Say which with {Option('columns', 'close=NAME')}."
        )
    return columns


def find_returns(table: Table, given: Mapping[str, str]) -> Columns:
    """Find the columns of returns: the one that the user named, else those that are called returns, else all.

    Parameters
    ----------
    given : mapping
        The `columns` option, in which the close stands for the return.
    """
    chosen = {role: _position(table, table.names, role, name) for role, name in given.items()}
    columns = Columns(*find_labels(table, chosen))
    numeric = numeric_columns(table, columns)
    if not table.header:
        numeric = {str(i + 1): i for i in range(table.width) if i not in columns.labels and not _is_text(table, i)}
    called_returns = {name: i for name, i in numeric.items() if is_return(name)}
    wanted = called_returns or {name: i for name, i in numeric.items() if not is_code(name)}
    if "close" in chosen:
        wanted = {table.names[chosen["close"]].strip(): chosen["close"]}
    if not wanted or (len(wanted) > 1 and (columns.symbol is not None or not table.header)):
        raise DataError(
            f"{table.name}: it is not clear which column holds the returns. "
            f"Say so with {Option('columns', 'close=NAME')}."
        )
    series = {}
    for name, position in wanted.items():
        symbol = without_return(name)
        is_own_name = table.header and symbol and (len(wanted) > 1 or not role_of(symbol))
        series[symbol if is_own_name else table.symbol] = {"close": position}
    if len(series) == 1 and "delisting_return" in (
        ranked := candidates_by_role(table.names, range(table.width), chosen)
    ):
        next(iter(series.values()))["delisting_return"] = ranked["delisting_return"][0][1]
    if len(series) < len(wanted):
        raise DataError(
            f"{table.name}: {_listing(list(wanted))} could each be the return. "
            f"Say which with {Option('columns', 'close=NAME')}."
        )
    return replace(columns, series=series)


def extra_columns(table: Table, columns: Columns) -> dict[str, int]:
    """Return, by name, the positions of the numeric columns that have no role and belong to the symbol of their row.

    Parameters
    ----------
    table : Table
        One without a header, or with several symbols side by side, has none.
    """
    if not table.header or len(columns.series) > 1:
        return {}
    [roles] = columns.series.values()
    taken = {position for role, position in roles.items() if role in VALUE_ROLES} - set(columns.asks)
    return {name: position for name, position in numeric_columns(table, columns).items() if position not in taken}


def numeric_columns(table: Table, columns: Columns) -> dict[str, int]:
    """Return, by name, the positions of the columns that hold numbers and have a heading of their own."""
    names = [name.strip() for name in table.names[: table.width]]
    counts = Counter(names)
    return {
        name: position
        for position, name in enumerate(names)
        if name and counts[name] == 1 and position not in columns.labels and not _is_text(table, position)
    }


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
        (
            f"{Option('columns', f'{role}={name}')}: {table.name} has no such column.{suggestion(name, names)}\n"
            f"Give a number from 1 to {table.width}"
        )
        + (f", or one of {_listing(names)}." if any(names) else ".")
    )


def _roles(table: Table, names: list[str], positions: list[int], chosen: Mapping[str, int]) -> Roles:
    ranked = candidates_by_role(names, positions, chosen)
    for role in ("close", "adj_close"):
        if role in chosen or role not in ranked:
            continue
        ranked[role] = found = _well_filled(table, ranked[role])
        if len(found) > 1 and found[0][0] == found[1][0] and table.column(found[0][1]) != table.column(found[1][1]):
            first, second = (f"{position + 1} ({names[position]})" for _, position in found[:2])
            raise DataError(
                f"{table.name}: columns {first} and {second} could each be the {role}. "
                f"Say which with {Option('columns', f'{role}=NUMBER')}."
            )
    roles = {role: ranked[role][0][1] for role in (*VALUE_ROLES, "factor", "multiplier") if role in ranked}
    # Anyone's "ret" may be worked out from the raw closes, splits and all.
    if "total_return" in ranked and "close" in roles and is_signed(names[roles["close"]]):
        roles["total_return"] = ranked["total_return"][0][1]
    if "delisting_return" in ranked:
        roles["delisting_return"] = ranked["delisting_return"][0][1]
    if "adj_close" not in roles and not is_from_yfinance(table.names):
        events = {role: ranked[role][0][1] for role in EVENT_ROLES if role in ranked}
        roles |= {role: position for role, position in events.items() if _holds_events(table, position)}
        if "unadjusted" in ranked:
            roles["unadjusted"] = ranked["unadjusted"][0][1]
    if "close" in chosen and "adj_close" not in chosen:
        # The user has picked the very series to use.
        roles = {role: position for role, position in roles.items() if role in VALUE_ROLES and role != "adj_close"}
    return roles | dict(chosen)


def _holds_events(table: Table, position: int) -> bool:
    """A column called "split" may say which rows are for training."""
    cells = (re.sub(RATIO_MARK, "", cell) for cell in table.column(position) if cell not in PLACEHOLDERS)
    return all(map(looks_like_number, cells))


def _well_filled(table: Table, candidates: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Drop the candidates that have under half the prices of another. A mere "value" displaces none."""
    counts = {i: sum(bool(re.search("[1-9]", cell)) for cell in table.column(i)) for _, i in candidates}
    most = max((counts[i] for doubt, i in candidates if doubt < 3), default=0)
    return [(doubt, i) for doubt, i in candidates if 2 * counts[i] >= most]


def _at_the_mid(table: Table, columns: Columns, positions: list[int], chosen: Roles) -> Columns | None:
    """Read bids and asks as one symbol's prices, unless the table has a price at which it traded."""
    pairs = bids_and_asks(table.names)
    quoted = {*pairs, *(ask for ask, _ in pairs.values())}
    if not pairs or "close" in candidates_by_role(table.names, [i for i in positions if i not in quoted], {}):
        return None
    names, asks = list(table.names), {}
    for bid, (ask, rest) in pairs.items():
        names[bid] = names[ask] = ""
        if not _AMOUNT.search(rest):
            is_named = rest.lower() in ("o", "h", "l", "c") or role_of(rest) or split_symbol(rest)
            names[bid] = rest if is_named else f"{rest} close".strip()
            asks[bid] = ask
    if not asks:
        return None
    wanted = [i for i in positions if names[i]]
    mid = _headed(replace(table, header=[names, *table.header[1:]]), columns, wanted, chosen, untraded=False)
    return replace(mid, asks=asks, notes=(*mid.notes, "The prices are midway between the bid and the ask."))


def _headed(table: Table, columns: Columns, positions: list[int], chosen: Roles, untraded: bool) -> Columns:
    """Try plain names, then names that hold a symbol, then the values, and last take each column for a symbol."""
    names, found = table.names, roles_of(table.names)
    if _has_close(chosen):
        return replace(columns, series={table.symbol: _roles(table, names, positions, chosen)})
    if any((found[i] or ("",))[0] in ("close", "adj_close") for i in positions):
        valued = [i for i in positions if (found[i] or ("",))[0] in (*VALUE_ROLES, *EVENT_ROLES)]
        symbols = _symbol_row(table, valued, found) or dict.fromkeys(positions, table.symbol)
        return _with_true_close(table, replace(columns, series=_roles_by_symbol(table, names, symbols, chosen)))
    splits = {i: split for i in positions if not found[i] and (split := split_symbol(names[i]))}
    fields = [splits[i][1] if i in splits else "" for i in range(table.width)]
    series = _roles_by_symbol(table, fields, {i: symbol for i, (symbol, _) in splits.items()}, chosen)
    numeric = [i for i in positions if not _is_text(table, i)]
    if not untraded:
        numeric = [i for i in numeric if not (is_derived(names[i]) or is_code(names[i]))]
    # "Final price" and "SPY price" are alike, so only the values tell one symbol's bar from several closes.
    has_bars = any(roles.keys() & {"open", "high", "low"} for roles in series.values())
    bar = None if has_bars else _by_values(table, columns, numeric, chosen, untraded)
    if bar and (not series or "high" in bar.series[table.symbol]):
        return bar
    if series and not any((found[i] or ("",))[0] in ("high", "low") and not names[i].isupper() for i in numeric):
        return replace(columns, series=series)
    return replace(columns, series=_one_each(table, numeric), is_wide=not untraded)


def _with_true_close(table: Table, columns: Columns) -> Columns:
    """Pass over a close that is the previous bar's, and say so of that or of one that was nearly empty."""
    candidates = candidates_by_role(table.names, range(table.width), {}).get("close", [])
    if len(columns.series) != 1 or len(candidates) < 2:
        return columns
    [(symbol, roles)], kept = columns.series.items(), _well_filled(table, candidates)
    close, names = roles["close"], table.names
    empty = [i for doubt, i in candidates if (doubt, i) not in kept and doubt <= kept[0][0]]
    notes = [f"The close is {names[close]}, since {names[i]} is mostly empty." for i in empty]
    values = numbers_of(table, [i for _, i in kept], columns.date[0], columns.time, columns.symbol)
    for other in values if close in values else ():
        if repeats_previous(values[close], values[other]):
            roles, notes = (
                roles | {"close": other},
                [f"The close is {names[other]}, since {names[close]} is the one before."],
            )
    return replace(columns, series={symbol: roles}, notes=tuple(notes))


def _by_values(table: Table, columns: Columns, numeric: list[int], chosen: Roles, untraded: bool) -> Columns | None:
    """Read headed columns as one symbol's bar, if their values show one that agrees with the names that are known."""
    if not 1 < len(numeric) <= _WIDEST_BAR:
        return None
    known = _roles(table, table.names, numeric, chosen)
    values = numbers_of(table, numeric, columns.date[0], columns.time, columns.symbol)
    roles, doubtful = hidden_bar(values) or ({} if untraded else lone_close(values), [])
    rest = [i for i in doubtful if i != known.get("open")]
    if "open" in known and len(rest) == 1:
        roles = roles | {"open": known["open"], "close": rest[0]}
    elif doubtful:
        raise DataError(
            f"{table.name}: the columns {_listing(table.names)} look like one symbol's bar, but their values do not "
            f"show which of columns {', '.join(str(i + 1) for i in doubtful)} are the open and the close.\n"
            f"Number them, as in {Option('columns', 'open=2,high=3,low=4,close=5')}."
        )
    if not roles or any(roles.get(role, i) != i for role, i in known.items() if role != "volume"):
        return None
    told = ", ".join(f"{role} is column {i + 1}" for role, i in roles.items() if role not in known)
    note = f"The headings do not say which column is the close. By their values, {told}."
    return replace(columns, series={table.symbol: roles | known}, notes=(note,))


def _one_each(table: Table, numeric: list[int]) -> dict[str, Roles]:
    names, roles = table.names, [match[0] if match else "" for match in roles_of(table.names)]
    numeric = [i for i in numeric if names[i].strip() and not _is_count(table, i, roles[i])]
    prices = {roles[i] for i in numeric} & {"open", "high", "low"}
    if not numeric or len(prices) == 3 or (prices and len(numeric) < 5 and not names[numeric[0]].isupper()):
        raise DataError(
            f"{table.name}: no column is named as a close; it has {_listing(names)}.\n"
            f"Name one with {Option('columns', 'close=NAME')}.{IF_RETURNS}"
        )
    if repeated := [name for name, count in Counter(names[i] for i in numeric).items() if count > 1]:
        raise DataError(f"{table.name}: two columns are called {repeated[0]}. Rename or remove one.")
    return {names[i].strip(): {"close": i} for i in numeric}


def _unheaded_roles(table: Table, columns: Columns, positions: list[int], chosen: Roles) -> Roles:
    if _has_close(chosen):
        return chosen
    if roles := without_header(numbers_of(table, positions, columns.date[0], columns.time, columns.symbol)):
        return roles | chosen
    raise DataError(
        f"{table.name} has no header, and its values do not show which column is the close.\n"
        f"Number it with {Option('columns')}, as in {Option('columns', 'close=5')}, or add a header line."
    )


def _is_text(table: Table, position: int) -> bool:
    """A column of numbers may begin long after the others do."""
    is_empty = all(cell in PLACEHOLDERS for cell in table.column(position)[:40])
    return not (is_empty or table.mostly(position, looks_like_number))


def _is_count(table: Table, position: int, role: str) -> bool:
    """Tell whether a column of a wide table is a volume or a row number."""
    cells = [cell for cell in table.column(position) if cell not in PLACEHOLDERS]
    if not all(map(str.isdecimal, cells)):
        return False
    return role in ("volume", "date") or (len(cells) > 2 and int(cells[-1]) - len(cells) == int(cells[0]) - 1 < 1)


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
