"""Decide what each column of a table means."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from walkfold.errors import DataError, Option, suggestion
from walkfold.feeds.reading.guessing import (
    Guess,
    Numbers,
    Roles,
    guess_bar,
    guess_partial_bar,
    numbers_of,
    repeats_previous,
    roles_without_header,
)
from walkfold.feeds.reading.labels import find_labels, publication_column
from walkfold.feeds.reading.names import (
    CLOSE_ROLES,
    EVENT_ROLES,
    VAGUE,
    VALUE_ROLES,
    Candidate,
    bids_and_asks,
    candidates_by_role,
    is_code,
    is_derived,
    is_from_yfinance,
    is_return,
    is_signed,
    role_names,
    role_of,
    roles_of,
    split_symbol,
    without_return,
)
from walkfold.feeds.reading.numbers import RATIO_MARK, looks_like_number
from walkfold.feeds.reading.table import PLACEHOLDERS, PROBE_ROWS, Table
from walkfold.utils.arrays import grouped

# No one symbol's bar has more columns of numbers.
_WIDEST_BAR = 30
_MOST_LISTED = 12
# The roles that the user can give to a column of numbers.
_FIELD_ROLES = (*VALUE_ROLES, *EVENT_ROLES)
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
        The times of day, the symbols and their permanent identifiers, where they have columns of their own.
    series : dict
        For each symbol, the position of each price, of the volume and of what adjusts them, by role.
    is_wide : bool
        Whether each column was taken for a symbol's close, though no heading calls it a price.
    notes : tuple of str
        What was concluded from the values.
    asks : dict
        Where a price's column is a bid, the position of its ask. The price is their mean.
    published : int or None
        In a table of inputs, the dates on which each row was made public.
    """

    date: tuple[int, ...]
    time: int | None
    symbol: int | None
    identifier: int | None = None
    series: dict[str, Roles] = field(default_factory=dict)
    is_wide: bool = False
    notes: tuple[str, ...] = ()
    asks: dict[int, int] = field(default_factory=dict)
    published: int | None = None

    @property
    def labels(self) -> list[int]:
        """The columns of dates, times of day, symbols and identifiers."""
        return [i for i in (*self.date, self.time, self.symbol, self.identifier, self.published) if i is not None]


def find_columns(table: Table, named: Mapping[str, str], untraded: bool = False) -> Columns:
    """Match columns to roles: as the user named them, else by their names, else by what they hold.

    Parameters
    ----------
    named : mapping
        The `columns` option: for some roles, a column's name or its number from 1.
    untraded : bool
        Whether the table holds inputs, which need not look like prices.
    """
    chosen = chosen_positions(table, named)
    columns = Columns(*find_labels(table, chosen))
    if untraded:
        columns = replace(columns, published=publication_column(table))
    positions = [i for i in range(table.width) if i not in columns.labels]
    chosen_fields = {role: position for role, position in chosen.items() if role in _FIELD_ROLES}
    if not table.header:
        return replace(columns, series={table.symbol: _unheaded_roles(table, columns, positions, chosen_fields)})
    mid_prices = None
    if not untraded and not _has_close(chosen_fields):
        mid_prices = _from_bids_and_asks(table, columns, positions, chosen_fields)
    columns = mid_prices or _from_header(table, columns, positions, chosen_fields, untraded)
    if columns.symbol is not None and len(columns.series) > 1 and not untraded:
        raise DataError(
            f"{table.name}: {_listing(table.names)} could each be the close. "
            f"Say which with {Option('columns', 'close=NAME')}."
        )
    return columns


