"""Tables by time and symbol that users bring: weights, forecasts and who belongs to a universe. Wide or long."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import DataOptions, flag
from walkfold.errors import DataError, Option, some_of
from walkfold.feeds.reading.columns import Columns, chosen_positions
from walkfold.feeds.reading.labels import find_labels
from walkfold.feeds.reading.names import has_role
from walkfold.feeds.reading.numbers import looks_like_number, parse_numbers
from walkfold.feeds.reading.quotes import as_labels, load_cells, optional_times, parse_stamps, refuse_overflow
from walkfold.feeds.reading.table import Table
from walkfold.feeds.sources import advising_alone, open_source
from walkfold.feeds.times import show_time
from walkfold.utils.arrays import Floats

_BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_STARTS = ("start", "start_date", "startdate", "from", "added", "mbrstartdt")
_ENDS = ("end", "end_date", "enddate", "ending", "thru", "to", "until", "removed", "mbrenddt")


class _PanelOptions(DataOptions):
    headed = True


def symbol_key(name: Any) -> str:
    """Normalise a name for matching: neither letter case counts, nor the ``^`` of an index."""
    return str(name).strip().casefold().lstrip("^")


def read_panel(source: Any, option: str, symbols: Collection[str]) -> pd.DataFrame:
    """Return a table's numbers with a row for each time, oldest first, and a column for each of its symbols.

    The data's `symbols` tell a wide table from a long one, and name a lone column that has no symbol of its own.
    """
    if _is_ready(source):
        panel = source.to_frame() if isinstance(source, pd.Series) else source
        panel = panel.astype(np.float64).rename(columns=str)
    else:
        with advising_alone(source):
            panel = _read_numbers(_only_table(source, option), option, symbols)
    is_lone_column = panel.shape[1] == 1 and (symbol_key(panel.columns[0]) in ("0", option, option[:-1]))
    if len(symbols) == 1 and (is_lone_column or (isinstance(source, pd.Series) and panel.shape[1] == 1)):
        panel = panel.set_axis(list(symbols), axis=1)
    _check_panel(panel, option)
    return panel.set_axis(panel.index.as_unit("ns")).sort_index()


def _is_ready(source: Any) -> bool:
    """Tell a pandas object that is a panel already, which then needs no parsing."""
    if not (isinstance(source, pd.DataFrame | pd.Series) and isinstance(source.index, pd.DatetimeIndex)):
        return False
    frame = pd.DataFrame(source)
    has_symbol_column = any(has_role(str(name), "identifier") for name in frame.columns)
    return frame.columns.nlevels == 1 and not has_symbol_column and all(kind.kind in "biuf" for kind in frame.dtypes)


def _check_panel(panel: pd.DataFrame, option: str) -> None:
    if panel.index.hasnans:
        raise DataError(f"{Option(option)} has a row without a time. Give it one, or remove it.")
    if panel.index.has_duplicates:
        time = show_time(panel.index[panel.index.duplicated()][0])
        raise DataError(f"{Option(option)} has two rows for {time}. Remove one.")
    keys = panel.columns.map(symbol_key)
    if keys.has_duplicates:
        raise DataError(f"{Option(option)} has two columns for {panel.columns[keys.duplicated()][0]}. Remove one.")
    if np.isinf(panel.to_numpy()).any():
        row, column = np.argwhere(np.isinf(panel.to_numpy()))[0]
        raise DataError(
            f"{Option(option)} is infinite for {panel.columns[column]} on {show_time(panel.index[row])}. "
            "Look for a division by zero."
        )


@dataclass(frozen=True)
class _Source:
    """A table, with the options for reading it."""

    table: Table
    options: DataOptions

    @property
    def keys(self) -> list[str]:
        return [symbol_key(name).replace(" ", "_") for name in self.table.names]

    def labels(self) -> Columns:
        return Columns(*find_labels(self.table, chosen_positions(self.table, self.options.columns or {})))

    def times(self, cells: pd.DataFrame, columns: Columns) -> pd.DatetimeIndex:
        stamps, _ = parse_stamps(self.table, cells, columns, self.options)
        # Dates whose UTC offset changes with the seasons are meant as they were written.
        is_dates = stamps.written is not None and (stamps.written == stamps.written.normalize()).all()
        return stamps.written if is_dates else stamps.times


def _tables(source: Any) -> Iterator[_Source]:
    for data, options in _PanelOptions.parse({"data": source}).each_source():
        for table in open_source(data, options):
            if isinstance(table, Table):
                yield _Source(table, options)


def _only_table(source: Any, option: str) -> _Source:
    tables = list(_tables(source))
    if len(tables) != 1:
        raise DataError(
            f"{Option(option)} must be one table with a header, and {len(tables)} were found. "
            f'Name one file or, for a workbook, one sheet, as in "FILE {flag("sheet")} NAME".'
        )
    return tables[0]


def _read_numbers(source: _Source, option: str, symbols: Collection[str]) -> pd.DataFrame:
    """Parse a wide table, whose headings are symbols, or a long one, with a column of symbols and one of numbers."""
    table = source.table
    columns = source.labels()
    names = table.header[-1] if table.header else [str(position) for position in range(table.width)]
    if set(map(symbol_key, names)) & set(map(symbol_key, symbols)):
        columns = replace(columns, symbol=None, identifier=None)
    positions = [position for position in range(table.width) if position not in columns.labels and names[position]]
    keys = set(map(symbol_key, symbols))
    positions = [i for i in positions if symbol_key(names[i]) in keys or not _is_remark(table, i)]
    if columns.symbol is not None:
        positions = [_value_column(source, positions, option)]
    columns = replace(columns, series={str(position): {"close": position} for position in positions})

    cells, mark = load_cells(table, columns, [], source.options.decimal)
    refuse_overflow(table, cells)
    # A total has no date.
    cells = cells[as_labels(cells[columns.date[0]]).str.contains(r"\d")]
    numbers = {names[position].strip(): _numbers(table, cells[position], mark) for position in positions}
    if len(numbers) < len(positions):
        raise DataError(f"{table.name} has two columns with the same heading. Remove one.")
    panel = pd.DataFrame(numbers, source.times(cells, columns))
    if columns.symbol is None:
        return panel
    long = panel.set_index(as_labels(cells[columns.symbol]).to_numpy(), append=True).iloc[:, 0]
    if long.index.has_duplicates:
        row = int(np.argmax(long.index.duplicated()))
        time, symbol = long.index[row]
        raise DataError(
            f"{table.where(cells.index[row])}: {symbol} has a second row for {show_time(time)}. Remove one."
        )
    return long.unstack()


def _is_remark(table: Table, position: int) -> bool:
    return table.mostly(position, lambda cell: not looks_like_number(cell) and cell.casefold() not in _BOOLEANS)


def _value_column(source: _Source, positions: list[int], option: str) -> int:
    """Return the column of a long table's numbers: the only one, or that which is named after the option."""
    chosen = chosen_positions(source.table, source.options.columns or {})
    named = [position for position in positions if source.keys[position] in (option, option[:-1], "member")]
    candidates = [chosen["close"]] if "close" in chosen else named or positions
    if len(candidates) != 1:
        others = some_of([source.table.names[position] for position in positions]) or "none"
        raise DataError(
            f"{source.table.name} needs one column of {option} beside its dates and symbols, and it has {others}. "
            f"Name it with {Option('columns', 'close=NAME')}."
        )
    return candidates[0]


