"""A table of cells, from text or a DataFrame, before anything is known of what its columns mean."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.names import PRICE_ROLES, role_of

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
        Takes the columns wanted as text and those that hold plain numbers. Returns every row, indexed
        by the number that messages give it.
    unit : str
        What that number counts: a line or a row.
    separator : str
        Empty for a DataFrame.
    quoted : bool
        Whether numbers stand in quotes, as they must where they hold commas.
    facts : dict
        How the table was found, for `inspect`.
    findings : tuple of Finding
        What was passed over in finding it.
    loaded : bool
        Whether it was made from Bars, whose jumps were settled when they were loaded.
    adjusted : bool
        Whether its source adjusts even the plain close for splits.
    closes_after : int or None
        That of the `Bars` that it was made from, if it was.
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

    def mostly(self, position: int, test: Callable[[str], object]) -> bool:
        """Tell whether most of a column's first cells that are filled pass a test."""
        cells = [cell for cell in self.column(position)[:40] if cell not in PLACEHOLDERS]
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    def where(self, number: int) -> str:
        """Name a row's place for a message, as in ``prices.csv, line 412``."""
        return f"{self.name}, {self.unit} {number}"


def read_frame(frame: pd.DataFrame | pd.Series, name: str, symbol: str) -> Table:
    """Lay a frame's index out beside its columns, and each level of column names as a header row.

    Parameters
    ----------
    frame : pandas.DataFrame or pandas.Series
        A Series without a name is taken for closes.
    """
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("close" if frame.name is None else frame.name)
    if frame.empty:
        raise NoTable(f"{name} is empty. Check the step that produced it.")
    levels = [] if isinstance(frame.index, pd.RangeIndex) else range(frame.index.nlevels)
    columns = [_typed(pd.Series(frame.index.get_level_values(level))) for level in levels]
    columns += [_typed(frame.iloc[:, position].reset_index(drop=True)) for position in range(frame.shape[1])]
    index_names = [_label(frame.index.names[level]) for level in levels]
    header = [
        [*index_names, *map(_label, frame.columns.get_level_values(level))] for level in range(frame.columns.nlevels)
    ]
    if list(frame.columns) == list(range(frame.shape[1])):
        header = []
    headings = header[0] if header else [""] * len(columns)
    columns = [_decoded(column, heading, name) for column, heading in zip(columns, headings, strict=True)]
    header.sort(key=lambda row: -len({role[0] for cell in row if (role := role_of(cell))}))
    sample = [list(row) for row in zip(*(_as_text(column[:_SAMPLE_ROWS]) for column in columns), strict=True)]
    return Table(name, symbol, header, sample, partial(_load, columns))


def _label(label: Any) -> str:
    return "" if label is None or str(label).startswith("Unnamed: ") else str(label)


def _typed(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.end_time.dt.normalize() if column.dt.freq.rule_code[0] not in "hms" else column.dt.start_time
    return column.infer_objects()


def _decoded(column: pd.Series, heading: str, name: str) -> pd.Series:
    """Turn bytes into text, as which some programs store their words. Packed prices are refused."""
    if column.dtype != object or pd.api.types.infer_dtype(column[:_SAMPLE_ROWS]) != "bytes":
        return column
    text = column.str.decode("utf-8", "replace")
    role = role_of(heading)
    if role and role[0] in PRICE_ROLES and not text.dropna().map(str.isprintable).all():
        raise DataError(
            f"{name}: the column {heading} holds binary data, and not numbers.\n"
            "Export the prices as plain numbers from the program that wrote it."
        )
    return text


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.notna(), "").astype(str)


def _load(columns: list[pd.Series], texts: Collection[int], numbers: Collection[int]) -> pd.DataFrame:
    """Keep typed numbers and times as they are, and turn the rest into text."""
    wanted = {i: columns[i] for i in (*texts, *numbers)}
    cells = pd.DataFrame(
        {i: column if column.dtype.kind in "fiuM" else _as_text(column) for i, column in wanted.items()}
    )
    cells.index += 1
    return cells
