"""Find the columns that say of when a row is, and whose."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

from walkfold.errors import DataError, Option
from walkfold.feeds.reading.dates import looks_like_clock, looks_like_month, looks_like_time, month_of
from walkfold.feeds.reading.names import VALUE_ROLES, candidates_by_role, is_quarter
from walkfold.feeds.reading.numbers import looks_like_number
from walkfold.feeds.reading.table import NoTable, Table


def find_labels(table: Table, chosen: Mapping[str, int]) -> tuple[tuple[int, ...], int | None, int | None, int | None]:
    """Return the positions of the dates, the times of day, the symbols and their identifiers, as `Columns` has them."""
    ranked = candidates_by_role(table.names, range(table.width), chosen)
    date = _date_columns(table, ranked, chosen)
    time = chosen["time"] if "time" in chosen else _time_column(table, ranked, date[-1])
    if "symbol" in chosen:
        return date, time, chosen["symbol"], None
    identifier = next((position for _, position in ranked.get("identifier", [])), None)
    symbol = _symbol_column(table, ranked, [i for i in (*date, time) if i is not None])
    return date, time, identifier if symbol is None else symbol, identifier


def _date_columns(table: Table, ranked: dict[str, list[tuple[int, int]]], chosen: Mapping[str, int]) -> tuple[int, ...]:
    if "date" in chosen:
        return _date_parts(table, [chosen["date"]]) or (chosen["date"],)
    named = [position for role in ("date", "time") for _, position in ranked.get(role, [])]
    values = {position for role in VALUE_ROLES for _, position in ranked.get(role, [])} | set(chosen.values())
    # yfinance writes "Price" above its dates, but a volume of nine digits is no epoch.
    others = [
        i for i in range(table.width) if i not in named and not (i in values and table.mostly(i, looks_like_number))
    ]
    times = [i for i in (*named, *others) if table.mostly(i, looks_like_time)]
    if len(times) > 1 and times[0] in others and _is_trade_id(table.column(times[0]), table.column(times[1])):
        times.pop(0)
    date = times[0] if times else None
    if date is not None and not (date in others and table.mostly(date, looks_like_number)):
        return (date,)
    # A column that is called a date may hold a form that only its name vouches for, such as day numbers.
    vouched = [position for doubt, position in ranked.get("date", []) if doubt == 0]
    leading = [i for i in range(min(table.width, 5)) if i not in values]
    periods = [i for i in (*named, *leading[:2]) if _are_months(table.column(i)) or _are_years(table.column(i))]
    found = [*vouched[:1], *periods, *([] if date is None else [date])]
    if parts := _date_parts(table, vouched or leading):
        return parts
    if not found:
        raise (DataError if values else NoTable)(
            (
                f"{table.name}: no column holds dates. "
                f"Name it with {Option('columns', 'date=NAME')}, and give its pattern with {Option('date_format')}."
            )
            + (" A DataFrame may have them as its index." if not table.separator else "")
        )
    return (found[0],)


def _is_trade_id(cells: list[str], later: list[str]) -> bool:
    """A long serial number passes for an epoch. It is none if it counts the rows, beside times that are in order."""
    if not all(map(str.isdecimal, cells)):
        return False
    counts_rows = {abs(int(second) - int(first)) for first, second in pairwise(cells)} == {1}
    return counts_rows and sorted(later) in (later, later[::-1])


def _are_months(cells: list[str]) -> bool:
    """A price may pass for a month, but prices do not keep to one whole number for twelve rows."""
    return (
        len(cells) > 2 and all(map(looks_like_month, cells)) and len({cell[:4] for cell in cells}) <= 2 + len(cells) / 4
    )


def _are_years(cells: list[str]) -> bool:
    """Years follow one another. Where they repeat, some other column holds the rest of the date."""
    if len(cells) < 3 or not all(re.fullmatch(r"(1[89]|20)\d\d(\.0)?", cell) for cell in cells):
        return False
    steps = [abs(float(later) - float(earlier)) for earlier, later in pairwise(cells)]
    return steps.count(1) >= 0.8 * len(steps)


def _date_parts(table: Table, candidates: list[int]) -> tuple[int, ...]:
    """Find a column of years, with one of months beside it, and one of days if a month has several rows."""

    def within(position: int, lowest: int, highest: int) -> bool:
        cells = [cell.removesuffix(".0") for cell in table.column(position)] if 0 <= position < table.width else [""]
        return all(lowest <= (int(cell) if cell.isdecimal() else month_of(cell) or 0) <= highest for cell in cells)

    year = next((i for i in candidates if within(i, 1678, 2261)), None)
    if year is None:
        return ()
    if quarters := [i for i in (year + 1, year - 1) if 0 <= i < table.width and is_quarter(table.names[i])]:
        return (year, quarters[0])
    near = [i for i in (year + 1, year - 1, year + 2, year - 2) if within(i, 1, 31)]
    headed = [i for i in near if table.names[i].strip().lower() in ("month", "mon", "mo", "mm")]
    # Quarters stop at four. Unless a heading says, days must show that they are not the months.
    months = headed or [i for i in near if within(i, 1, 12) and not within(i, 1, 4)]
    months = months or [i for i in near if within(i, 1, 12) and any(not within(other, 1, 12) for other in near)]
    if len(months) != 1:
        return ()
    days = [i for i in near if i != months[0] and len(set(table.column(i))) > 1]
    repeats = len({(row[year], row[months[0]]) for row in table.sample}) < len(table.sample)
    return (year, months[0], *(days[:1] if repeats else ()))


def _time_column(table: Table, ranked: dict[str, list[tuple[int, int]]], date: int) -> int | None:
    for _, position in ranked.get("time", []):
        if position != date and table.mostly(position, lambda c: looks_like_clock(c[-8:]) or len(c) <= 6):
            return position
    after = date + 1
    if after < table.width and table.mostly(after, lambda cell: ":" in cell and looks_like_clock(cell)):
        return after
    return None


def _symbol_column(table: Table, ranked: dict[str, list[tuple[int, int]]], when: list[int]) -> int | None:
    for doubt, position in ranked.get("symbol", []):
        if (any(table.column(position)) or "identifier" in ranked) and (
            doubt == 0 or not table.mostly(position, lambda c: "." in c and looks_like_number(c))
        ):
            return position
    # Otherwise a column of words, or of a few codes, is the symbol if it tells apart rows with the same time.
    moments = [tuple(row[i] for i in when) for row in table.sample]
    if len(set(moments)) > len(moments) * 0.9:
        return None
    for position in (i for i in range(table.width) if i not in when):
        cells = table.column(position)
        are_codes = all(map(str.isdigit, cells)) and len(set(cells)) <= max(Counter(moments).values())
        are_words = table.mostly(position, lambda cell: re.match(r"\^?[^\W\d]", cell))
        if (are_codes or are_words) and len(set(zip(moments, cells, strict=True))) == len(moments):
            return position
    return None
