"""Find the table in the first lines of a text file: its separator, its header and its first row."""

import csv
import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from statistics import mode

from walkfold.feeds.reading.dates import looks_like_clock, looks_like_time
from walkfold.feeds.reading.names import VALUE_ROLES, roles_of
from walkfold.feeds.reading.numbers import looks_like_number
from walkfold.feeds.reading.table import PLACEHOLDERS

SEPARATORS = (",", ";", "\t", "|", " ")
_HEADER_ROWS = 8

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """Where a table lies.

    Attributes
    ----------
    separator : str
        One of `SEPARATORS`. A space stands for any run of them.
    header : list of list of str
        The row of names, then any rows near it that are as wide. There may be none.
    header_line : int or None
        The line of the names, from 0.
    first : int
        The line of the first row of data, from 0.
    sample : list of list of str
        The first rows of data, cut or padded to one width.
    """

    separator: str
    header: list[Row]
    header_line: int | None
    first: int
    sample: list[Row]


@lru_cache(maxsize=1 << 14)
def _kind(cell: str) -> str:
    """Tell a date, a number, a time of day and a blank from text."""
    if cell in PLACEHOLDERS:
        return "blank"
    if re.fullmatch(r"-?\d*[.,]\d+|\d{1,7}", cell):
        return "number"
    if looks_like_time(cell):
        return "epoch" if re.fullmatch(r"[\d.]{9,}", cell) and cell.count(".") < 2 else "date"
    if looks_like_number(cell):
        return "number"
    return "clock" if looks_like_clock(cell) else "text"


