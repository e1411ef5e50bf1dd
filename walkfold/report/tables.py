"""Tables to and from CSV, at full precision and safe to open in a spreadsheet."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from walkfold.feeds.times import are_dates, iso_times
from walkfold.utils.arrays import EXACT_FLOATS, Floats
from walkfold.utils.parallel import available_cores, map_threads

_CHUNK = 20_000
_TIMES = ("time", "train_start", "train_end", "entry_time", "exit_time")
_TEXTS = ("symbol", "side", "reason", "exit_reason", "error", "note", "candidate", "status", "term")
# A spreadsheet runs a cell that starts with one of these. An apostrophe in front makes it text.
_FORMULA = r"(?='*[=+\-@\t\r])"
_FORMULA_START = re.compile("^" + _FORMULA)
_ESCAPED_FORMULA_START = re.compile("^'" + _FORMULA)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV in UTF-8, without its index.

    Parameters
    ----------
    table : pandas.DataFrame
        Its times are written as dates if all of them are, and missing values as empty cells.
    """
    times = [pd.DatetimeIndex(column).dropna() for _, column in table.items() if column.dtype.kind == "M"]
    as_lines = partial(_as_lines, daily=all(map(are_dates, times)))
    header = ",".join(map(_as_text, table.columns))
    chunks = [table[start : start + _CHUNK] for start in range(0, len(table), _CHUNK)]
    jobs = available_cores()
    with path.open("wb") as file:
        file.write(f"{header}\n".encode())
        # With one chunk for each core at a time, the whole text is never in memory.
        for first in range(0, len(chunks), jobs):
            file.writelines(map_threads(as_lines, chunks[first : first + jobs], jobs))


def _as_lines(table: pd.DataFrame, daily: bool) -> bytes:
    """Format rows as CSV. Arrow writes floats many times faster than Python, and without the interpreter's lock."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = [_cells(column, daily) for _, column in table.items()]
    lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
    as_one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    [text] = pc.binary_join(as_one_list, "\n")
    return bytes(text.as_buffer()) + b"\n"


def _cells(column: pd.Series, daily: bool) -> Any:
    """Return a column as an Arrow array of text. Times and text repeat, so each distinct value is formatted once."""
    import pyarrow as pa

    if column.dtype.kind == "M":
        codes, times = column.factorize(use_na_sentinel=False)
        return pa.array(iso_times(pd.DatetimeIndex(times), daily), pa.string()).take(codes)
    if column.dtype.kind in "iu":
        return pa.array(column).cast(pa.string())
    if column.dtype.kind == "f":
        return _float_cells(column.to_numpy())
    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    codes, distinct = column.factorize()
    texts = [*map(_as_text, distinct), ""]
    # A missing value has the code -1, which wraps round to the empty text.
    return pa.array(texts, pa.string()).take(codes % len(texts))


def _float_cells(numbers: Floats) -> Any:
    """Write floats as `repr` does, through Arrow wherever the two agree."""
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = pa.array(numbers, from_pandas=True).cast(pa.string())
    # The two switch to exponents at different sizes.
    sizes = np.abs(numbers)
    is_extreme = ((sizes > 0) & (sizes < 1e-4)) | (sizes >= 1e10)
    if is_extreme.any():
        by_python = pa.array(map(repr, numbers[is_extreme].tolist()), pa.string())
        texts = pc.replace_with_mask(texts, is_extreme, by_python)
    # Arrow drops the point of a whole number, which would then be read back as an integer.
    is_whole = (numbers == np.rint(numbers)) & ~is_extreme
    if is_whole.any():
        texts = pc.if_else(is_whole, pc.binary_join_element_wise(texts, ".0", ""), texts)
    return texts


def _as_text(cell: object) -> str:
    """Escape a formula, and quote the cell if CSV needs that."""
    text = _FORMULA_START.sub("'", str(cell))
    if re.search(r'[",\r\n]', text):
        return '"' + text.replace('"', '""') + '"'
    return text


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
            table[name] = table[name].fillna("").str.replace(_ESCAPED_FORMULA_START, "", regex=True)
        elif name in ("lags", "degree", "order") and (table[name].dropna() % 1 == 0).all():
            table[name] = table[name].astype("Int64")
    return table