def _numbers(table: Table, cells: pd.Series, mark: str) -> Floats:
    if cells.dtype.kind not in "fiu":
        cells = cells.str.strip().str.casefold().map(_BOOLEANS).fillna(cells)
    numbers, is_bad = parse_numbers(cells, mark, percent=0.01)
    if is_bad.any():
        row = cells.index[is_bad][0]
        raise DataError(f"{table.where(row)}: {str(cells[row])!r} is not a number. Correct it, or leave it empty.")
    return numbers


def read_spans(source: Any, option: str) -> pd.DataFrame | None:
    """Return a table's ``symbol``, ``start`` and ``end``, or None if it has no such columns. A blank date is NaT."""
    if _is_ready(source):
        return None
    with advising_alone(source):
        found = _only_table(source, option)
        table = found.table
        starts = [position for position, key in enumerate(found.keys) if key in _STARTS]
        ends = [position for position, key in enumerate(found.keys) if key in _ENDS]
        if not (starts and ends):
            return None
        others = [position for position in range(table.width) if position not in (starts[0], ends[0])]
        named = [position for position in others if has_role(table.names[position], "symbol", "identifier")]
        if not others:
            raise DataError(f"{table.name} has starts and ends, but no column of symbols. Add one.")
        cells = table.load(range(table.width), [])
        cells = cells[as_labels(cells[(named or others)[0]]) != ""]
        return pd.DataFrame(
            {
                "symbol": as_labels(cells[(named or others)[0]]),
                "start": optional_times(table, cells, starts[0], found.options),
                "end": optional_times(table, cells, ends[0], found.options),
            }
        )