def split_line(line: str, separator: str) -> Row:
    """Return a line's cells, stripped. A line that cannot be parsed is one cell.

    Parameters
    ----------
    separator : str
        One character. A space stands for any run of them.
    """
    line = line.strip() if separator == " " else line
    if line and separator != " " and '"' not in line and "\r" not in line and len(line) < 100_000:
        return [cell.strip() for cell in line.split(separator)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return [line]


def is_data(row: Row) -> bool:
    """Tell whether a row is mostly numbers, or has a date beside a number or a gap."""
    return _are_data(tuple(map(_kind, row)))


@lru_cache(maxsize=256)
def _are_data(row: tuple[str, ...]) -> bool:
    kinds = Counter(row)
    if kinds["date"] + kinds["epoch"]:
        return kinds["number"] + kinds["epoch"] + kinds["date"] > 1 or (len(row) > 1 and not kinds["text"])
    return kinds["number"] > 0 and len(row) > 1 and kinds["text"] <= max(1, kinds["number"] // 2)


def starts_anew(row: Row, layout: Layout) -> bool:
    """Tell whether a row cannot belong to a table: its period is of another length, or has other values there.

    Parameters
    ----------
    row : list of str
        The first row of data under a later header. One with text, such as a symbol, may always belong.
    """
    first = layout.sample[0]
    if "text" in map(_kind, row):
        return False
    if row[0].isdigit() and first[0].isdigit() and len(row[0]) != len(first[0]):
        return True
    return row[0] == first[0] and row != first


def _shape(row: Row) -> int:
    """Return the column of a row's date, or -1 if it has none that is plain to see."""
    kinds = [_kind(cell) for cell in row]
    return next((kinds.index(kind) for kind in ("date", "epoch") if kind in kinds), -1)


def find_layout(lines: list[str]) -> Layout | None:
    """Return the layout of the table that these lines begin, or None if there is no such table."""
    # Those that no line holds all cut nothing, so the first stands for them.
    text = "".join(lines)
    unseen = next((candidate for candidate in SEPARATORS if candidate not in text), None)
    candidates = [candidate for candidate in SEPARATORS if candidate in text or candidate == unseen]
    separator = max(candidates, key=lambda candidate: _fit(lines, candidate))
    rows = [split_line(line, separator) for line in lines]
    shapes = {number: _shape(row) for number, row in enumerate(rows) if is_data(row)}
    if not shapes:
        return None
    usual = mode(reversed(shapes.values()))
    if usual >= 0:
        # Where series stand side by side, the first may be the shortest.
        dated = [n for n, shape in shapes.items() if shape == usual or "date" in map(_kind, rows[n][usual : usual + 1])]
    else:
        # A volume can pass for an epoch in one row and not in the next.
        dated = [n for n in shapes if not any(_kind(cell) == "date" for cell in rows[n])]
    named = _named_header(rows, dated)
    start = _first_row(rows, dated) if named is None else next(n for n in dated if n > named)
    sample = [rows[n] for n in dated if n >= start]
    top = _unnamed_header(rows, start, sample) if named is None else named
    width = mode(map(len, sample))

    def is_row(number: int) -> bool:
        """Tell a damaged first row, which must be judged as the others are, from a line of the header."""
        return _has_numbers(rows[number], sample) or _shape(rows[number]) == usual >= 0

    if top is None:
        first = next((n for n in range(start) if len(rows[n]) == len(rows[start]) and is_row(n)), start)
        return Layout(separator, [], None, first, _padded(sample, width))
    first = next(n for n in range(top + 1, start + 1) if n == start or is_row(n))
    names = _aligned(rows[top], sample, width, separator)
    block = [rows[n] for n in range(max(top - 2, 0), first) if n != top and len(rows[n]) == len(names)]
    return Layout(separator, [names, *block], top, first, _padded(sample, len(names)))


def _fit(lines: list[str], separator: str) -> tuple[int, bool, int, int]:
    """Score a separator on some of the lines: by the dated rows, the header and the rows of data that it yields.

    Of two that fit as well, the one that cuts less wins, as a semicolon does among decimal commas.
    """
    rows = [split_line(line[:2000], separator) for line in lines[:: -max(1, len(lines) // 40)]]
    clean = [row for row in rows if is_data(row) and not any(map(_holds_separator, row))]
    headed = any(_known_roles(split_line(line[:2000], separator)) >= {"date", "close"} for line in lines[:5])
    return sum(_shape(row) >= 0 for row in clean), headed, len(clean), -sum(map(len, clean))


def _holds_separator(cell: str) -> bool:
    return cell.endswith((",", ";")) or (_kind(cell) == "text" and re.search(r"\d[;|\t,]", cell) is not None)


def _known_roles(row: Row) -> set[str]:
    return {role[0] for role in roles_of(row) if role} - {"symbol"}


def _named_header(rows: list[Row], dated: list[int]) -> int | None:
    """Return the line with the most known column names among those that data follows closely."""
    best, found = 0, None
    for number in sorted(set(range(dated[-1])) - set(dated)):
        row, following = rows[number], dated[bisect_right(dated, number)]
        between = [rows[n] for n in range(number + 1, following) if any(rows[n])]
        if len(between) > _HEADER_ROWS or not any(row) or len(row) < 2:
            continue
        roles = _known_roles(row)
        if len(roles) == 1 and 2 * sum(map(bool, row)) <= max((sum(map(bool, below)) for below in between), default=0):
            # A word such as "Values" over a group of columns is not their heading.
            continue
        wide_enough = len(row) >= sum(map(bool, rows[following])) - 1 or roles >= {"date", "close"}
        if len(roles) > best and roles & set(VALUE_ROLES) and wide_enough and not is_data(row):
            if found is None and number > dated[0] and len(roles) < 2:
                continue
            best, found = len(roles), number
    return found


def _first_row(rows: list[Row], dated: list[int]) -> int:
    """Pass over dated lines above the table, such as an export date, which are narrower than its rows."""
    width = mode(len(rows[n]) for n in dated)
    return next(n for n in dated if len(rows[n]) >= width or n + 1 in dated)


def _number_columns(sample: list[Row]) -> list[int]:
    width = max(map(len, sample))
    columns = zip(*_padded(sample, width), strict=True)
    return [i for i, cells in enumerate(columns) if any(_kind(cell) == "number" for cell in cells)]


def _has_numbers(row: Row, sample: list[Row]) -> bool:
    return any(i < len(row) and _kind(row[i]) == "number" for i in _number_columns(sample[:5]))


def _unnamed_header(rows: list[Row], start: int, sample: list[Row]) -> int | None:
    """Return the nearest line above the data that has a label over most columns of numbers."""
    numbers = _number_columns(sample)
    for number in range(start - 1, max(start - 1 - _HEADER_ROWS, -1), -1):
        row = rows[number]
        labelled = [i for i in numbers if i < len(row) and row[i]]
        if number and len(rows[number - 1]) == len(row) and _are_units([row[i] for i in labelled]):
            continue
        # Tickers can be numbers, as 7203 is, but then the label over the dates has no digits.
        first_is_label = bool(row) and not re.search(r"\d", row[max(min(_shape(sample[0]), len(row) - 1), 0)])
        # Single digits are codes for the columns, as in FRED-MD's row of transforms.
        are_tickers = all(row[i].isdigit() for i in labelled) and any(len(row[i]) > 1 for i in labelled)
        is_labels = not _has_numbers(row, sample) or (first_is_label and are_tickers)
        # The dates may be numbers, and have no label.
        unlabelled_dates = bool(row) and not row[0] and 0 in numbers
        if 2 * len(labelled) > len(numbers) - unlabelled_dates and is_labels and _shape(row) < 0:
            return number
    return None


def _are_units(labels: Row) -> bool:
    """Headings tell their columns apart, and a row of units below them need not."""
    return len(labels) > 1 and len(set(labels)) == 1 and not roles_of(labels)[0]


def _aligned(names: Row, sample: list[Row], width: int, separator: str) -> Row:
    """Mend a header that has a name too few, as R writes it or over a time of day, or names split at their spaces."""
    if separator == " ":
        names = re.sub(r"(?i)\b(adj\.?|adjusted) (close)", r"\1_\2", " ".join(names)).split()
    if len(names) != width - 1 or not any(row[-1] for row in sample):
        return names
    date = _shape(sample[0])
    roles = [role and role[0] for role in roles_of(names)]
    unnamed_first = roles.index("date") == date - 1 if "date" in roles else date == 0 and roles[0] is not None
    has_clock = date + 1 < width and all(_is_clock(row[date + 1]) for row in sample if len(row) == width)
    if has_clock and "time" not in roles and roles[date : date + 1] == ["date"]:
        return [*names[: date + 1], "time", *names[date + 1 :]]
    return ["", *names] if unnamed_first else names


def _is_clock(cell: str) -> bool:
    return _kind(cell) == "clock" or re.fullmatch(r"[012]\d([0-5]\d){1,2}", cell) is not None


def _padded(rows: list[Row], width: int) -> list[Row]:
    return [(row + [""] * width)[:width] for row in rows]
