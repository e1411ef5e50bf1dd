"""Find the table in the first lines of a text file: its separator, its header and its first row."""

import csv
import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from statistics import mode

from walkfold.feeds.reading.dates import looks_like_clock, looks_like_time
from walkfold.feeds.reading.names import VALUE_ROLES, role_names, roles_of
from walkfold.feeds.reading.numbers import looks_like_number
from walkfold.feeds.reading.table import PLACEHOLDERS

SEPARATORS = (",", ";", "\t", "|", " ")
# The most lines that may lie between the column names and the data.
_HEADER_ROWS = 8
# A separator is scored on about this many lines, and on this many characters of each.
_SCORED_LINES = 40
_SCORED_CHARACTERS = 2000
# Longer lines go to the csv module, which refuses a cell that is too long to be data.
_LONGEST_PLAIN_LINE = 100_000
_NO_DATE = -1

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """Where a table lies in a text file.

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
    """Classify a cell as blank, number, date, epoch, clock or text."""
    if cell in PLACEHOLDERS:
        return "blank"
    if re.fullmatch(r"-?\d*[.,]\d+|\d{1,7}", cell):
        return "number"
    if looks_like_time(cell):
        is_epoch = re.fullmatch(r"[\d.]{9,}", cell) and cell.count(".") < 2
        return "epoch" if is_epoch else "date"
    if looks_like_number(cell):
        return "number"
    if looks_like_clock(cell):
        return "clock"
    return "text"


def split_line(line: str, separator: str) -> Row:
    """Return a line's cells, stripped. A line that cannot be parsed is one cell.

    A space as the separator stands for any run of spaces.
    """
    if separator == " ":
        line = line.strip()
    elif 0 < len(line) < _LONGEST_PLAIN_LINE and '"' not in line and "\r" not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def is_data(row: Row) -> bool:
    """Tell whether a row is mostly numbers, or has a date beside a number or a gap."""
    return _are_data(tuple(map(_kind, row)))


@lru_cache(maxsize=256)
def _are_data(kinds: tuple[str, ...]) -> bool:
    if len(kinds) < 2:
        return False
    counts = Counter(kinds)
    dates = counts["date"] + counts["epoch"]
    if dates:
        return dates + counts["number"] > 1 or not counts["text"]
    return counts["number"] > 0 and counts["text"] <= max(1, counts["number"] // 2)


def starts_new_table(row: Row, layout: Layout) -> bool:
    """Tell whether the first row of data under a later header cannot continue the table.

    It cannot if its date is another kind of period, such as a year below months, or if it repeats the table's first
    date with other values. A row with text may always continue it, since the text may be another symbol.
    """
    first = layout.sample[0]
    if "text" in map(_kind, row):
        return False
    if row[0].isdigit() and first[0].isdigit() and len(row[0]) != len(first[0]):
        return True
    return row[0] == first[0] and row != first


def _date_column(row: Row) -> int:
    """Return the position of a row's first date, or else of its first epoch, or else `_NO_DATE`."""
    kinds = [_kind(cell) for cell in row]
    for kind in ("date", "epoch"):
        if kind in kinds:
            return kinds.index(kind)
    return _NO_DATE


def find_layout(lines: list[str]) -> Layout | None:
    """Return the layout of the table that these lines begin, or None if there is no such table.

    The rows of data are those that have their date in the usual column. The header is the line above them with the
    most known column names or, failing that, the nearest line that labels their numbers.
    """
    separator = _find_separator(lines)
    rows = [split_line(line, separator) for line in lines]
    date_columns = {line: _date_column(row) for line, row in enumerate(rows) if is_data(row)}
    if not date_columns:
        return None
    # A tie goes to the later lines, since the earlier ones may be a preamble.
    date_column = mode(reversed(date_columns.values()))
    data_lines = _data_lines(rows, date_columns, date_column)

    header_line = _named_header(rows, data_lines)
    if header_line is None:
        start = _first_full_row(rows, data_lines)
    else:
        start = next(line for line in data_lines if line > header_line)
    sample = [rows[line] for line in data_lines if line >= start]
    width = mode(map(len, sample))
    if header_line is None:
        header_line = _unnamed_header(rows, start, sample)

    def is_damaged_row(row: Row) -> bool:
        """Tell a damaged first row, which must be validated as the others are, from a line of the header."""
        return _has_numbers(row, sample) or (date_column != _NO_DATE and _date_column(row) == date_column)

    if header_line is None:
        as_wide = (line for line in range(start) if len(rows[line]) == len(rows[start]))
        first = next((line for line in as_wide if is_damaged_row(rows[line])), start)
        return Layout(separator, [], None, first, _padded(sample, width))
    first = next((line for line in range(header_line + 1, start) if is_damaged_row(rows[line])), start)
    names = _aligned(rows[header_line], sample, width, separator)
    # Symbols or units may stand up to two lines above the names, or anywhere below them.
    nearby = rows[max(header_line - 2, 0) : header_line] + rows[header_line + 1 : first]
    header = [names, *(row for row in nearby if len(row) == len(names))]
    return Layout(separator, header, header_line, first, _padded(sample, len(names)))


