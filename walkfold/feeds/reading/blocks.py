"""Divide a table in which series stand side by side, each with a column of dates of its own."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import pandas as pd

from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.dates import looks_like_time
from walkfold.feeds.reading.names import CLOSE_ROLES, VAGUE, has_role, role_of, split_symbol
from walkfold.feeds.reading.numbers import looks_like_number
from walkfold.feeds.reading.table import OVERFLOW, PLACEHOLDERS, Table

NamedColumns = dict[str, str]
"""The `columns` option: for some roles, a column's name or its number from 1."""
# A spreadsheet's day numbers are the smallest numbers that stand for dates.
_LEAST_DATE = 10_000


def blocks_of(table: Table, named: Mapping[str, str]) -> list[tuple[Table, NamedColumns]]:
    """Return each block as a table, with the `columns` option renumbered for it. Most tables are one block.

    Only the blocks that have all of the `named` columns are returned.
    """
    spans = _spans(table)
    load_all = cache(partial(table.load, tuple(range(table.width)), ()))
    blocks = []
    for number, span in enumerate(spans, 1):
        named_in_block = _named_within(table, span, named)
        if named_in_block is not None:
            blocks.append((_block(table, span, number, load_all), named_in_block))
    if not blocks:
        return [(table, dict(named))]
    if left_out := set(range(table.width)).difference(*spans):
        message = f"{table.name}: the series at column {min(left_out) + 1} has no numbers, and is left out."
        first, named_in_first = blocks[0]
        findings = (*first.findings, Finding("no_bars", 0, message))
        blocks[0] = (replace(first, findings=findings), named_in_first)
    return blocks


def _spans(table: Table) -> list[range]:
    """Return the columns of each block that holds numbers, or nothing if the table is a single block.

    A second column of dates may merely describe its row, as a settlement date does. It begins a block if the dates
    all have the same heading, or if the blocks look alike.
    """
    date_columns = _date_columns(table)
    if len(date_columns) < 2:
        return []
    edges = [0, *date_columns[1:], table.width]
    if date_columns[-1] == table.width - 1:
        # Each series has its dates after it.
        edges = [0, *(position + 1 for position in date_columns)]
    number_columns = {}
    for start, stop in pairwise(edges):
        span = range(start, stop)
        number_columns[span] = [i for i in span if i not in date_columns and _holds_numbers(table, i)]
    spans = [span for span, positions in number_columns.items() if positions]

    date_headings = {_stem(table.names[i]) for i in date_columns}
    if table.header and len(date_headings) == 1:
        return spans
    if len(spans) < len(number_columns):
        return []
    if table.header:
        has_close = [any(_is_close(table.names[i]) for i in positions) for positions in number_columns.values()]
        are_alike = all(has_close) or not any(has_close)
        are_blocks = are_alike and all(map(_may_head_dates, date_headings))
    else:
        # Wider blocks may be a bar that has its closing time among its fields.
        are_blocks = max(map(len, number_columns.values())) <= 2
    return spans if are_blocks else []


def _date_columns(table: Table) -> list[int]:
    """Return the columns that could date a block. Of adjacent ones, only the first counts."""
    positions = [i for i in range(table.width) if _holds_own_dates(table, i)]
    if len(positions) > 1:
        heading = _stem(table.names[positions[0]])
        if heading:
            # A ticker that the vendor did not know has its heading, but an error in place of dates.
            headed_alike = [i for i in range(table.width) if _stem(table.names[i]) == heading]
            positions = sorted({*positions, *headed_alike})
    return [i for i in positions if i - 1 not in positions]


def _stem(heading: str) -> str:
    """Drop the number by which people and pandas tell repeated headings apart, as in Date2 and Date.1."""
    return re.sub(r"[\W_]*\d+$", "", heading.strip().lower())


def _without_pandas_suffix(heading: str) -> str:
    return re.sub(r"\.\d+$", "", heading)


def _holds_own_dates(table: Table, position: int) -> bool:
    """Tell whether a column holds the dates of one series.

    They must hardly repeat, which rules out an expiry and the dates of a table of several symbols. Numbers count only
    under a heading of dates, unless they look like 20240131.
    """
    cells = table.filled(position)
    if not cells or len(set(cells)) < 0.9 * len(cells):
        return False
    first = cells[0]
    if re.fullmatch(r"-?\d*[.,]?\d+", first) and not re.fullmatch(r"(19|20)\d{6}(\.0)?", first):
        heading = _stem(table.names[position])
        return heading != "" and _may_head_dates(heading) and float(first.replace(",", ".")) >= _LEAST_DATE
    return all(map(looks_like_time, cells[:5]))


def _holds_numbers(table: Table, position: int) -> bool:
    return any(map(looks_like_number, table.filled(position)[:5]))


def _is_close(heading: str) -> bool:
    heading = _without_pandas_suffix(heading)
    match = role_of(heading)
    if match is None and (split := split_symbol(heading)):
        match = role_of(split.field)
    return match is not None and match.role in CLOSE_ROLES and match.doubt < VAGUE


def _may_head_dates(heading: str) -> bool:
    return not heading or any(has_role(word, "date", "time") for word in re.split(r"[\W_]+", heading))


def _named_within(table: Table, span: range, named: Mapping[str, str]) -> NamedColumns | None:
    """Renumber the `columns` option for one block, or return None if the block lacks one of those columns."""
    headings = [table.names[i].strip().lower() for i in span]
    named_in_block = {}
    for role, name in named.items():
        if name.lower() in headings:
            named_in_block[role] = name
        elif name.isdecimal() and int(name) - 1 in span:
            named_in_block[role] = str(int(name) - span.start)
        else:
            return None
    return named_in_block


def _block(table: Table, span: range, number: int, load_all: Callable[[], pd.DataFrame]) -> Table:
    """Cut one block out as a table of its own. Without a ticker above its headings, its number makes its symbol."""
    columns = slice(span.start, span.stop)
    header = [row[columns] for row in table.header]
    if header:
        header[0] = [_original_heading(heading) for heading in header[0]]
    symbol = _ticker(header[1:]) or f"{table.symbol}{number}"
    rows = (row[columns] for row in table.sample)
    return replace(
        table,
        name=f"{table.name}[block {number}]",
        symbol=symbol.strip(),
        header=header[:1],
        sample=[row for row in rows if not PLACEHOLDERS.issuperset(row)],
        load=partial(_load, load_all, span.start),
    )


def _original_heading(heading: str) -> str:
    """Turn Close.1 back into Close. An unknown name keeps its suffix, which may be part of a ticker."""
    original = _without_pandas_suffix(heading)
    return original if role_of(original) else heading


def _ticker(header_rows: list[list[str]]) -> str | None:
    """Return the text of the first row that has just one, in any cell, apart from a label such as "Security"."""
    for row in header_rows:
        texts = {cell for cell in row if cell.strip() and not has_role(cell, "symbol")}
        if len(texts) == 1:
            return texts.pop()
    return None


def _load(
    load_all: Callable[[], pd.DataFrame], start: int, texts: Collection[int], numbers: Collection[int]
) -> pd.DataFrame:
    """Take a block's columns from the whole table, which `load_all` parses once for all blocks."""
    cells = load_all()
    wanted = {i: cells[start + i] for i in (*texts, *numbers)}
    if OVERFLOW in cells:
        wanted[OVERFLOW] = cells[OVERFLOW]
    return pd.DataFrame(wanted)
