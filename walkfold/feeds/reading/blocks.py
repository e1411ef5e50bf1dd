"""Divide a table in which series stand side by side, each with a column of dates of its own."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import pandas as pd

from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.dates import looks_like_time
from walkfold.feeds.reading.names import role_of, split_symbol
from walkfold.feeds.reading.numbers import looks_like_number
from walkfold.feeds.reading.table import OVERFLOW, PLACEHOLDERS, Table

Named = dict[str, str]
"""The `columns` option."""
# A spreadsheet's day numbers are the smallest numbers that stand for dates.
_LEAST_DATE = 10_000


def blocks_of(table: Table, named: Mapping[str, str]) -> list[tuple[Table, Named]]:
    """Return each block as a table, with the user's columns as they are numbered in it. Most tables are one block.

    Parameters
    ----------
    named : mapping
        The `columns` option. It picks the blocks that have all of its columns.
    """
    spans = _spans(table)
    load_all = cache(partial(table.load, tuple(range(table.width)), ()))
    blocks = []
    for number, span in enumerate(spans, 1):
        if (own := _named_within(table, span, named)) is not None:
            blocks.append((_block(table, span, number, load_all), own))
    if blocks and (left_out := set(range(table.width)).difference(*spans)):
        message = f"{table.name}: the series at column {min(left_out) + 1} has no numbers, and is left out."
        first, own = blocks[0]
        blocks[0] = (replace(first, findings=(*first.findings, Finding("no_bars", 0, message))), own)
    return blocks or [(table, dict(named))]


def _spans(table: Table) -> list[range]:
    """Return the columns of each block, or nothing if a later column of dates only says more of its row."""
    starts = [i for i in range(table.width) if _holds_own_dates(table, i)]
    if len(starts) > 1 and (first := _stem(table.names[starts[0]])):
        # A ticker that the vendor did not know has its heading, but an error in place of dates.
        starts = sorted({*starts, *(i for i in range(table.width) if _stem(table.names[i]) == first)})
    starts = [i for i in starts if i - 1 not in starts]
    if len(starts) < 2:
        return []
    edges = [0, *starts[1:], table.width]
    if starts[-1] == table.width - 1:
        # Each series has its dates after it.
        edges = [0, *(start + 1 for start in starts)]
    values = {
        range(*pair): [i for i in range(*pair) if i not in starts and _holds_numbers(table, i)]
        for pair in pairwise(edges)
    }
    spans = [span for span, positions in values.items() if positions]
    headings = {_stem(table.names[i]) for i in starts}
    if table.header and len(headings) == 1:
        return spans
    if len(spans) < len(values):
        return []
    if not table.header:
        # Wider blocks may be a bar that has its closing time among its fields.
        return spans if max(map(len, values.values())) <= 2 else []
    have_closes = {any(_is_close(table.names[i]) for i in positions) for positions in values.values()}
    return spans if len(have_closes) == 1 and all(map(_may_head_dates, headings)) else []


def _stem(heading: str) -> str:
    """People and pandas tell repeated headings apart by a number, as in Date2 and Date.1."""
    return re.sub(r"[\W_]*\d+$", "", heading.strip().lower())


def _cells(table: Table, position: int) -> list[str]:
    return [cell for cell in table.column(position) if cell not in PLACEHOLDERS]


def _holds_own_dates(table: Table, position: int) -> bool:
    """An expiry, or a date in a table of several symbols, repeats. Numbers but for 20240131 need a heading of dates."""
    cells = _cells(table, position)
    if not cells or len(set(cells)) < 0.9 * len(cells):
        return False
    if re.fullmatch(r"-?\d*[.,]?\d+", cells[0]) and not re.fullmatch(r"(19|20)\d{6}(\.0)?", cells[0]):
        heading = _stem(table.names[position])
        return bool(heading) and _may_head_dates(heading) and float(cells[0].replace(",", ".")) >= _LEAST_DATE
    return all(map(looks_like_time, cells[:5]))


def _holds_numbers(table: Table, position: int) -> bool:
    return any(map(looks_like_number, _cells(table, position)[:5]))


def _is_close(heading: str) -> bool:
    heading = re.sub(r"\.\d+$", "", heading)
    split = split_symbol(heading)
    role = role_of(heading) or (split and role_of(split[1]))
    return bool(role and role[0] in ("close", "adj_close") and role[1] < 3)


def _may_head_dates(heading: str) -> bool:
    return any((role_of(word) or ("",))[0] in ("date", "time") for word in re.split(r"[\W_]+", heading)) or not heading


def _named_within(table: Table, span: range, named: Mapping[str, str]) -> Named | None:
    headings = [table.names[i].strip().lower() for i in span]
    own = {}
    for role, name in named.items():
        if name.lower() in headings:
            own[role] = name
        elif name.isdigit() and int(name) - 1 in span:
            own[role] = str(int(name) - span.start)
        else:
            return None
    return own


def _block(table: Table, span: range, number: int, load_all: Callable[[], pd.DataFrame]) -> Table:
    columns = slice(span.start, span.stop)
    header = [row[columns] for row in table.header]
    if header:
        header[0] = [plain if role_of(plain := re.sub(r"\.\d+$", "", name)) else name for name in header[0]]
    # The ticker stands above the headings, in any one of the block's cells.
    labels = ({cell for cell in row if cell.strip() and (role_of(cell) or ("",))[0] != "symbol"} for row in header[1:])
    titles = (cells.pop() for cells in labels if len(cells) == 1)
    return replace(
        table,
        name=f"{table.name}[block {number}]",
        symbol=next(titles, f"{table.symbol}{number}").strip(),
        header=header[:1],
        sample=[row[columns] for row in table.sample if any(cell not in PLACEHOLDERS for cell in row[columns])],
        load=partial(_load, load_all, span.start),
    )


def _load(
    load_all: Callable[[], pd.DataFrame], start: int, texts: Collection[int], numbers: Collection[int]
) -> pd.DataFrame:
    """The file is parsed once for all of its blocks."""
    cells = load_all()
    wanted = {i: cells[start + i] for i in (*texts, *numbers)}
    if OVERFLOW in cells:
        wanted[OVERFLOW] = cells[OVERFLOW]
    return pd.DataFrame(wanted)
