"""From a table's cells to each symbol's times and numbers, not yet judged."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import DataOptions
from walkfold.errors import DataError, Option
from walkfold.feeds.findings import Finding, counted
from walkfold.feeds.reading.blocks import blocks_of
from walkfold.feeds.reading.columns import IF_RETURNS, Columns, extra_columns, find_columns, find_returns
from walkfold.feeds.reading.dates import DateProblem, Stamps, looks_like_clock, looks_like_time, parse_times
from walkfold.feeds.reading.describing import column_facts, unused_events
from walkfold.feeds.reading.guessing import Roles, why_no_price
from walkfold.feeds.reading.names import EVENT_ROLES, PRICE_ROLES, is_from_yfinance, is_quarter, is_signed
from walkfold.feeds.reading.numbers import (
    bare,
    is_plain,
    parse_numbers,
    parse_ratios,
    proven_mark,
    sample_mark,
    settle_mark,
    without_codes,
)
from walkfold.feeds.reading.table import OVERFLOW, NoTable, Table
from walkfold.feeds.reading.untraded import as_inputs
from walkfold.feeds.times import wall_times
from walkfold.utils.arrays import Bools, Floats, Ints

EXTRA = "extra "
"""Starts the name of each column of `Quotes.rows` that has no role."""

Parsed = dict[int, tuple[Floats, Bools]]
"""By a column's position: its numbers, and which of its cells hold something else."""


class Field(NamedTuple):
    """One symbol's part of a column of inputs.

    Attributes
    ----------
    symbol, column : str
        As the table has them.
    """

    symbol: str
    column: str


@dataclass(frozen=True, eq=False)
class Quotes:
    """One symbol's rows, as the source had them.

    Attributes
    ----------
    symbol : str
        From the table, or else from the name of its file.
    rows : pandas.DataFrame
        The columns ``time`` and ``line``, one for each price role or `EXTRA` column, ``table`` (a position in `tables`)
        and, if some cell is not a number, ``problem``. Where UTC offsets change, ``written`` has the clock times.
    tables : tuple of str
        How a message begins to name a row of each table, as in ``prices.csv, line``.
    options : DataOptions
        Those of its own source.
    loaded : bool
        Whether the table was made from Bars, whose jumps were settled when they were loaded.
    adjusted : bool
        Whether its source adjusts even the plain close for splits.
    closes_after : int or None
        That of the `Bars` that it was made from, if it was.
    field : Field or None
        Whose it is and what it is called, if it is one of the columns that a table of inputs has for each symbol.
    covered_days : numpy.ndarray or None
        Where the adjusted close was worked out: the days since 1970 on which it is known to allow for any split.
    paid_out_on : int or None
        The start of the day of a last bar that is a delisting's payout, in wall-clock nanoseconds.
    """

    symbol: str
    rows: pd.DataFrame
    tables: tuple[str, ...]
    options: DataOptions
    loaded: bool = False
    adjusted: bool = False
    closes_after: int | None = None
    field: Field | None = None
    covered_days: Ints | None = None
    paid_out_on: int | None = None

    @property
    def has_adjusted_close(self) -> bool:
        return "adj_close" in self.rows and bool(self.rows["adj_close"].notna().any())

    def where(self, row: pd.Series) -> str:
        """Name a row's place for a message, as in ``prices.csv, line 412``."""
        return f"{self.tables[row['table']]} {row['line']}"


@dataclass(frozen=True, eq=False)
class Sheet:
    """What one table held, and how it was understood.

    Attributes
    ----------
    quotes : list of Quotes
        One for each symbol.
    facts : dict
        Its name, layout, columns, date format and decimal mark, for `inspect`.
    findings : list of Finding
        Rows that were skipped for want of a date.
    """

    quotes: list[Quotes]
    facts: dict[str, str]
    findings: list[Finding]


def written_times(rows: pd.DataFrame) -> Ints:
    """Return each row's time on the clock that its source wrote, in nanoseconds."""
    return wall_times(pd.DatetimeIndex(rows.get("written", rows["time"])))


def read_table(table: Table, options: DataOptions) -> list[Sheet]:
    """Parse a table's times and numbers, and divide its rows among its symbols.

    Parameters
    ----------
    table : Table
        One without any close raises NoTable.

    Returns
    -------
    list of Sheet
        One, unless series stand side by side with dates of their own.
    """
    return [_sheet(block, named, options) for block, named in blocks_of(table, options.columns or {})]


