"""Tables to and from CSV, at full precision and safe to open in a spreadsheet."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from walkfold.feeds.times import are_dates, iso_times
from walkfold.utils.arrays import EXACT_FLOATS
from walkfold.utils.parallel import available_cores, map_threads

_CHUNK = 20_000
_TIMES = ("time", "train_start", "train_end", "entry_time", "exit_time")
_TEXTS = ("symbol", "side", "reason", "exit_reason", "error", "note", "candidate", "status", "term")
# A spreadsheet runs a cell that starts with one of these. An apostrophe in front makes it text.
_FORMULA = r"^(?='*[=+\-@\t\r])"


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV in UTF-8, without its index.

    Parameters
    ----------
    table : pandas.DataFrame
        Its times are written as dates if all of them are, and missing values as empty cells.
    """
    times = [pd.DatetimeIndex(column).dropna() for _, column in table.items() if column.dtype.kind == "M"]
    daily = all(map(are_dates, times))
    parts = [table[start : start + _CHUNK] for start in range(0, len(table), _CHUNK)]
    with path.open("wb") as file:
        file.write(f"{','.join(map(_as_text, table.columns))}\n".encode())
        for first in range(0, len(parts), jobs := available_cores()):
            file.writelines(map_threads(partial(_as_lines, daily=daily), parts[first : first + jobs], jobs))


def _as_lines(table: pd.DataFrame, daily: bool) -> bytes:
    """Arrow writes floats many times faster than Python, and without the interpreter's lock."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = [_cells(column, daily) for _, column in table.items()]
    lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
    return bytes(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()) + b"\n"


def _cells(column: pd.Series, daily: bool) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    if column.dtype.kind == "M":
        codes, times = column.factorize(use_na_sentinel=False)
        return pa.array(iso_times(pd.DatetimeIndex(times), daily), pa.string()).take(codes)
    if column.dtype.kind in "iu":
        return pa.array(column).cast(pa.string())
    if column.dtype.kind == "f":
        numbers = column.to_numpy()
        texts = pa.array(numbers, from_pandas=True).cast(pa.string())
        # Python's own way is kept for the forms in which the two differ. A whole number keeps its point.
        sizes = np.abs(numbers)
        if (is_far := ((sizes > 0) & (sizes < 1e-4)) | (sizes >= 1e10)).any():
            texts = pc.replace_with_mask(texts, is_far, pa.array(map(repr, numbers[is_far].tolist()), pa.string()))
        is_whole = (numbers == np.rint(numbers)) & ~is_far
        return pc.if_else(is_whole, pc.binary_join_element_wise(texts, ".0", ""), texts) if is_whole.any() else texts
    codes, distinct = (column.map(str, "ignore") if column.dtype == object else column).factorize()
    return pa.array([*map(_as_text, distinct), ""], pa.string()).take(codes % (len(distinct) + 1))


def _as_text(cell: object) -> str:
    text = re.sub(_FORMULA, "'", str(cell))
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n]', text) else text


def read_table(path: Path, zone: str | None) -> pd.DataFrame:
    """Read a table back, with its times, text and whole numbers restored.

    Parameters
    ----------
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