def find_returns(table: Table, named: Mapping[str, str]) -> Columns:
    """Find the columns of returns: the one that the user named, else those that are called returns, else all.

    A return has the role of the close, both in the result and in `named`, the `columns` option.
    """
    chosen = chosen_positions(table, named)
    columns = Columns(*find_labels(table, chosen))
    returns = _return_columns(table, columns, chosen)
    allows_several = table.header and columns.symbol is None
    if not returns or (len(returns) > 1 and not allows_several):
        raise DataError(
            f"{table.name}: it is not clear which column holds the returns. "
            f"Say so with {Option('columns', 'close=NAME')}."
        )
    series = {}
    for name, position in returns.items():
        symbol = without_return(name)
        # Beside other columns, a heading such as "Value" names a series. Alone, it only names a role.
        is_symbol = table.header and symbol and (len(returns) > 1 or not role_of(symbol))
        if not is_symbol:
            symbol = table.symbol
        series[symbol] = {"close": position}
    if len(series) < len(returns):
        raise DataError(
            f"{table.name}: {_listing(list(returns))} could each be the return. "
            f"Say which with {Option('columns', 'close=NAME')}."
        )
    if len(series) == 1:
        [roles] = series.values()
        candidates = candidates_by_role(table.names, range(table.width), chosen)
        if "delisting_return" in candidates:
            roles["delisting_return"] = candidates["delisting_return"][0].position
    return replace(columns, series=series)


def _return_columns(table: Table, columns: Columns, chosen: Roles) -> dict[str, int]:
    if "close" in chosen:
        position = chosen["close"]
        return {table.names[position].strip(): position}
    if table.header:
        numeric = numeric_columns(table, columns)
    else:
        numeric = {str(i + 1): i for i in range(table.width) if i not in columns.labels and not _is_text(table, i)}
    called_returns = {name: i for name, i in numeric.items() if is_return(name)}
    return called_returns or {name: i for name, i in numeric.items() if not is_code(name)}


def extra_columns(table: Table, columns: Columns) -> dict[str, int]:
    """Return, by name, the positions of the numeric columns that are kept for features.

    A table without a header, or with several symbols side by side, has none.
    """
    if not table.header or len(columns.series) > 1:
        return {}
    [roles] = columns.series.values()
    bar_columns = {position for role, position in roles.items() if role in VALUE_ROLES}
    # A bid stays a feature, since the bar holds the mid price.
    taken = bar_columns - set(columns.asks)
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
    if len(shown) > _MOST_LISTED:
        shown = [*shown[:_MOST_LISTED], "..."]
    return ", ".join(shown)


def _sample_numbers(table: Table, columns: Columns, positions: list[int]) -> Numbers:
    return numbers_of(table, positions, columns.date[0], columns.time, columns.symbol)


def chosen_positions(table: Table, named: Mapping[str, str]) -> Roles:
    return {role: _position(table, role, name) for role, name in named.items()}


def _position(table: Table, role: str, name: str) -> int:
    """Look up a column of the `columns` option: by its heading in any case, or else by its number from 1."""
    names = table.names
    lowered = [heading.strip().lower() for heading in names]
    if name.lower() in lowered:
        return lowered.index(name.lower())
    if name.isdecimal() and 1 <= int(name) <= table.width:
        return int(name) - 1
    choices = f"a number from 1 to {table.width}"
    if any(names):
        choices += f", or one of {_listing(names)}"
    raise DataError(
        f"{Option('columns', f'{role}={name}')}: {table.name} has no such column.{suggestion(name, names)}\n"
        f"Give {choices}."
    )


def _roles_by_name(table: Table, names: list[str], positions: list[int], chosen: Roles) -> Roles:
    """Give each role of one symbol to the column whose name is the most certain, unless the user has chosen one.

    Splits and dividends get a role only where the prices may still need adjusting for them.
    """
    candidates = candidates_by_role(names, positions, chosen)
    best = {role: ranked[0].position for role, ranked in candidates.items()}
    for role in CLOSE_ROLES:
        if role in candidates and role not in chosen:
            best[role] = _best_close(table, names, role, candidates[role])

    roles = {role: best[role] for role in (*VALUE_ROLES, "factor", "multiplier") if role in best}
    # Only CRSP's "ret" is trusted. Anyone else's may be computed from the raw closes, splits and all.
    if "total_return" in best and "close" in roles and is_signed(names[roles["close"]]):
        roles["total_return"] = best["total_return"]
    if "delisting_return" in best:
        roles["delisting_return"] = best["delisting_return"]
    if "adj_close" not in roles and not is_from_yfinance(table.names):
        roles |= {role: best[role] for role in EVENT_ROLES if role in best and _holds_events(table, best[role])}
        if "unadjusted" in best:
            roles["unadjusted"] = best["unadjusted"]
    if "close" in chosen and "adj_close" not in chosen:
        # The user has picked the very series to use, so nothing may adjust it.
        roles = {role: position for role, position in roles.items() if role in VALUE_ROLES and role != "adj_close"}
    return roles | chosen