def _sheet(table: Table, named: Mapping[str, str], options: DataOptions) -> Sheet:
    columns, extra = _meanings(table, named, options)
    if is_from_yfinance(table.names) and not any("adj_close" in roles for roles in columns.series.values()):
        table = replace(table, adjusted=True)
    cells, mark = _load(table, columns, list(extra.values()), options.decimal)
    parsed = _numbers(table, cells, columns, mark, options)
    if columns.is_wide:
        columns = _prices_alone(table, columns, {position: numbers for position, (numbers, _) in parsed.items()})
    closes = [parsed[roles.get("close", roles.get("adj_close", 0))] for roles in columns.series.values()]
    priced = np.any([np.isfinite(numbers) for numbers, _ in closes], axis=0)
    dated, findings = _dated_rows(table, cells, columns.date[0], priced)
    findings += [Finding("guessed", 1, f"{table.name}: {note}", affects_run=True) for note in columns.notes]
    findings += table.findings
    if not options.holds_returns:
        findings += unused_events(table, columns)
    if not dated.all():
        cells = cells[dated]
        parsed = {position: (numbers[dated], is_bad[dated]) for position, (numbers, is_bad) in parsed.items()}
    _refuse_overflow(table, cells)
    stamps, date_format = _times(table, cells, columns, options)
    symbols = _symbols(cells, columns, stamps.times)
    quotes = []
    for symbol, roles in columns.series.items():
        rows = _rows(stamps, cells, roles, parsed)
        for name, position in extra.items():
            rows[EXTRA + name] = without_codes(parse_numbers(cells[position], mark, percent=1.0)[0])
        pieces = _by_symbol(table, symbol, rows, symbols, options)
        if symbols is not None and options.untraded and symbol != table.symbol:
            pieces = _as_fields(pieces, symbol, is_alone=len(columns.series) == 1)
        quotes += [_in_shares(piece, table, roles) for piece in pieces]
    facts = {"name": table.name, **table.facts, **column_facts(table, columns, extra), "dates": date_format}
    return Sheet(quotes, facts | ({"decimal": mark} if table.separator else {}), findings)


def _meanings(table: Table, named: Mapping[str, str], options: DataOptions) -> tuple[Columns, dict[str, int]]:
    """Return the columns that have roles, and the positions of the others that are kept for features."""
    if options.holds_returns:
        columns = find_returns(table, named)
    elif options.untraded:
        is_named = bool(named.keys() & {"close", "adj_close"})
        return as_inputs(table, find_columns(table, named, untraded=True), is_named), {}
    else:
        columns = find_columns(table, named)
    return columns, extra_columns(table, columns)


def _rows(stamps: Stamps, cells: pd.DataFrame, roles: Roles, parsed: Parsed) -> pd.DataFrame:
    rows = pd.DataFrame({"time": stamps.times, "line": cells.index, "table": np.int32(0)}, copy=False)
    if stamps.written is not None:
        rows["written"] = stamps.written
    for role, position in roles.items():
        numbers, is_bad = parsed[position]
        rows[role] = pd.Series(numbers, copy=False)
        if role in (*PRICE_ROLES, *EVENT_ROLES) and is_bad.any():
            rows["problem"] = rows.get("problem")
            rows.loc[is_bad, "problem"] = [f"the {role} is {str(cell)!r}" for cell in cells[position][is_bad]]
    return rows


def _numbers(table: Table, cells: pd.DataFrame, columns: Columns, mark: str, options: DataOptions) -> Parsed:
    """Parse each column that has a role."""
    percent = {"returns": 0.01, "percent": 1.0}.get(str(options.values), 1.0 if options.untraded else None)
    parsed = {}
    for role, position in {pair for roles in columns.series.values() for pair in roles.items()}:
        own_mark = None
        if role in ("total_return", "delisting_return"):
            # Letters among the returns may have made a spreadsheet keep them as text, with their own decimal mark.
            own_mark = proven_mark([bare(pd.Series(table.column(position), dtype=str))])
        numbers, is_bad = parse_numbers(cells[position], own_mark or mark, percent)
        if role == "split" and is_bad.any():
            numbers, is_bad = parse_ratios(cells[position], mark)
        if is_signed(table.names[position]):
            numbers = np.where(numbers != 0, np.abs(numbers), np.nan)
        if options.values == "returns" and columns.identifier is not None:
            # CRSP marks a missing return with a letter, or with a number below -1.
            numbers = np.where(numbers >= -1, numbers, np.nan)
            is_bad = np.zeros_like(is_bad)
        if position in columns.asks:
            asks, is_bad_ask = parse_numbers(cells[columns.asks[position]], mark)
            # A side without a quote is written as zero.
            numbers = np.where((numbers == 0) | (asks == 0), np.nan, (numbers + asks) / 2)
            is_bad = is_bad | is_bad_ask
        parsed[position] = (without_codes(numbers), is_bad)
    return parsed


