"""Exogenous inputs: series that models see and that are never traded. They may have any frequency and any sign."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import DataOptions
from walkfold.errors import DataError
from walkfold.feeds.bars import Bars
from walkfold.feeds.checking.clean import rows_wanted
from walkfold.feeds.load import load_market, only_symbols, read_sheets
from walkfold.feeds.reading.adjusting import with_adjusted_close
from walkfold.feeds.reading.merge import merge
from walkfold.feeds.reading.quotes import Field, Quotes, Sheet
from walkfold.feeds.reading.returns import compounded
from walkfold.feeds.sources import advising_alone
from walkfold.feeds.texts import Texts, read_texts
from walkfold.feeds.times import as_bar_times, is_daily, market_offset, show_time, wall_times
from walkfold.utils.arrays import Floats

_FORMATS = ("date_format", "decimal", "encoding")


class _InputOptions(DataOptions):
    untraded = True


class _TextOptions(DataOptions):
    headed = True


@dataclass(frozen=True, eq=False)
class Input:
    """One series, oldest first and without missing values.

    Attributes
    ----------
    times : pandas.DatetimeIndex
        Plain dates, unless it is intraday.
    values : numpy.ndarray
        Adjusted, where it is a price that has an adjusted close.
    factor : numpy.ndarray or None
        The adjustment factor: adjusted over raw value. None where only adjusted prices are known.
    utc_offset : float or None
        Its market's hours east of UTC, where the source gave them.
    field : Field or None
        Its symbol and column, if it comes from a table that has that column for each symbol.
    is_published : bool
        Whether its `times` are the dates on which its values were made public, and not those of their periods.
    is_bar : bool
        Whether it is a field of longer bars of the data, and so known as soon as each has closed.
    """

    name: str
    times: pd.DatetimeIndex
    values: Floats
    factor: Floats | None
    utc_offset: float | None = None
    field: Field | None = None
    is_published: bool = False
    is_bar: bool = False

    @property
    def column(self) -> str:
        """Its name, without that of any symbol to which it belongs."""
        return self.field.column if self.field else self.name

    def take(self, part: Any) -> "Input":
        """Return some of the values."""
        factor = None if self.factor is None else self.factor[part]
        return replace(self, times=self.times[part], values=self.values[part], factor=factor)


def fields_of(longer: Sequence[Bars]) -> list[Input]:
    """Return the prices and the volume of some bars as inputs."""
    inputs = []
    for bars in longer:
        for name in ("open", "high", "low", "close", "volume"):
            values = getattr(bars, name)
            series = Input(f"{bars.symbol}.{name}", bars.times, values, np.ones(len(bars)), bars.utc_offset)
            if np.isfinite(values).any():
                inputs.append(replace(series, field=Field(bars.symbol, name), is_bar=True).take(np.isfinite(values)))
    return inputs


def load_texts(sources: Any) -> dict[str, pd.Series]:
    """Read the columns of text in some inputs, as `Texts.columns` has them."""
    texts: dict[str, pd.Series] = {}
    if sources is None:
        return texts
    if _are_loaded(sources):
        return next((source.columns for source in sources if isinstance(source, Texts)), texts)
    for source, options in _TextOptions.parse({"data": sources}).each_source():
        texts |= read_texts(source, options).columns
    return texts


def _are_loaded(sources: Any) -> bool:
    return isinstance(sources, list) and all(isinstance(source, Input | Texts) for source in sources)


def load_inputs(sources: Any, like: Any = None) -> list[Input]:
    """Read a price file's close, and each numeric column of any other table.

    Parameters
    ----------
    sources : object or None
        Anything that `data` may be, with options of its own. Inputs that are loaded already pass through.
    like : Options, optional
        The run's options. Their formats settle ambiguous dates and numbers, and a ticker is fetched at their
        `interval`.
    """
    if sources is None:
        return []
    if _are_loaded(sources):
        return [source for source in sources if isinstance(source, Input)]
    sheets = []
    several = isinstance(sources, list | tuple) and len(sources) > 1
    options = _InputOptions.parse({"data": sources}).at_interval_of(like)
    for number, (source, source_options) in enumerate(options.each_source(), 1):
        if getattr(like, "has_own_allocation", False) and _is_only_text(source, source_options):
            continue
        with advising_alone(source):
            is_unnamed = isinstance(source, pd.DataFrame) or getattr(source, "name", "") is None
            data = source
            if several and is_unnamed:
                data = {f"data{number}": source}
            sheets += _read_input_sheets(source_options.model_copy(update={"data": data}), like)
    merged, _ = merge([quotes for sheet in sheets for quotes in sheet.quotes], ())
    inputs = []
    for quotes in merged.values():
        adjusted, _ = with_adjusted_close(compounded(quotes))
        if series := as_input(adjusted):
            inputs.append(series)
    return inputs


def _is_only_text(source: Any, options: DataOptions) -> bool:
    texts = read_texts(source, _TextOptions.parse(options.pick(DataOptions)))
    return bool(texts.columns) and not texts.has_numbers


def _read_input_sheets(options: DataOptions, like: Any) -> list[Sheet]:
    """Read one source. If that fails, try again with the date, decimal and encoding options of the run."""
    if options.splits or options.resample:
        # These are options for prices, so the source is checked as prices are.
        members = load_market(DataOptions.parse(options.pick(DataOptions))).members
        sheets, _ = read_sheets(_InputOptions.parse({"data": members}))
        return sheets
    try:
        sheets, _ = read_sheets(options)
    except DataError:
        formats = {name: getattr(options, name) or getattr(like, name, None) for name in _FORMATS}
        if not any(formats.values()):
            raise
        sheets, _ = read_sheets(options.model_copy(update=formats))
    return only_symbols(sheets, options.symbols)


def as_input(quotes: Quotes) -> Input | None:
    """Turn one series' rows into an `Input`, or None if it has no values. The reader calls any value a close."""
    rows = rows_wanted(quotes)
    _check_numbers(quotes, rows)
    role = "adj_close" if quotes.has_adjusted_close else "close"
    rows = rows[np.isfinite(rows[role])]
    is_published = "published" in rows
    if is_published:
        rows = _by_publication(rows)
    rows = rows.sort_values("time", kind="stable").drop_duplicates(["time", role])
    if rows.empty:
        return None
    _check_unique_times(quotes, rows)
    values = rows[role].to_numpy(dtype=np.float64)
    if "close" not in rows or quotes.adjusted or quotes.options.adjusted:
        factor = None
    elif role == "adj_close":
        factor = values / rows["close"].to_numpy()
    else:
        factor = np.ones(len(rows))
    times = pd.DatetimeIndex(rows["time"])
    written = pd.DatetimeIndex(rows.get("written", times))
    utc_offset = market_offset(written, times.tz)
    if is_daily(wall_times(written)):
        times = written
    return Input(quotes.symbol, as_bar_times(times), values, factor, utc_offset, quotes.field, is_published)


