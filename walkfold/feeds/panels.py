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
from walkfold.feeds.reading.names import candidates_by_role, has_role
from walkfold.feeds.reading.numbers import looks_like_number, parse_numbers
from walkfold.feeds.reading.quotes import as_labels, load_cells, optional_times, parse_stamps, refuse_overflow
from walkfold.feeds.reading.table import PLACEHOLDERS, Table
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
    cells = _without_totals(table, cells, columns.date[0], positions)
    numbers = {names[position].strip(): _numbers(table, cells[position], mark) for position in positions}
    if len(numbers) < len(positions):
        raise DataError(f"{table.name} has two columns with the same heading. Remove one.")
    panel = pd.DataFrame(numbers, source.times(cells, columns))
    if columns.symbol is None:
        return panel
    long = panel.set_index(_spelled_alike(as_labels(cells[columns.symbol])), append=True).iloc[:, 0]
    if long.index.has_duplicates:
        row = int(np.argmax(long.index.duplicated()))
        time, symbol = long.index[row]
        raise DataError(
            f"{table.where(cells.index[row])}: {symbol} has a second row for {show_time(time)}. Remove one."
        )
    return long.unstack()


def _spelled_alike(symbols: pd.Series) -> np.ndarray:
    """Give each symbol the spelling of its first row, since letter case does not matter."""
    codes, spellings = symbols.factorize()
    first_by_key: dict[str, str] = {}
    usual = [first_by_key.setdefault(symbol_key(spelling), spelling) for spelling in spellings]
    return np.asarray(np.array(usual, dtype=object)[codes])


def _without_totals(table: Table, cells: pd.DataFrame, date: int, positions: list[int]) -> pd.DataFrame:
    """Drop the blank rows, and those with a word such as "Total" for a date. Values without any date are an error."""
    dates = as_labels(cells[date].astype(str).where(cells[date].notna()))
    undated = cells.loc[dates.isin(PLACEHOLDERS), positions]
    has_values = (undated.notna() & ~undated.isin(PLACEHOLDERS)).any(axis=1)
    if has_values.any():
        raise DataError(
            f"{table.where(has_values.idxmax())} has values but no date. Give every row its date.\n"
            "If a workbook's dates are merged cells, unmerge them, as to_excel(merge_cells=False) does in pandas."
        )
    return cells[dates.str.contains(r"\d")]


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
        spans = _only_table(source, option)
        table = spans.table
        starts = [position for position, key in enumerate(spans.keys) if key in _STARTS]
        ends = [position for position, key in enumerate(spans.keys) if key in _ENDS]
        if not (starts and ends):
            return None
        symbol_column = _symbol_column(spans, dates=(starts[0], ends[0]))
        cells = table.load(range(table.width), [])
        cells = cells[as_labels(cells[symbol_column]) != ""]
        return pd.DataFrame(
            {
                "symbol": as_labels(cells[symbol_column]),
                "start": optional_times(table, cells, starts[0], spans.options),
                "end": optional_times(table, cells, ends[0], spans.options),
            }
        )


def _symbol_column(spans: _Source, dates: tuple[int, int]) -> int:
    """Return the column of symbols: the one that the user named, else the best heading, else the first that has any."""
    table = spans.table
    chosen = chosen_positions(table, spans.options.columns or {})
    if "symbol" in chosen:
        return chosen["symbol"]
    others = [position for position in range(table.width) if position not in dates]
    if not others:
        raise DataError(f"{table.name} has starts and ends, but no column of symbols. Add one.")
    by_role = candidates_by_role(table.names, others, {})
    if candidates := [*by_role.get("symbol", []), *by_role.get("identifier", [])]:
        return min(candidates).position
    # pandas writes its row numbers first, without a heading.
    return next((position for position in others if table.names[position].strip()), others[0])