def _best_close(table: Table, names: list[str], role: str, candidates: list[Candidate]) -> int:
    """Return the most certain candidate that is well filled. A tie between columns that differ is refused."""
    best, *others = _well_filled(table, candidates)
    if others:
        rival = others[0]
        if rival.doubt == best.doubt and table.column(rival.position) != table.column(best.position):
            first, second = (f"{i + 1} ({names[i]})" for i in (best.position, rival.position))
            raise DataError(
                f"{table.name}: columns {first} and {second} could each be the {role}. "
                f"Say which with {Option('columns', f'{role}=NUMBER')}."
            )
    return best.position


def _holds_events(table: Table, position: int) -> bool:
    """Tell whether a column holds numbers or ratios. One called "split" may instead say which rows are for training."""
    return all(looks_like_number(re.sub(RATIO_MARK, "", cell)) for cell in table.filled(position))


def _well_filled(table: Table, candidates: list[Candidate]) -> list[Candidate]:
    """Drop the candidates that have under half as many nonzero prices as another. A vague name displaces none."""
    counts = {}
    for candidate in candidates:
        nonzero = [cell for cell in table.column(candidate.position) if re.search("[1-9]", cell)]
        counts[candidate] = len(nonzero)
    most = max((count for candidate, count in counts.items() if candidate.doubt < VAGUE), default=0)
    return [candidate for candidate, count in counts.items() if count >= most / 2]


def _from_bids_and_asks(table: Table, columns: Columns, positions: list[int], chosen: Roles) -> Columns | None:
    """Read bids and asks as mid prices. Returns None if the table has none, or has a traded price as well.

    Each bid is renamed as the price that it stands for, such as "Open" for "BidOpen", and its ask is hidden. The
    table can then be read as any other.
    """
    pairs = bids_and_asks(table.names)
    if not pairs:
        return None
    quoted = {*pairs, *(ask for ask, _ in pairs.values())}
    unquoted = [i for i in positions if i not in quoted]
    if "close" in candidates_by_role(table.names, unquoted, {}):
        return None
    names = list(table.names)
    asks = {}
    for bid, (ask, rest) in pairs.items():
        names[bid] = names[ask] = ""
        if not _AMOUNT.search(rest):
            names_field = rest.lower() in ("o", "h", "l", "c") or role_of(rest) or split_symbol(rest)
            names[bid] = rest if names_field else f"{rest} close".strip()
            asks[bid] = ask
    if not asks:
        return None
    renamed = replace(table, header=[names, *table.header[1:]])
    mid = _from_header(renamed, columns, [i for i in positions if names[i]], chosen, untraded=False)
    return replace(mid, asks=asks, notes=(*mid.notes, "The prices are midway between the bid and the ask."))


