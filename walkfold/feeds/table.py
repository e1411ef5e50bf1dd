"""A table of cells, from text or a DataFrame, before anything is known of what its columns mean."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import pandas as pd

from walkfold.errors import DataError

OVERFLOW = -1
"""The label of the column that catches a cell past the header's last."""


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
    loaded : bool
        Whether it was made from Bars, whose jumps were settled when they were loaded.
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
    loaded: bool = False

    @property
    def width(self) -> int:
        return len(self.sample[0])

    def column(self, position: int) -> list[str]:
        return [row[position] for row in self.sample]

    def where(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"
