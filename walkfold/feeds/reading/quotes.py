"""Parse a table's cells into each symbol's times and numbers, which are validated later."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import DataOptions
from walkfold.config.options import HALF_SPREAD
from walkfold.errors import DataError, Option
from walkfold.feeds.findings import Finding, counted
from walkfold.feeds.reading.blocks import blocks_of
from walkfold.feeds.reading.columns import IF_RETURNS, Columns, extra_columns, find_columns, find_returns
from walkfold.feeds.reading.dates import DateProblem, Stamps, looks_like_clock, looks_like_time, parse_times
from walkfold.feeds.reading.describing import column_facts, unused_events
from walkfold.feeds.reading.guessing import Roles, why_no_price
from walkfold.feeds.reading.names import EVENT_ROLES, PRICE_ROLES, is_from_yfinance, is_quarter, is_signed
from walkfold.feeds.reading.numbers import (
    is_plain,
    parse_numbers,
    parse_ratios,
    proven_mark,
    sample_mark,
    settle_mark,
    stripped,
    without_codes,
)
from walkfold.feeds.reading.table import OVERFLOW, PLACEHOLDERS, NoTable, Table
from walkfold.feeds.reading.untraded import as_inputs
from walkfold.feeds.times import wall_times
from walkfold.utils.arrays import Bools, Floats, Ints

EXTRA = "extra "
"""Starts the name of each column of `Quotes.rows` that has no role."""

_FAR_FUTURE = r"^9999|(?:^|[-./ ])(?:2[3-9]|[3-9]\d)\d\d(?:[-./ ]|$)"
# The most rows at either end of a table that may be totals or live quotes.
_MOST_SUMMARY_ROWS = 10


class ParsedColumn(NamedTuple):
    """A column's numbers, with NaN where there is none, and which of its cells hold something else."""

    numbers: Floats
    is_bad: Bools


Parsed = dict[int, ParsedColumn]
"""The columns that have a role, by position."""


class Field(NamedTuple):
    """One symbol's part of a column of inputs, under the names that the table has for both."""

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
        Inputs may have a date on which each row was ``published``.
    tables : tuple of str
        How a message begins to name a row of each table, as in ``prices.csv, line``.
    options : DataOptions
        Those of its own source.
    loaded : bool
        Whether the table was made from `Bars`, whose price jumps have been checked already.
    adjusted : bool
        Whether its source adjusts even the plain close for splits.
    closes_after : int or None
        `Bars.closes_after`, if the table was made from `Bars`.
    field : Field or None
        Its symbol and column, if it comes from a table of inputs that has rows for each symbol.
    covered_days : numpy.ndarray or None
        If the adjusted close was computed here: the days, counted from 1970, on which it accounts for any split.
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
    """Return each row's wall-clock time as its source wrote it, in nanoseconds."""
    return wall_times(pd.DatetimeIndex(rows.get("written", rows["time"])))


def read_table(table: Table, options: DataOptions) -> list[Sheet]:
    """Parse a table's times and numbers, and divide its rows among its symbols.

    There is one sheet, unless series stand side by side with dates of their own. A table without any close raises
    NoTable.
    """
    return [_read_block(block, named, options) for block, named in blocks_of(table, options.columns or {})]


def _read_block(table: Table, named: Mapping[str, str], options: DataOptions) -> Sheet:
    """Read a table that has one set of dates.

    The numbers are parsed before the times, since they show which rows are bars and so must have a valid date.
    """
    columns, extra = _assign_columns(table, named, options)
    if is_from_yfinance(table.names) and not any("adj_close" in roles for roles in columns.series.values()):
        table = replace(table, adjusted=True)
    cells, mark = load_cells(table, columns, list(extra.values()), options.decimal)
    parsed = _parse_columns(table, cells, columns, mark, options)
    if columns.is_wide:
        columns = _only_prices(table, columns, parsed)

    priced = _has_any_close(columns, parsed)
    _require_values(table, priced, options)
    dated, findings = _dated_rows(table, cells, columns.date[0], priced)
    findings += [Finding("guessed", 1, f"{table.name}: {note}", affects_run=True) for note in columns.notes]
    findings += table.findings
    if not options.holds_returns:
        findings += unused_events(table, columns)
    if not dated.all():
        cells = cells[dated]
        parsed = {i: ParsedColumn(numbers[dated], is_bad[dated]) for i, (numbers, is_bad) in parsed.items()}
    refuse_overflow(table, cells)
    stamps, date_format = parse_stamps(table, cells, columns, options)

    for_all_series = _further_columns(table, cells, columns, extra, mark, options)

    symbols = _row_symbols(cells, columns, stamps.times)
    quotes = []
    for symbol, roles in columns.series.items():
        rows = _rows(stamps, cells, roles, parsed)
        if for_all_series:
            rows = rows.assign(**for_all_series)
        if roles.get("close") in columns.asks:
            rows[EXTRA + HALF_SPREAD] = _half_spreads(cells[columns.asks[roles["close"]]], rows["close"], mark)
        pieces = _split_by_symbol(table, symbol, rows, symbols, options)
        if symbols is not None and options.untraded and symbol != table.symbol:
            pieces = _as_fields(pieces, symbol, is_only_column=len(columns.series) == 1)
        quotes += [_with_volume_in_shares(piece, table, roles) for piece in pieces]

    facts = {"name": table.name, **table.facts, **column_facts(table, columns, extra), "dates": date_format}
    if table.separator:
        facts["decimal"] = mark
    return Sheet(quotes, facts, findings)