def _by_publication(rows: pd.DataFrame) -> pd.DataFrame:
    """Date each row by when it was made public, and keep those that were then the news of the latest period.

    A row without that date cannot be placed, and a late correction of an old period does not replace a newer one.
    """
    rows = rows[rows["published"].notna()].drop(columns="written", errors="ignore")
    periods = rows["time"].dt.tz_localize(None)
    rows = rows.assign(period=periods, time=np.maximum(rows["published"], periods).dt.normalize())
    rows = rows.sort_values(["time", "period"], kind="stable")
    return rows[rows["period"] == rows["period"].cummax()].drop_duplicates("time", keep="last")


def _check_numbers(quotes: Quotes, rows: pd.DataFrame) -> None:
    if "problem" not in rows:
        return
    bad = rows[rows["problem"].str.contains("close", na=False)]
    if not bad.empty:
        problem = bad["problem"].iloc[0].replace("the close", "the value")
        raise DataError(
            f"{quotes.where(bad.iloc[0])}: {problem}, which is not a number. Correct it, or leave it empty."
        )


def _check_unique_times(quotes: Quotes, rows: pd.DataFrame) -> None:
    repeated = rows[rows["time"].duplicated()]
    if repeated.empty:
        return
    row = repeated.iloc[0]
    earlier = rows[rows["time"] == row["time"]].iloc[0]
    advice = "Remove one."
    if earlier["table"] != row["table"]:
        advice = f'The other is at {quotes.where(earlier)}.\nRename one, or pick a sheet, as in "FILE --sheet NAME".'
    raise DataError(f"{quotes.where(row)}: {quotes.symbol} has two values for {show_time(row['time'])}. {advice}")