def _from_header(table: Table, columns: Columns, positions: list[int], chosen: Roles, untraded: bool) -> Columns:
    """Find the series of a table that has a header.

    Tried in order: plain names such as "Close", names with a symbol such as "SPY.Close", the values, and last a wide
    table in which each column is one symbol's close.
    """
    names = table.names
    if _has_close(chosen):
        return replace(columns, series={table.symbol: _roles_by_name(table, names, positions, chosen)})
    named_roles = role_names(names)
    if any(named_roles[i] in CLOSE_ROLES for i in positions):
        fields = [i for i in positions if named_roles[i] in _FIELD_ROLES]
        symbols = _symbols_from_header(table, fields) or dict.fromkeys(positions, table.symbol)
        series = _roles_by_symbol(table, names, symbols, chosen)
        return _with_true_close(table, replace(columns, series=series))

    series = _series_from_split_names(table, [i for i in positions if not named_roles[i]], chosen)
    numeric = [i for i in positions if not _is_text(table, i)]
    if not untraded:
        numeric = [i for i in numeric if not (is_derived(names[i]) or is_code(names[i]))]
    has_bars = any(roles.keys() & {"open", "high", "low"} for roles in series.values())
    if not has_bars:
        # "Final price" and "SPY price" are alike, so only the values tell one symbol's bar from several closes.
        bar = _from_values(table, columns, numeric, chosen, untraded)
        if bar and (not series or "high" in bar.series[table.symbol]):
            return bar
    # A plain "High" or "Low" shows that the other headings hold no symbols. In capitals it may be a ticker itself.
    has_plain_range = any(named_roles[i] in ("high", "low") and not names[i].isupper() for i in numeric)
    if series and not has_plain_range:
        return replace(columns, series=series)
    return replace(columns, series=_wide_series(table, numeric), is_wide=not untraded)


def _series_from_split_names(table: Table, positions: list[int], chosen: Roles) -> dict[str, Roles]:
    """Group the columns with headings such as "SPY.Close" by their symbol."""
    fields = [""] * table.width
    symbols = {}
    for position in positions:
        if split := split_symbol(table.names[position]):
            symbols[position] = split.symbol
            fields[position] = split.field
    return _roles_by_symbol(table, fields, symbols, chosen)


def _with_true_close(table: Table, columns: Columns) -> Columns:
    """Replace a close that is really the previous bar's. Note that, or else any candidate that was too empty to use."""
    names = table.names
    candidates = candidates_by_role(names, range(table.width), {}).get("close", [])
    if len(columns.series) != 1 or len(candidates) < 2:
        return columns
    [(symbol, roles)] = columns.series.items()
    close = roles["close"]
    kept = _well_filled(table, candidates)
    too_empty = [one.position for one in candidates if one not in kept and one.doubt <= kept[0].doubt]
    notes = [f"The close is {names[close]}, since {names[i]} is mostly empty." for i in too_empty]
    numbers = _sample_numbers(table, columns, [candidate.position for candidate in kept])
    if close in numbers:
        for other, values in numbers.items():
            if repeats_previous(numbers[close], values):
                roles = roles | {"close": other}
                notes = [f"The close is {names[other]}, since {names[close]} is the one before."]
    return replace(columns, series={symbol: roles}, notes=tuple(notes))


def _from_values(table: Table, columns: Columns, numeric: list[int], chosen: Roles, untraded: bool) -> Columns | None:
    """Read headed columns as one symbol's bar, if their values show one that agrees with the names that are known."""
    if not 1 < len(numeric) <= _WIDEST_BAR:
        return None
    by_name = _roles_by_name(table, table.names, numeric, chosen)
    numbers = _sample_numbers(table, columns, numeric)
    guess = guess_bar(numbers)
    if guess is None:
        if untraded:
            return None
        guess = Guess(guess_partial_bar(numbers), doubtful=[])
    roles, doubtful = guess
    possible_closes = [i for i in doubtful if i != by_name.get("open")]
    if "open" in by_name and len(possible_closes) == 1:
        roles = roles | {"open": by_name["open"], "close": possible_closes[0]}
    elif doubtful:
        raise DataError(
            f"{table.name}: the columns {_listing(table.names)} look like one symbol's bar, but their values do not "
            f"show which of columns {', '.join(str(i + 1) for i in doubtful)} are the open and the close.\n"
            f"Number them, as in {Option('columns', 'open=2,high=3,low=4,close=5')}."
        )
    shared_roles = (roles.keys() & by_name.keys()) - {"volume"}
    if not roles or any(roles[role] != by_name[role] for role in shared_roles):
        return None
    guessed = ", ".join(f"{role} is column {i + 1}" for role, i in roles.items() if role not in by_name)
    note = f"The headings do not say which column is the close. By their values, {guessed}."
    return replace(columns, series={table.symbol: roles | by_name}, notes=(note,))


