"""Columns of text in tables that have a row for each symbol, such as a sector. An allocation function sees them."""

from typing import NamedTuple

import pandas as pd

from walkfold.config import DataOptions
from walkfold.config.options import VENDORS
from walkfold.errors import DataError
from walkfold.feeds.reading.columns import Columns, chosen_positions, numeric_columns
from walkfold.feeds.reading.labels import find_labels, publication_column
from walkfold.feeds.reading.names import has_role, is_code
from walkfold.feeds.reading.numbers import looks_like_number
from walkfold.feeds.reading.quotes import as_labels, optional_times
from walkfold.feeds.reading.table import PLACEHOLDERS, Table
from walkfold.feeds.sources import open_source

# What a table without dates says has always been so.
_ALWAYS = pd.Timestamp("1678-01-01")


class Texts(NamedTuple):
    """What one source holds.

    Attributes
    ----------
    columns : dict
        By heading, the texts by local time and symbol. Each is known at the first close that is not before its time.
    has_numbers : bool
        Whether it has any series of numbers as well.
    """

    columns: dict[str, pd.Series]
    has_numbers: bool


def read_texts(source: object, options: DataOptions) -> Texts:
    """Read a source's columns of text. A download has none, and is not fetched again."""
    if isinstance(source, str) and source.startswith(VENDORS):
        return Texts({}, has_numbers=True)
    by_heading: dict[str, pd.Series] = {}
    has_numbers = False
    for table in open_source(_with_symbol_column(source), options):
        columns = _label_columns(table, options) if isinstance(table, Table) else None
        if isinstance(table, Table) and columns:
            by_heading |= _text_columns(table, columns, options)
            has_numbers |= bool(columns.date) and not all(map(is_code, numeric_columns(table, columns)))
        else:
            has_numbers = True
    return Texts(by_heading, has_numbers)


def _with_symbol_column(source: object) -> object:
    """Turn pandas' usual form of a table by symbol, which has them as its index, into that of a file."""
    if isinstance(source, pd.DataFrame | pd.Series) and source.index.inferred_type == "string":
        return source.rename_axis(source.index.name or "symbol").reset_index()
    return source


def _label_columns(table: Table, options: DataOptions) -> Columns | None:
    """Find the symbols and any dates, or return None for a table that has no column of symbols."""
    try:
        columns = Columns(*find_labels(table, chosen_positions(table, options.columns or {})))
    except DataError:
        named = (i for i, name in enumerate(table.names) if has_role(name, "symbol", "identifier"))
        columns = Columns((), None, next(named, None))
    return None if columns.symbol is None else columns


def _text_columns(table: Table, columns: Columns, options: DataOptions) -> dict[str, pd.Series]:
    published = publication_column(table)
    positions = [i for i in range(table.width) if i not in (*columns.labels, published) and _is_text(table, i)]
    if not positions:
        return {}
    dates = [*columns.date[:1], *([] if published is None else [published])]
    cells = table.load([*dict.fromkeys([*dates, *columns.labels]), *positions], [])
    times = pd.Series(_ALWAYS, cells.index)
    if dates:
        times = optional_times(table, cells, dates[-1], options)
    if published is not None:
        times = times.dt.normalize() + pd.Timedelta(days=1)
    index = pd.MultiIndex.from_arrays([times, as_labels(cells[columns.symbol]).to_numpy()])
    by_heading = {}
    for position in positions:
        texts = pd.Series(as_labels(cells[position]).to_numpy(), index)
        by_heading[table.names[position]] = texts[~texts.isin(PLACEHOLDERS)].groupby(level=[0, 1]).last()
    return by_heading


def _is_text(table: Table, position: int) -> bool:
    is_headed = bool(table.names[position])
    return is_headed and table.mostly(position, lambda cell: cell[:1].isalpha() and not looks_like_number(cell))
