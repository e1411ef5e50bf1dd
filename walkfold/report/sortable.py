"""A long table that the reader of a page sorts, and reads a screenful at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd

from walkfold.feeds.times import are_dates
from walkfold.report.assets import script
from walkfold.report.charts.style import wall_clock
from walkfold.report.packing import pack

MOST_ROWS = 20_000
"""More would make the page too large."""

Form = Literal["text", "time", "count", "money", "price", "ratio", "percent"]
# The decimals that are kept of each form of number, which are those that sortable.js shows. A price keeps digits.
_DECIMALS = {"count": 0, "money": 2, "ratio": 2, "percent": 3}
_PRICE_DIGITS = 7


class Column(NamedTuple):
    """A column of the frame, its heading, how its values are written, and what stands for a missing one."""

    field: str
    label: str
    form: Form
    blank: str = "n/a"


@dataclass(frozen=True, eq=False)
class SortableTable:
    """A block of a page.

    Attributes
    ----------
    name : str
        Its anchor on the page.
    frame : pandas.DataFrame
        Up to `MOST_ROWS` rows, in the order in which they are first shown.
    columns : sequence of Column
        Those that are shown.
    note : str
        Follows the count of the rows, to say which were left out.
    pick : mapping
        What a click on a row tells the chart: each key of the ``row-picked`` event, with the column that holds it.
    follows_symbol : bool
        Whether it shows only the rows of the ``symbol`` that is chosen in the chart.
    """

    name: str
    frame: pd.DataFrame
    columns: Sequence[Column]
    note: str = ""
    pick: Mapping[str, Column] | None = None
    follows_symbol: bool = False

    template: ClassVar[str] = "sortable.html"

    def scripts(self) -> list[str]:
        return [script("sortable.js")]

    def payload(self) -> str:
        pick = self.pick or {}
        columns = {column.field: column for column in (*self.columns, *pick.values())}
        times = [self.frame[field].dropna() for field, column in columns.items() if column.form == "time"]
        content = {
            "columns": [column._asdict() for column in self.columns],
            "values": {field: _values(self.frame[field], column.form) for field, column in columns.items()},
            "times": [field for field, column in columns.items() if column.form == "time"],
            "is_daily": all(are_dates(pd.DatetimeIndex(column)) for column in times),
            "note": self.note,
            "pick": {key: column.field for key, column in pick.items()},
            "follows_symbol": self.follows_symbol,
        }
        return pack(content)


def _values(column: pd.Series, form: Form) -> list[Any]:
    """Return a column as JSON can hold it, with None for what is missing."""
    if form == "text":
        return [None if pd.isna(value) else str(value) for value in column]
    if form == "time":
        return _time_steps(column)
    numbers = column.to_numpy(np.float64, na_value=np.nan).tolist()
    style = f".{_PRICE_DIGITS}g" if form == "price" else f"z.{_DECIMALS[form]}f"
    return [float(format(number, style)) if np.isfinite(number) else None for number in numbers]


def _time_steps(times: pd.Series) -> list[int | None]:
    """Give wall-clock milliseconds as the steps between those that are there, which compress far better."""
    is_there = times.notna().to_numpy()
    milliseconds = wall_clock(times[is_there]).astype("M8[ms]").astype(np.int64)
    steps = np.full(len(times), None)
    steps[is_there] = np.diff(milliseconds, prepend=0).tolist()
    return list(steps)