def headed_layout(lines: list[str]) -> Layout | None:
    """Return the layout of a table whose first line with several cells is its header. It need hold no number.

    A title fills only one cell, and so does the line by which Excel names a separator.
    """
    for header_line, line in enumerate(lines):
        # A space separates only where nothing else does.
        separator = max(SEPARATORS[:-1], key=lambda separator: len(split_line(line, separator)))
        names = split_line(line, separator)
        is_lone_column = len(names) == 2 and not names[0] and bool(names[1])
        if sum(map(bool, names)) < 2 and not is_lone_column:
            continue
        rows = {number: split_line(lines[number], separator) for number in range(header_line + 1, len(lines))}
        filled = {number: row for number, row in rows.items() if any(row)}
        if not filled:
            return None
        return Layout(separator, [names], header_line, min(filled), _padded(list(filled.values()), len(names)))
    return find_layout(lines)


def _find_separator(lines: list[str]) -> str:
    text = "".join(lines)
    # The separators that appear nowhere all score the same, so only the first of them is tried.
    first_absent = next((separator for separator in SEPARATORS if separator not in text), None)
    candidates = [separator for separator in SEPARATORS if separator in text or separator == first_absent]
    return max(candidates, key=lambda separator: _separator_score(lines, separator))


def _separator_score(lines: list[str], separator: str) -> tuple[int, bool, int, int]:
    """Score a separator on some of the lines: by the dated rows, the header and the rows of data that it yields.

    Of two that fit as well, the one that cuts less wins, as a semicolon does among decimal commas.
    """
    step = max(1, len(lines) // _SCORED_LINES)
    rows = [split_line(line[:_SCORED_CHARACTERS], separator) for line in lines[::-step]]
    clean_rows = [row for row in rows if is_data(row) and not any(map(_holds_separator, row))]
    dated_rows = [row for row in clean_rows if _date_column(row) != _NO_DATE]
    top_rows = (split_line(line[:_SCORED_CHARACTERS], separator) for line in lines[:5])
    has_header = any(_known_roles(row) >= {"date", "close"} for row in top_rows)
    cell_count = sum(map(len, clean_rows))
    return len(dated_rows), has_header, len(clean_rows), -cell_count


def _holds_separator(cell: str) -> bool:
    if cell.endswith((",", ";")):
        return True
    return _kind(cell) == "text" and re.search(r"\d[;|\t,]", cell) is not None


def _data_lines(rows: list[Row], date_columns: dict[int, int], usual: int) -> list[int]:
    """Of the lines in `date_columns`, return those that have their date in the usual column."""
    if usual == _NO_DATE:
        # A volume can pass for an epoch in one row and not in the next, so only a real date sets a row apart.
        return [line for line in date_columns if "date" not in map(_kind, rows[line])]
    lines = []
    for line, column in date_columns.items():
        row = rows[line]
        # Where series stand side by side, the usual column may hold a row's second date.
        if column == usual or (usual < len(row) and _kind(row[usual]) == "date"):
            lines.append(line)
    return lines


def _known_roles(row: Row) -> set[str]:
    return {match.role for match in roles_of(row) if match} - {"symbol"}


def _count_filled(row: Row) -> int:
    return len(row) - row.count("")


def _named_header(rows: list[Row], data_lines: list[int]) -> int | None:
    """Return the line with the most known column names among those that data follows closely."""
    header_line = None
    most_roles = 0
    other_lines = sorted(set(range(data_lines[-1])) - set(data_lines))
    for line in other_lines:
        row = rows[line]
        next_data_line = data_lines[bisect_right(data_lines, line)]
        between = [below for below in rows[line + 1 : next_data_line] if any(below)]
        if len(between) > _HEADER_ROWS or not any(row) or len(row) < 2:
            continue
        roles = _known_roles(row)
        if len(roles) == 1 and 2 * _count_filled(row) <= max(map(_count_filled, between), default=0):
            # A word such as "Values" over a group of columns is not their heading.
            continue
        if len(roles) == 1 and line > data_lines[0]:
            # One known word is too little to discard the data above it.
            continue
        is_wide_enough = len(row) >= _count_filled(rows[next_data_line]) - 1 or roles >= {"date", "close"}
        if len(roles) > most_roles and roles & set(VALUE_ROLES) and is_wide_enough and not is_data(row):
            header_line = line
            most_roles = len(roles)
    return header_line


def _first_full_row(rows: list[Row], data_lines: list[int]) -> int:
    """Skip dated lines above the table, such as an export date, which stand alone and are narrower than its rows."""
    width = mode(len(rows[line]) for line in data_lines)
    return next(line for line in data_lines if len(rows[line]) >= width or line + 1 in data_lines)


def _number_columns(sample: list[Row]) -> list[int]:
    width = max(map(len, sample))
    columns = zip(*_padded(sample, width), strict=True)
    return [i for i, cells in enumerate(columns) if "number" in map(_kind, cells)]


def _has_numbers(row: Row, sample: list[Row]) -> bool:
    """Tell whether a row has a number in a column in which the first rows of data have one."""
    return any(i < len(row) and _kind(row[i]) == "number" for i in _number_columns(sample[:5]))


def _unnamed_header(rows: list[Row], start: int, sample: list[Row]) -> int | None:
    """Return the nearest line above the data that has a label over most columns of numbers."""
    number_columns = _number_columns(sample)
    for line in reversed(range(max(start - _HEADER_ROWS, 0), start)):
        row = rows[line]
        labels = [row[i] for i in number_columns if i < len(row) and row[i]]
        follows_row_as_wide = line > 0 and len(rows[line - 1]) == len(row)
        if not row or (follows_row_as_wide and _are_units(labels)):
            continue
        labels_expected = len(number_columns)
        if not row[0] and 0 in number_columns:
            # The dates may be numbers, and have no label.
            labels_expected -= 1
        is_text = not _has_numbers(row, sample) or _are_numeric_tickers(labels, row, sample)
        if len(labels) > labels_expected / 2 and is_text and _date_column(row) == _NO_DATE:
            return line
    return None


def _are_numeric_tickers(labels: Row, row: Row, sample: list[Row]) -> bool:
    """Tell whether a row's labels are tickers such as 7203. The cell over the dates then has no digits."""
    date_column = max(_date_column(sample[0]), 0)
    over_dates = row[min(date_column, len(row) - 1)]
    if re.search(r"\d", over_dates):
        return False
    # Single digits are codes for the columns, as in FRED-MD's row of transforms.
    return all(map(str.isdigit, labels)) and any(len(label) > 1 for label in labels)


def _are_units(labels: Row) -> bool:
    """Tell whether labels repeat one unknown word, as a row of units does and a row of headings does not."""
    return len(labels) > 1 and len(set(labels)) == 1 and not roles_of(labels)[0]


def _aligned(names: Row, sample: list[Row], width: int, separator: str) -> Row:
    """Repair a header whose names do not line up with the columns.

    Splitting at spaces cuts "Adj Close" in two. And a header may be one name short, because the time of day has
    none, or because the first column has none, as R writes it.
    """
    if separator == " ":
        names = re.sub(r"(?i)\b(adj\.?|adjusted) (close)", r"\1_\2", " ".join(names)).split()
    if len(names) != width - 1 or not any(row[-1] for row in sample):
        return names
    date = _date_column(sample[0])
    roles = role_names(names)
    after_date = date + 1
    has_clock = after_date < width and all(_is_clock(row[after_date]) for row in sample if len(row) == width)
    if has_clock and "time" not in roles and roles[date:after_date] == ["date"]:
        return [*names[:after_date], "time", *names[after_date:]]
    date_name_is_shifted = "date" in roles and roles.index("date") == date - 1
    date_has_no_name = "date" not in roles and date == 0 and roles[0] != ""
    if date_name_is_shifted or date_has_no_name:
        return ["", *names]
    return names


def _is_clock(cell: str) -> bool:
    return _kind(cell) == "clock" or re.fullmatch(r"[012]\d([0-5]\d){1,2}", cell) is not None


def _padded(rows: list[Row], width: int) -> list[Row]:
    return [(row + [""] * width)[:width] for row in rows]
