"""Tables to and from CSV, at full precision and safe to open in a spreadsheet."""

import csv
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pandas as pd

from walkfold.feeds.times import are_dates, iso_times
from walkfold.utils.arrays import EXACT_FLOATS

_CHUNK = 20_000
_TIMES = ("time", "train_start", "train_end", "entry_time", "exit_time")
_TEXTS = ("symbol", "side", "reason", "exit_reason", "error", "note", "candidate", "status", "term")
# A spreadsheet runs a cell that starts with one of these. An apostrophe in front makes it text.
_FORMULA = r"^(?='*[=+\-@\t\r])"


class _Lines(NamedTuple):
    """Ends each row with a line feed. `csv` is told to end them with a carriage return too, so that it quotes one."""

    file: TextIO

    def write(self, row: str) -> None:
        self.file.write(row[:-2] + "\n")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV in UTF-8, without its index.

    Parameters
    ----------
    table : pandas.DataFrame
        Its times are written as dates if all of them are, and missing values as empty cells.
    path : Path
        Replaced if it exists.
    """
    times = [pd.DatetimeIndex(column).dropna() for _, column in table.items() if column.dtype.kind == "M"]
    daily = all(map(are_dates, times))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(_Lines(file), lineterminator="\r\n")
        writer.writerow(map(_as_text, table.columns))
        for start in range(0, len(table), _CHUNK):
            columns = (_cells(column, daily) for _, column in table[start : start + _CHUNK].items())
            writer.writerows(zip(*columns, strict=True))


def _cells(column: pd.Series, daily: bool) -> list[Any]:
    if column.dtype.kind == "M":
        return iso_times(pd.DatetimeIndex(column), daily)
    cells: list[Any] = column.to_numpy(dtype=object, na_value="").tolist()
    return list(map(_as_text, cells)) if column.dtype.kind == "O" else cells


@lru_cache(maxsize=4096)
def _as_text(cell: object) -> str:
    return re.sub(_FORMULA, "'", str(cell))


def read_table(path: Path, zone: str | None) -> pd.DataFrame:
    """Read a table back, with its times, text and whole numbers restored.

    Parameters
    ----------
    path : Path
        A file from `write_table`.
    zone : str or None
        The time zone to give its times, or None if they were written without one.
    """
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXTS, str),
        keep_default_na=False,
        na_values=[""],
        **EXACT_FLOATS,
    )
    for name in table.columns:
        if name in _TIMES:
            times = pd.to_datetime(table[name], format="ISO8601", utc=zone is not None).dt.as_unit("ns")
            table[name] = times.dt.tz_convert(zone) if zone else times
        elif table[name].dtype.kind == "O":
            table[name] = table[name].fillna("").str.replace(re.compile("^'" + _FORMULA[1:]), "", regex=True)
        elif name in ("lags", "degree", "order") and (table[name].dropna() % 1 == 0).all():
            table[name] = table[name].astype("Int64")
    return table
