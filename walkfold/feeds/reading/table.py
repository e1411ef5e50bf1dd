"""A table of cells, from text or a DataFrame, before anything is known of what its columns mean."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.names import PRICE_ROLES, has_role, role_of

PLACEHOLDERS = frozenset(
    (
        *("", ".", "..", "-", "--", "---", "\u2013", "\u2014", ":", "?", "null", "NULL", "None", "none", "<NA>"),
        *("nan", "NaN", "NAN", "NaT", "NA", "na", "N/A", "n/a", "n.a.", "ND", "k.A.", "#N/A", "#N/A N/A", "#NV"),
        *("-nan", "-NaN", "-NAN", "+nan", "-nan(ind)", "1.#QNAN", "-1.#IND"),
        *("#VALUE!", "#DIV/0!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
    )
)
"""What stands in a cell that has no value."""
OVERFLOW = -1
"""The label of the column that catches a cell past the header's last."""
PROBE_ROWS = 40
"""How many rows are enough to tell what kind of cells a column holds."""
_SAMPLE_ROWS = 200


class NoTable(DataError):
    """A file or sheet holds no rows with a date and a number."""


@dataclass(frozen=True, eq=False)
class Table:
    """Header rows and a sample, with a way to load the columns that turn out to matter.

    Attributes
    ----------
    name : str
        What messages call the table.
    symbol : str
        The symbol of its prices, unless the table itself names one.
    header : list of list of str
        The rows above the data, each as wide as `sample`. There may be none.
    sample : list of list of str
        The first rows that have a date, as text.
    load : callable
        Takes the positions of the columns to load as text and of those to load as plain numbers. Returns
        every row, indexed by its line or row number.
    unit : str
        What that number counts: a line or a row.
    separator : str
        Empty for a DataFrame.
    quoted : bool
        Whether numbers stand in quotes, as they must where they hold commas.
    facts : dict
        How the table was found, for `inspect`.
    findings : tuple of Finding
        What was skipped on the way to the table.
    loaded : bool
        Whether it was made from `Bars`, whose price jumps have been checked already.
    adjusted : bool
        Whether its source adjusts even the plain close for splits.
    closes_after : int or None
        `Bars.closes_after`, if it was made from `Bars`.
    """

    name: str
    symbol: str
    header: list[list[str]]
    sample: list[list[str]]
    load: Callable[[Collection[int], Collection[int]], pd.DataFrame]
    unit: str = "row"
    separator: str = ""
    quoted: bool = False
    facts: dict[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    loaded: bool = False
    adjusted: bool = False
    closes_after: int | None = None

    @property
    def width(self) -> int:
        return len(self.sample[0])

    @property
    def names(self) -> list[str]:
        """Each column's heading, which may be empty."""
        return self.header[0] if self.header else [""] * self.width

    def column(self, position: int) -> list[str]:
        """Return one column of the sample."""
        return [row[position] for row in self.sample]

    def filled(self, position: int) -> list[str]:
        """Return one column of the sample, without the cells that have no value."""
        return [cell for cell in self.column(position) if cell not in PLACEHOLDERS]

    def mostly(self, position: int, test: Callable[[str], object]) -> bool:
        """Tell whether most of the filled cells at the top of a column pass a test."""
        cells = [cell for cell in self.column(position)[:PROBE_ROWS] if cell not in PLACEHOLDERS]
        passed = [cell for cell in cells if test(cell)]
        return len(passed) > len(cells) / 2

    def where(self, number: int) -> str:
        """Name a row's place for a message, as in ``prices.csv, line 412``."""
        return f"{self.name}, {self.unit} {number}"


def read_frame(frame: pd.DataFrame | pd.Series, name: str, symbol: str) -> Table:
    """Turn a frame into a table, with each level of its index as a leading column.

    A Series without a name is taken for closes.
    """
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("close" if frame.name is None else frame.name)
    if frame.empty:
        raise NoTable(f"{name} is empty. Check the step that produced it.")
    index_levels = range(0 if isinstance(frame.index, pd.RangeIndex) else frame.index.nlevels)
    columns = [_typed(pd.Series(frame.index.get_level_values(level))) for level in index_levels]
    columns += [_typed(frame.iloc[:, position].reset_index(drop=True)) for position in range(frame.shape[1])]

    header = _header_rows(frame, index_levels)
    headings = header[0] if header else [""] * len(columns)
    columns = [_decoded(column, heading, name) for column, heading in zip(columns, headings, strict=True)]
    # The level that names the fields must come first, ahead of one that names the symbols.
    header.sort(key=_count_roles, reverse=True)

    sample_columns = [_sample_of(column) for column in columns]
    sample = [list(row) for row in zip(*sample_columns, strict=True)]
    return Table(name, symbol, header, sample, partial(_load, columns))


def _header_rows(frame: pd.DataFrame, index_levels: range) -> list[list[str]]:
    """Return a row for each level of the column names, or none if the columns are merely numbered."""
    if list(frame.columns) == list(range(frame.shape[1])):
        return []
    index_names = [_heading(frame.index.names[level]) for level in index_levels]
    return [
        [*index_names, *map(_heading, frame.columns.get_level_values(level))] for level in range(frame.columns.nlevels)
    ]


def _count_roles(names: list[str]) -> int:
    return len({match.role for match in map(role_of, names) if match})


def _heading(label: Any) -> str:
    if label is None or str(label).startswith("Unnamed: "):
        return ""
    return str(label)


def _typed(column: pd.Series) -> pd.Series:
    """Infer the type of a column of objects. A period becomes its last day or, if it is intraday, its start."""
    if not isinstance(column.dtype, pd.PeriodDtype):
        return column.infer_objects()
    is_intraday = column.dt.freq.rule_code[0] in "hms"
    if is_intraday:
        return column.dt.start_time
    return column.dt.end_time.dt.normalize()


def _decoded(column: pd.Series, heading: str, name: str) -> pd.Series:
    """Decode a column of bytes, which is how some programs store text. Prices in a binary encoding are refused."""
    if column.dtype != object or pd.api.types.infer_dtype(column[:_SAMPLE_ROWS]) != "bytes":
        return column
    text = column.str.decode("utf-8", "replace")
    if has_role(heading, *PRICE_ROLES) and not text.dropna().map(str.isprintable).all():
        raise DataError(
            f"{name}: the column {heading} holds binary data, and not numbers.\n"
            "Export the prices as plain numbers from the program that wrote it."
        )
    return text


def _sample_of(column: pd.Series) -> list[str]:
    head = column.array[:_SAMPLE_ROWS]
    return ["" if is_missing else str(cell) for cell, is_missing in zip(head.tolist(), head.isna(), strict=True)]


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.notna(), "").astype(str)


def _load(columns: list[pd.Series], texts: Collection[int], numbers: Collection[int]) -> pd.DataFrame:
    """Keep typed numbers and times as they are, and turn the rest into text."""
    wanted = {}
    for position in (*texts, *numbers):
        column = columns[position]
        is_typed = column.dtype.kind in "fiuM"
        wanted[position] = column if is_typed else _as_text(column)
    cells = pd.DataFrame(wanted)
    cells.index += 1
    return cells