def _prices_alone(table: Table, columns: Columns, numbers: dict[int, Floats]) -> Columns:
    """Leave out the columns of a wide table whose values show that they are no symbol's prices."""
    reasons = {name: why_no_price(numbers[roles["close"]]) for name, roles in columns.series.items()}
    notes = [f"{name} is not taken for a price, since {reason}." for name, reason in reasons.items() if reason]
    if all(reasons.values()):
        raise DataError(f"{table.name}: {notes[0]}\nIf it is one, say so with {Option('columns', 'close=NAME')}.")
    return replace(
        columns, series={name: columns.series[name] for name in reasons if not reasons[name]}, notes=tuple(notes)
    )


def _symbols(cells: pd.DataFrame, columns: Columns, times: pd.DatetimeIndex) -> pd.Series | None:
    """Return each row's symbol. A security with an identifier goes by its latest ticker, or else by both."""
    if columns.symbol is None:
        return None
    symbols = _as_labels(cells[columns.symbol])
    if columns.identifier is None or columns.identifier == columns.symbol:
        return symbols
    identifiers = _as_labels(cells[columns.identifier])
    latest = symbols.where(symbols != "").iloc[times.argsort()].groupby(identifiers).last().dropna()
    shared = latest.duplicated(keep=False)
    names = latest.where(~shared, latest + "-" + latest.index)
    return identifiers.map(names).fillna(identifiers)


def _as_labels(cells: pd.Series) -> pd.Series:
    """Codes that were stored as floats lose their ".0"."""
    if cells.dtype.kind == "f":
        return cells.astype(str).str.removesuffix(".0").where(cells.notna(), "")
    return cells.fillna("").astype(str).str.strip()


def _load(table: Table, columns: Columns, extra: list[int], mark: str | None) -> tuple[pd.DataFrame, str]:
    """Load the columns in use. pandas reads numbers far faster than text can be judged, so it gets the plain ones."""
    labels = list(dict.fromkeys(columns.labels))
    values = sorted({i for roles in columns.series.values() for i in roles.values()} | {*extra, *columns.asks.values()})
    prices = sorted({i for roles in columns.series.values() for role, i in roles.items() if role in PRICE_ROLES})
    mark = mark or sample_mark(table, prices)
    plain = [i for i in values if mark == "." and all(map(is_plain, table.column(i)))]
    cells = table.load([*labels, *(i for i in values if i not in plain)], plain)
    if is_quarter(table.names[last := columns.date[-1]]) and cells[last].dtype.kind != "M":
        # A bare digit would be read as a month, and 20051 as a spreadsheet's day.
        cells[last] = _as_labels(cells[last]).str.replace(r"^(\d{4})?([1-4])$", r"\1Q\2", regex=True)
    if len(columns.date) > 1:
        year, *parts = (_as_labels(cells[i]).str.removesuffix(".0") for i in columns.date)
        cells[columns.date[0]] = year.str.cat(parts, "-").str.rstrip("-")
    others = [i for i in range(table.width) if i not in labels and i not in prices]
    return cells, mark or settle_mark(table, [cells[i] for i in prices], others)