def _assign_columns(table: Table, named: Mapping[str, str], options: DataOptions) -> tuple[Columns, dict[str, int]]:
    """Return the columns that have roles, and the positions of the others that are kept for features."""
    if options.holds_returns:
        columns = find_returns(table, named)
    elif options.untraded:
        is_named = "close" in named or "adj_close" in named
        return as_inputs(table, find_columns(table, named, untraded=True), is_named), {}
    else:
        columns = find_columns(table, named)
    return columns, extra_columns(table, columns)


def _rows(stamps: Stamps, cells: pd.DataFrame, roles: Roles, parsed: Parsed) -> pd.DataFrame:
    """Assemble one series in the layout of `Quotes.rows`."""
    rows = pd.DataFrame({"time": stamps.times, "line": cells.index, "table": np.int32(0)}, copy=False)
    if stamps.written is not None:
        rows["written"] = stamps.written
    for role, position in roles.items():
        numbers, is_bad = parsed[position]
        rows[role] = pd.Series(numbers, copy=False)
        if role in (*PRICE_ROLES, *EVENT_ROLES) and is_bad.any():
            # Create the column, but keep what an earlier role has put in it.
            rows["problem"] = rows.get("problem")
            rows.loc[is_bad, "problem"] = [f"the {role} is {str(cell)!r}" for cell in cells[position][is_bad]]
    return rows


def _further_columns(
    table: Table, cells: pd.DataFrame, columns: Columns, extra: dict[str, int], mark: str, options: DataOptions
) -> dict[str, np.ndarray]:
    """Parse the columns that are no part of a bar: dates of publication, and the numbers that features may use."""
    further = {}
    if columns.published is not None:
        further["published"] = optional_times(table, cells, columns.published, options).to_numpy()
    for name, position in extra.items():
        numbers, _ = parse_numbers(cells[position], mark, percent=1.0)
        further[EXTRA + name] = without_codes(numbers)
    return further


def _half_spreads(asks: pd.Series, mids: pd.Series, mark: str) -> Floats:
    """Return how far each ask is above the mid price, in basis points. A crossed quote has no spread to go by."""
    numbers, _ = parse_numbers(asks, mark)
    half_spreads = 1e4 * (numbers / mids.to_numpy() - 1)
    return np.where(half_spreads >= 0, half_spreads, np.nan)


def _percent_value(options: DataOptions) -> float | None:
    """Return what a cell of ``1%`` is read as. Among prices it is no number."""
    if options.values == "returns":
        return 0.01
    if options.values == "percent" or options.untraded:
        return 1.0
    return None


def _parse_columns(table: Table, cells: pd.DataFrame, columns: Columns, mark: str, options: DataOptions) -> Parsed:
    """Parse each column that has a role, with its vendor's conventions for signs, ratios and missing values."""
    percent = _percent_value(options)
    parsed = {}
    for role, position in {pair for roles in columns.series.values() for pair in roles.items()}:
        column_mark = mark
        if role in ("total_return", "delisting_return"):
            # Letters among the returns may have made a spreadsheet keep them as text, with their own decimal mark.
            sample = pd.Series(table.column(position), dtype=str)
            column_mark = proven_mark([stripped(sample)]) or mark
        numbers, is_bad = parse_numbers(cells[position], column_mark, percent)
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
        parsed[position] = ParsedColumn(without_codes(numbers), is_bad)
    return parsed


def _only_prices(table: Table, columns: Columns, parsed: Parsed) -> Columns:
    """Leave out the columns of a wide table whose values show that they are no symbol's prices."""
    series = {}
    notes = []
    for name, roles in columns.series.items():
        if reason := why_no_price(parsed[roles["close"]].numbers):
            notes.append(f"{name} is not taken for a price, since {reason}.")
        else:
            series[name] = roles
    if not series:
        raise DataError(f"{table.name}: {notes[0]}\nIf it is one, say so with {Option('columns', 'close=NAME')}.")
    return replace(columns, series=series, notes=tuple(notes))


