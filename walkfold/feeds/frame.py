"""A DataFrame or Series as a table."""

from collections.abc import Collection
from functools import partial
from typing import Any

import pandas as pd

from walkfold.feeds.names import role_of
from walkfold.feeds.table import NoTable, Table

_SAMPLE_ROWS = 200


def read_frame(frame: pd.DataFrame | pd.Series, name: str, symbol: str) -> Table:
    """Lay a frame's index out beside its columns, and each level of column names as a header row."""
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
    header.sort(key=lambda row: -len({role[0] for cell in row if (role := role_of(cell))}))
    sample = [list(row) for row in zip(*(_as_text(column[:_SAMPLE_ROWS]) for column in columns), strict=True)]
    return Table(name, symbol, header, sample, partial(_load, columns))


def _label(label: Any) -> str:
    return "" if label is None or str(label).startswith("Unnamed: ") else str(label)


def _typed(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.end_time.dt.normalize() if column.dt.freq.rule_code[0] not in "hms" else column.dt.start_time
    return column.infer_objects()


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.notna(), "").astype(str)


def _load(columns: list[pd.Series], texts: Collection[int], numbers: Collection[int]) -> pd.DataFrame:
    """Keep typed numbers and times as they are, and turn the rest into text."""
    wanted = {i: columns[i] for i in (*texts, *numbers)}
    cells = pd.DataFrame({i: one if one.dtype.kind in "fiuM" else _as_text(one) for i, one in wanted.items()})
    cells.index += 1
    return cells