def _wide_series(table: Table, numeric: list[int]) -> dict[str, Roles]:
    """Take each numeric column for one symbol's close, unless they look like a bar that lacks its close."""
    names = table.names
    roles = role_names(names)
    numeric = [i for i in numeric if names[i].strip() and not _is_count(table, i, roles[i])]
    bar_roles = {roles[i] for i in numeric} & {"open", "high", "low"}
    # OPEN and LOW are tickers too, in a table that is wide or written in capitals.
    may_be_tickers = len(numeric) >= 5 or (len(numeric) > 0 and names[numeric[0]].isupper())
    if not numeric or len(bar_roles) == 3 or (bar_roles and not may_be_tickers):
        raise DataError(
            f"{table.name}: no column is named as a close; it has {_listing(names)}.\n"
            f"Name one with {Option('columns', 'close=NAME')}.{IF_RETURNS}"
        )
    for name, count in Counter(names[i] for i in numeric).items():
        if count > 1:
            raise DataError(f"{table.name}: two columns are called {name}. Rename or remove one.")
    return {names[i].strip(): {"close": i} for i in numeric}


def _unheaded_roles(table: Table, columns: Columns, positions: list[int], chosen: Roles) -> Roles:
    if _has_close(chosen):
        return chosen
    if roles := roles_without_header(_sample_numbers(table, columns, positions)):
        return roles | chosen
    raise DataError(
        f"{table.name} has no header, and its values do not show which column is the close.\n"
        f"Number it with {Option('columns')}, as in {Option('columns', 'close=5')}, or add a header line."
    )


def _is_text(table: Table, position: int) -> bool:
    """Tell whether a column holds text. One that starts empty may be numbers that begin later than the others."""
    starts_empty = PLACEHOLDERS.issuperset(table.column(position)[:PROBE_ROWS])
    return not (starts_empty or table.mostly(position, looks_like_number))


def _is_count(table: Table, position: int, role: str) -> bool:
    """Tell whether a column of a wide table is a volume, or numbers the rows from 0 or 1."""
    cells = table.filled(position)
    if not all(map(str.isdecimal, cells)):
        return False
    if role in ("volume", "date"):
        return True
    if len(cells) < 3:
        return False
    first = int(cells[0])
    return first <= 1 and int(cells[-1]) == first + len(cells) - 1


def _symbols_from_header(table: Table, fields: list[int]) -> dict[int, str] | None:
    """Return the symbol of each of the columns `fields`, if a further header row holds them.

    In a text file such a row may hold units instead. There it counts only if a field repeats, or if it has a label
    such as "Ticker".
    """
    matches = roles_of(table.names)
    fields_repeat = len({matches[i] for i in fields}) < len(fields)
    for row in table.header[1:]:
        symbols = {}
        symbol = ""
        for position in fields:
            # Of merged cells, only the first has the text.
            symbol = row[position].strip() or symbol
            symbols[position] = symbol
        is_labelled = "symbol" in role_names(row[:2])
        tells_apart = len({(symbols[i], matches[i]) for i in fields}) == len(fields)
        if all(symbols.values()) and tells_apart and (fields_repeat or is_labelled or not table.separator):
            return symbols
    return None


def _roles_by_symbol(table: Table, names: list[str], symbols: Mapping[int, str], chosen: Roles) -> dict[str, Roles]:
    """Assign roles within each symbol's columns, and keep the symbols that have a close."""
    groups = grouped((symbol, position) for position, symbol in symbols.items())
    series = {symbol: _roles_by_name(table, names, group, chosen) for symbol, group in groups.items()}
    return {symbol: roles for symbol, roles in series.items() if _has_close(roles)}