def _has_any_close(columns: Columns, parsed: Parsed) -> np.ndarray:
    """Mark the rows in which at least one series has a close."""
    has_close = []
    for roles in columns.series.values():
        role = "close" if "close" in roles else "adj_close"
        has_close.append(np.isfinite(parsed[roles[role]].numbers))
    return np.asarray(np.any(has_close, axis=0))


def _row_symbols(cells: pd.DataFrame, columns: Columns, times: pd.DatetimeIndex) -> pd.Series | None:
    """Return each row's symbol, or None if no column holds symbols.

    A security with an identifier goes by its latest ticker. If another security has that ticker too, the identifier
    is appended, and without a ticker it stands alone.
    """
    if columns.symbol is None:
        return None
    symbols = as_labels(cells[columns.symbol])
    if columns.identifier is None or columns.identifier == columns.symbol:
        return symbols
    identifiers = as_labels(cells[columns.identifier])
    tickers_in_time_order = symbols.where(symbols != "").iloc[times.argsort()]
    latest = tickers_in_time_order.groupby(identifiers).last().dropna()
    is_shared = latest.duplicated(keep=False)
    names = latest.where(~is_shared, latest + "-" + latest.index)
    return identifiers.map(names).fillna(identifiers)


def as_labels(cells: pd.Series) -> pd.Series:
    """Turn cells into text. Codes that were stored as floats lose their ".0"."""
    if cells.dtype.kind == "f":
        return cells.astype(str).str.removesuffix(".0").where(cells.notna(), "")
    return cells.fillna("").astype(str).str.strip()


def load_cells(table: Table, columns: Columns, extra: list[int], mark: str | None) -> tuple[pd.DataFrame, str]:
    """Load the columns in use, and return them with the decimal mark.

    Columns whose sample is plain are loaded as numbers, which is far faster than parsing them from text. A date in
    parts is joined into its first column.
    """
    labels = list(dict.fromkeys(columns.labels))
    fields = [pair for roles in columns.series.values() for pair in roles.items()]
    values = sorted({position for _, position in fields} | {*extra, *columns.asks.values()})
    prices = sorted({position for role, position in fields if role in PRICE_ROLES})
    mark = mark or sample_mark(table, prices)
    plain = [i for i in values if mark == "." and all(map(is_plain, table.column(i)))]
    texts = [i for i in values if i not in plain]
    cells = table.load([*labels, *texts], plain)

    last_part = columns.date[-1]
    if is_quarter(table.names[last_part]) and cells[last_part].dtype.kind != "M":
        # A bare digit would be read as a month, and 20051 as a spreadsheet's day.
        cells[last_part] = as_labels(cells[last_part]).str.replace(r"^(\d{4})?([1-4])$", r"\1Q\2", regex=True)
    if len(columns.date) > 1:
        year, *parts = (as_labels(cells[i]).str.removesuffix(".0") for i in columns.date)
        cells[columns.date[0]] = year.str.cat(parts, "-").str.rstrip("-")

    if not mark:
        others = [i for i in range(table.width) if i not in labels and i not in prices]
        mark = settle_mark(table, [cells[i] for i in prices], others)
    return cells, mark


def _require_values(table: Table, priced: np.ndarray, options: DataOptions) -> None:
    if priced.any():
        return
    advice = f"Name another with {Option('columns', 'close=NAME')}."
    if options.holds_returns:
        raise NoTable(f"{table.name} has no numbers in its column of returns. {advice}")
    raise NoTable(f"{table.name} has no prices in its close column. {advice}{IF_RETURNS}")


def _dated_rows(table: Table, cells: pd.DataFrame, date: int, priced: np.ndarray) -> tuple[np.ndarray, list[Finding]]:
    """Mark the rows that are bars, or placeholders for one, and report those that are skipped.

    A row with a price is kept whatever its date, so that a bad date is refused later. The exception is a total or a
    live quote at either end of the table.
    """
    dates = cells[date]
    if dates.dtype.kind == "M":
        return np.asarray(priced | dates.notna().to_numpy()), []
    dated = priced.copy()
    unpriced = dates[~priced].astype(str).str.strip()
    verdicts = {text: looks_like_time(text) for text in unpriced.unique()}
    dated[~priced] = unpriced.map(verdicts).to_numpy(dtype=bool)
    rows = np.flatnonzero(dated)
    for from_one_end in (rows, rows[::-1]):
        for row in from_one_end[: min(_MOST_SUMMARY_ROWS, len(rows) - 1)]:
            if not _is_summary_label(str(dates.iloc[row]).strip()):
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


