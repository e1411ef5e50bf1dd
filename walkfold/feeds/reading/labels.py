"""Find the columns that label a row: its date, its time of day and its symbol."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import islice, pairwise

from walkfold.errors import DataError, Option
from walkfold.feeds.reading.dates import YEARS, looks_like_clock, looks_like_month, looks_like_time, month_of
from walkfold.feeds.reading.names import VALUE_ROLES, CandidatesByRole, candidates_by_role, is_quarter
from walkfold.feeds.reading.numbers import looks_like_number
from walkfold.feeds.reading.table import NoTable, Table


def find_labels(table: Table, chosen: Mapping[str, int]) -> tuple[tuple[int, ...], int | None, int | None, int | None]:
    """Return the positions of the dates, the times of day, the symbols and their identifiers, as `Columns` has them."""
    candidates = candidates_by_role(table.names, range(table.width), chosen)
    date = _date_columns(table, candidates, chosen)
    time = chosen.get("time")
    if time is None:
        time = _time_column(table, candidates, date[-1])
    if "symbol" in chosen:
        return date, time, chosen["symbol"], None
    identifier = next(iter(_positions(candidates, "identifier")), None)
    time_columns = [i for i in (*date, time) if i is not None]
    symbol = _named_symbol_column(table, candidates)
    if symbol is None:
        symbol = _unnamed_symbol_column(table, time_columns)
    if symbol is None:
        symbol = identifier
    return date, time, symbol, identifier


def publication_column(table: Table) -> int | None:
    """Return the column that says when each row was made public, if there is one."""
    candidates = candidates_by_role(table.names, range(table.width), {})
    return next((i for i in _positions(candidates, "published") if any(map(looks_like_time, table.column(i)))), None)


def _positions(candidates: CandidatesByRole, *roles: str) -> list[int]:
    return [candidate.position for role in roles for candidate in candidates.get(role, [])]


def _date_columns(table: Table, candidates: CandidatesByRole, chosen: Mapping[str, int]) -> tuple[int, ...]:
    """Return the column of dates, or the columns of their parts from the year down.

    The first column whose cells look like dates wins, those with a fitting name going first. If that is a mere
    number under another name, it is the last resort: after a date in parts, a column that is certainly called a
    date, and a column of months or years.
    """
    if "date" in chosen:
        return _date_parts(table, [chosen["date"]]) or (chosen["date"],)
    named = _positions(candidates, "date", "time")
    value_columns = {*_positions(candidates, *VALUE_ROLES), *chosen.values()}
    # yfinance writes "Price" above its dates, but a volume of nine digits is no epoch.
    numeric_values = {i for i in value_columns if table.mostly(i, looks_like_number)}
    unnamed = [i for i in range(table.width) if i not in named and i not in numeric_values]
    # A wide table has hundreds of columns, so no more are tested than need be.
    with_times = (i for i in (*named, *unnamed) if table.mostly(i, looks_like_time))
    dated = list(islice(with_times, 1))
    if dated and dated[0] in unnamed and all(map(str.isdecimal, table.column(dated[0]))):
        second = next(with_times, None)
        if second is not None and _is_trade_id(table.column(dated[0]), table.column(second)):
            dated = [second]
    if dated and (dated[0] in named or not table.mostly(dated[0], looks_like_number)):
        return (dated[0],)

    # A column that is called a date may hold a form that only its name identifies, such as day numbers.
    certain = [position for doubt, position in candidates.get("date", []) if doubt == 0]
    leading = [i for i in range(min(table.width, 5)) if i not in value_columns]
    if parts := _date_parts(table, certain or leading):
        return parts
    periods = [i for i in (*named, *leading[:2]) if _are_months(table.column(i)) or _are_years(table.column(i))]
    if fallbacks := [*certain, *periods, *dated]:
        return (fallbacks[0],)

    message = (
        f"{table.name}: no column holds dates. "
        f"Name it with {Option('columns', 'date=NAME')}, and give its pattern with {Option('date_format')}."
    )
    if not table.separator:
        message += " A DataFrame may have them as its index."
    if value_columns:
        raise DataError(message)
    raise NoTable(message)


def _is_trade_id(cells: list[str], times: list[str]) -> bool:
    """Tell a long serial number from an epoch: it counts the rows, beside other times that are in order."""
    if not all(map(str.isdecimal, cells)):
        return False
    counts_rows = {abs(int(second) - int(first)) for first, second in pairwise(cells)} == {1}
    return counts_rows and sorted(times) in (times, times[::-1])


def _are_months(cells: list[str]) -> bool:
    """Tell months from prices such as 2021.03, which do not keep the same whole part for twelve rows."""
    if len(cells) < 3 or not all(map(looks_like_month, cells)):
        return False
    years = {cell[:4] for cell in cells}
    return len(years) <= 2 + len(cells) / 4


def _are_years(cells: list[str]) -> bool:
    """Tell whether cells are consecutive years. Where years repeat, another column holds the rest of the date."""
    if len(cells) < 3 or not all(re.fullmatch(r"(1[89]|20)\d\d(\.0)?", cell) for cell in cells):
        return False
    steps = [abs(float(later) - float(earlier)) for earlier, later in pairwise(cells)]
    return steps.count(1) >= 0.8 * len(steps)


def _date_parts(table: Table, positions: list[int]) -> tuple[int, ...]:
    """Find a column of years among `positions`, with one of quarters or months near it.

    A column of days is added if some month has several rows. Where there is no such pair, the result is empty.
    """

    def within(position: int, lowest: int, highest: int) -> bool:
        if position not in range(table.width):
            return False
        return all(lowest <= _part_number(cell) <= highest for cell in table.column(position))

    year = next((i for i in positions if within(i, YEARS[0], YEARS[-1])), None)
    if year is None:
        return ()
    for position in (year + 1, year - 1):
        if position in range(table.width) and is_quarter(table.names[position]):
            return (year, position)

    near = [i for i in (year + 1, year - 1, year + 2, year - 2) if within(i, 1, 31)]
    up_to_twelve = [i for i in near if within(i, 1, 12)]
    months = [i for i in near if table.names[i].strip().lower() in ("month", "mon", "mo", "mm")]
    if not months:
        # Numbers that stop at four may be quarters.
        months = [i for i in up_to_twelve if not within(i, 1, 4)]
    if not months and len(up_to_twelve) < len(near):
        # Beside a column of days, they are months all the same.
        months = up_to_twelve
    if len(months) != 1:
        return ()
    [month] = months

    days = [i for i in near if i != month and len(set(table.column(i))) > 1]
    months_repeat = len({(row[year], row[month]) for row in table.sample}) < len(table.sample)
    if days and months_repeat:
        return (year, month, days[0])
    return (year, month)


def _part_number(cell: str) -> int:
    """Return the whole number in a cell, or that of the month that it names, or else 0."""
    cell = cell.removesuffix(".0")
    if cell.isdecimal():
        return int(cell)
    return month_of(cell) or 0


def _time_column(table: Table, candidates: CandidatesByRole, date: int) -> int | None:
    """Return a column that is named as times of day, or else one of clock times right after the dates."""
    for position in _positions(candidates, "time"):
        if position != date and table.mostly(position, _may_be_clock):
            return position
    after = date + 1
    if after < table.width and table.mostly(after, lambda cell: ":" in cell and looks_like_clock(cell)):
        return after
    return None


def _may_be_clock(cell: str) -> bool:
    """Allow for a date in front of the time, and for a short number such as 930."""
    return looks_like_clock(cell[-len("09:30:00") :]) or len(cell) <= len("093000")


def _named_symbol_column(table: Table, candidates: CandidatesByRole) -> int | None:
    """Return the first column that is named as symbols. A doubtful name such as "stock" may head prices instead."""
    for doubt, position in candidates.get("symbol", []):
        if not any(table.column(position)) and "identifier" not in candidates:
            continue
        if doubt == 0 or not table.mostly(position, lambda cell: "." in cell and looks_like_number(cell)):
            return position
    return None


def _unnamed_symbol_column(table: Table, time_columns: list[int]) -> int | None:
    """Where times repeat, return a column of words, or of a few codes, that tells those rows apart."""
    times = [tuple(row[i] for i in time_columns) for row in table.sample]
    if len(set(times)) > len(times) * 0.9:
        return None
    for position in range(table.width):
        if position in time_columns:
            continue
        cells = table.column(position)
        are_codes = all(map(str.isdigit, cells)) and len(set(cells)) <= max(Counter(times).values())
        are_words = table.mostly(position, lambda cell: re.match(r"\^?[^\W\d]", cell))
        if (are_codes or are_words) and len(set(zip(times, cells, strict=True))) == len(times):
            return position
    return None
