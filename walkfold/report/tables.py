"""Tables to and from CSV, at full precision and safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from walkfold.arrays import EXACT_FLOATS
from walkfold.timing import iso_times

_TIMES = ("time", "train_start", "train_end", "entry_time", "exit_time")
_TEXTS = ("symbol", "side", "reason", "error", "note", "candidate", "status", "term")
# A spreadsheet runs a cell that starts with one of these. An apostrophe in front makes it text.
_FORMULA = r"^(?='*[=+\-@\t\r])"


def write_table(table: pd.DataFrame, path: Path, daily: bool) -> None:
    cells = {}
    for name, column in table.items():
        if name in _TIMES:
            cells[name] = iso_times(pd.DatetimeIndex(column), daily)
        elif column.dtype.kind == "O":
            distinct = pd.Series(column.unique(), dtype=object)
            safe = distinct.str.replace(_FORMULA, "'", regex=True)
            cells[name] = column if safe.equals(distinct) else column.map(dict(zip(distinct, safe, strict=True)))
    table.assign(**cells).to_csv(path, index=False, lineterminator="\n", encoding="utf-8")


def read_table(path: Path, zone: str | None) -> pd.DataFrame:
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
            table[name] = table[name].fillna("").str.replace("^'" + _FORMULA[1:], "", regex=True)
        elif name in ("lags", "degree", "order") and (table[name].dropna() % 1 == 0).all():
            table[name] = table[name].astype("Int64")
    return table