def _is_summary_label(label: str) -> bool:
    """Tell whether a date cell holds a word such as "Total", or only the time of day of a live quote."""
    is_word = label != "" and not any(map(str.isdigit, label))
    return is_word or (":" in label and looks_like_clock(label))


def refuse_overflow(table: Table, cells: pd.DataFrame) -> None:
    """Refuse a row with more cells than the header, whose values may have slid into the wrong columns."""
    if OVERFLOW not in cells:
        return
    long_lines = cells.index[cells[OVERFLOW].str.strip() != ""]
    if len(long_lines):
        raise DataError(
            f"{table.where(long_lines[0])} has more cells than the table's {table.width} columns.\n"
            "If a number holds the separator, as 1,234.5 does, put it in quotes or save with semicolons."
        )


def parse_stamps(table: Table, cells: pd.DataFrame, columns: Columns, options: DataOptions) -> tuple[Stamps, str]:
    """Return the rows' times and how they were read. A problem becomes an error that names its line and text."""
    dates = cells[columns.date[0]]
    clocks = None if columns.time is None else cells[columns.time]
    try:
        stamps, description = parse_times(dates, clocks, options.date_format)
        is_chinese = "日期" in table.names[columns.date[0]]
        guessed_year_first = description == "year-first" and not options.date_format
        # In Taiwan, 99/03/01 lies in 2010.
        if is_chinese and guessed_year_first and re.match(r"[5-9]\d/\d", str(dates.iloc[0])):
            raise DateProblem(
                0, f"may be a year of the Republic of China.\nPass {Option('date_format', 'republic')}, or year-first"
            )
        return stamps, description
    except DateProblem as problem:
        row = problem.position
        text = str(dates.iloc[row]).strip()
        if clocks is not None:
            text += " " + str(clocks.iloc[row]).strip()
        raise DataError(f"{table.where(cells.index[row])}: {text!r} {problem}.") from None


def optional_times(table: Table, cells: pd.DataFrame, position: int, options: DataOptions) -> pd.Series:
    """Return a further column's times as they were written, with NaT for a blank or for one such as 9999-12-31."""
    texts = as_labels(cells[position].astype(str))
    dated = cells[cells[position].notna() & ~texts.isin(PLACEHOLDERS) & ~texts.str.contains(_FAR_FUTURE)]
    if dated.empty:
        return pd.Series(pd.NaT, cells.index, "M8[ns]")
    stamps, _ = parse_stamps(table, dated, Columns((position,), None, None), options)
    times = stamps.times.tz_localize(None) if stamps.written is None else stamps.written
    return pd.Series(times, dated.index).reindex(cells.index)


def _split_by_symbol(
    table: Table, symbol: str, rows: pd.DataFrame, symbols: pd.Series | None, options: DataOptions
) -> list[Quotes]:
    """Divide rows by their `symbols`. If they name none, all belong to `symbol`."""
    make_quotes = partial(
        Quotes,
        tables=(f"{table.name}, {table.unit}",),
        options=options,
        loaded=table.loaded,
        adjusted=table.adjusted,
        closes_after=table.closes_after,
    )
    if symbols is None:
        return [make_quotes(symbol, rows)]
    codes, names = symbols.factorize()
    stated = [name for name in names if name]
    if not stated:
        return [make_quotes(symbol, rows)]
    if len(stated) == 1:
        return [make_quotes(stated[0], rows)]
    if len(stated) < len(names):
        line = symbols.index[np.argmax(codes == names.get_loc(""))]
        raise DataError(f"{table.where(line)}: the symbol is missing. Fill it in, or remove the row.")
    return [make_quotes(names[code], group) for code, group in rows.groupby(codes)]


def _with_volume_in_shares(quotes: Quotes, table: Table, roles: Roles) -> Quotes:
    """Scale the volume of CRSP's monthly files in the older format, which count VOL in hundreds of shares."""
    headings = {role: table.names[position].strip().lower() for role, position in roles.items()}
    if headings.get("close") not in ("prc", "altprc") or headings.get("volume") != "vol":
        return quotes
    times = quotes.rows["time"].drop_duplicates().sort_values()
    is_monthly = times.diff().median() >= pd.Timedelta(days=28)
    if not is_monthly:
        return quotes
    return replace(quotes, rows=quotes.rows.assign(volume=100 * quotes.rows["volume"]))


def _as_fields(pieces: list[Quotes], column: str, is_only_column: bool) -> list[Quotes]:
    """Name each symbol's part of a column of inputs ``SYMBOL.column``, or by just the half that tells it apart."""
    fields = []
    for piece in pieces:
        if is_only_column:
            name = piece.symbol
        elif len(pieces) == 1:
            name = column
        else:
            name = f"{piece.symbol}.{column}"
        fields.append(replace(piece, symbol=name, field=Field(piece.symbol, column)))
    return fields