def _dated_rows(table: Table, cells: pd.DataFrame, date: int, priced: np.ndarray) -> tuple[np.ndarray, list[Finding]]:
    """Mark the rows that are bars, or placeholders for one. A price without a date is never dropped quietly."""
    if not priced.any():
        raise NoTable(
            f"{table.name} has no prices in its close column. "
            f"Name another with {Option('columns', 'close=NAME')}.{IF_RETURNS}"
        )
    dates = cells[date]
    if dates.dtype.kind == "M":
        return np.asarray(priced | dates.notna().to_numpy()), []
    dated = priced.copy()
    unpriced = dates[~priced].astype(str).str.strip()
    verdicts = {text: looks_like_time(text) for text in unpriced.unique()}
    dated[~priced] = unpriced.map(verdicts).to_numpy(dtype=bool)
    rows = np.flatnonzero(dated)
    for end in (rows, rows[::-1]):
        # Totals and live quotes stand at the ends, labelled with a word or a time of day.
        for row in end[: min(10, len(rows) - 1)]:
            label = str(dates.iloc[row]).strip()
            if not (label and (not any(map(str.isdigit, label)) or (":" in label and looks_like_clock(label)))):
                break
            dated[row] = False
    skipped = cells.index[~dated & (priced | (dates != "").to_numpy(dtype=bool))]
    if not len(skipped):
        return dated, []
    message = (
        f"{counted(len(skipped), table.unit)} without a date skipped, such as a total or a footer; the first is "
        f"{table.where(skipped[0])}: {str(dates[skipped[0]])[:40]!r}."
    )
    return dated, [Finding("undated_rows", len(skipped), message)]


def _refuse_overflow(table: Table, cells: pd.DataFrame) -> None:
    if OVERFLOW in cells and (extra := cells.index[cells[OVERFLOW].str.strip() != ""]).size:
        raise DataError(
            f"{table.where(extra[0])} has more cells than the table's {table.width} columns.\n"
            "If a number holds the separator, as 1,234.5 does, put it in quotes or save with semicolons."
        )


def _times(table: Table, cells: pd.DataFrame, columns: Columns, options: DataOptions) -> tuple[Stamps, str]:
    clocks = None if columns.time is None else cells[columns.time]
    try:
        stamps, how = parse_times(cells[columns.date[0]], clocks, options.date_format)
        is_chinese = "日期" in table.names[columns.date[0]] and how == "year-first" and not options.date_format
        if is_chinese and re.match(r"[5-9]\d/\d", str(cells[columns.date[0]].iloc[0])):
            raise DateProblem(
                0, f"may be a year of the Republic of China.\nPass {Option('date_format', 'republic')}, or year-first"
            )
        return stamps, how
    except DateProblem as problem:
        shown = [
            str(column.iloc[problem.position]).strip()
            for column in (cells[columns.date[0]], clocks)
            if column is not None
        ]
        raise DataError(f"{table.where(cells.index[problem.position])}: {' '.join(shown)!r} {problem}.") from None


def _by_symbol(
    table: Table, symbol: str, rows: pd.DataFrame, symbols: pd.Series | None, options: DataOptions
) -> list[Quotes]:
    about = ((f"{table.name}, {table.unit}",), options, table.loaded, table.adjusted, table.closes_after)
    if symbols is None:
        return [Quotes(symbol, rows, *about)]
    codes, names = symbols.factorize()
    named = [name for name in names if name]
    if len(named) <= 1:
        return [Quotes(named[0] if named else symbol, rows, *about)]
    if len(named) < len(names):
        line = symbols.index[np.argmax(codes == names.get_loc(""))]
        raise DataError(f"{table.where(line)}: the symbol is missing. Fill it in, or remove the row.")
    return [Quotes(names[code], group, *about) for code, group in rows.groupby(codes)]


def _in_shares(quotes: Quotes, table: Table, roles: Roles) -> Quotes:
    """CRSP's monthly files in the older format count VOL in hundreds."""
    names = [table.names[roles[role]].strip().lower() if role in roles else "" for role in ("close", "volume")]
    if names not in (["prc", "vol"], ["altprc", "vol"]):
        return quotes
    times = quotes.rows["time"].drop_duplicates().sort_values()
    if not times.diff().median() >= pd.Timedelta(days=28):
        return quotes
    return replace(quotes, rows=quotes.rows.assign(volume=100 * quotes.rows["volume"]))


def _as_fields(pieces: list[Quotes], column: str, is_alone: bool) -> list[Quotes]:
    """Name each symbol's part of a column by as much as tells it from the table's other series."""
    fields = []
    for piece in pieces:
        name = f"{piece.symbol}.{column}"
        if is_alone:
            name = piece.symbol
        elif len(pieces) == 1:
            name = column
        fields.append(replace(piece, symbol=name, field=Field(piece.symbol, column)))
    return fields
