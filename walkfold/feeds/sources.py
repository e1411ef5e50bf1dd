"""From the `data` option to tables."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from walkfold.config import DataOptions
from walkfold.config.options import VENDORS
from walkfold.config.references import is_reference, load
from walkfold.errors import ConfigError, DataError, Option, WalkfoldError, describe
from walkfold.feeds.bars import Bars
from walkfold.feeds.downloading import alpaca, crypto, yahoo
from walkfold.feeds.downloading.downloads import UnknownTicker
from walkfold.feeds.reading.containers import read_path
from walkfold.feeds.reading.limits import Budget
from walkfold.feeds.reading.names import role_of
from walkfold.feeds.reading.table import NoTable, Table, read_frame
from walkfold.feeds.times import is_daily, iso_times, market_zone, wall_times

_ALONE = "To give an option to this source alone"


def open_source(data: Any, options: DataOptions, symbol: str = "data") -> Iterable[Table | NoTable]:
    """Return the tables of a frame, a mapping of frames, a path, a ticker, the demo or the user's own source.

    Parameters
    ----------
    symbol : str
        The name for a frame's prices. The items of a longer list get it with a number.
    """
    if isinstance(data, Bars):
        frame = data.to_frame()
        prices = frame.iloc[:, :4].div(data.factor, axis=0).assign(close=data.raw_close, adj_close=data.close)
        prices = prices.assign(**data.extra)
        tables = open_source(_in_its_zone(prices, data).dropna(axis=1, how="all"), options, data.symbol)
        return [
            replace(table, loaded=True, adjusted=not data.has_raw_prices, closes_after=data.closes_after)
            for table in tables
            if isinstance(table, Table)
        ]
    if isinstance(data, pd.DataFrame | pd.Series):
        name = f"the {type(data).__name__}" + ("" if symbol == "data" else f" {symbol}")
        Budget(name).spend(len(data), 0)
        return [read_frame(data, name, symbol)]
    if isinstance(data, Mapping):
        return [
            table for key, source in data.items() for table in open_source(_named(source, str(key)), options, str(key))
        ]
    if isinstance(data, list | tuple) and not any(isinstance(source, Number) for source in data):
        names = (symbol if len(data) == 1 else f"{symbol}{number}" for number in range(1, len(data) + 1))
        return [table for source, name in zip(data, names, strict=True) for table in open_source(source, options, name)]
    if not isinstance(data, str | PathLike):
        raise ConfigError(f"data cannot be a {type(data).__name__}. Give a DataFrame or Series with dates, or a path.")
    if data == "demo":
        return _demo()
    if isinstance(data, str) and data.startswith(VENDORS):
        return _by_ticker(data, options)
    path = Path(data).expanduser()
    if isinstance(data, str) and is_reference(data) and not path.exists():
        return open_source(_call(data), options, data.rpartition(":")[2])
    return read_path(path, options)


@contextmanager
def advising_alone(source: Any) -> Iterator[None]:
    """Add to an error that names options how to give them to one source, since they would go to the traded data."""
    try:
        yield
    except DataError as error:
        remedies = [option for option in error.options if option.name not in ("interval", "start")]
        if not remedies or _ALONE in error.message:
            raise
        if isinstance(source, str | PathLike):
            example = Option(remedies[0].name, remedies[0].value or "VALUE")
            how = f'write it after the name, within quotes: "{source} {example.flag}"'
        else:
            how = "load it with walkfold.load_bars, or mend the frame"
        raise type(error)(f"{error.message}\n{_ALONE}, {how}.") from error


def _by_ticker(source: str, options: DataOptions) -> list[Table | NoTable]:
    vendor, _, names = source.partition(":")
    interval, venue = options.interval or "1d", ""
    if vendor == "ccxt":
        venue, _, names = names.partition(":")
    tickers = [ticker.strip().upper() for ticker in names.split(",")]
    fetch: Callable[[str], pd.DataFrame]
    if vendor == "ccxt":
        fetch = partial(crypto.Exchange(venue).fetch, interval=interval, since=options.since, until=options.until)
    elif vendor == "alpaca":
        fetch = alpaca.fetch(tickers, interval, options.since, options.until)
    else:
        fetch = partial(yahoo.fetch, interval=interval, until=options.until, afresh=options.growing)
    tables: list[Table | NoTable] = []
    for ticker in tickers:
        is_shared = (
            venue
            and sum(ticker in re.split(r"[\s,]+", other.upper().split(":", 2)[-1]) for other in options.tickers) > 1
        )
        symbol = f"{ticker}.{venue.lower()}" if is_shared else ticker
        try:
            frame = fetch(ticker)
        except UnknownTicker as error:
            error.symbol = symbol
            tables.append(error)
            continue
        # Futures and currencies, such as ES=F and EURUSD=X, trade long past the close that their zone suggests.
        if "=" in ticker and is_daily(wall_times(frame.index)):
            frame = frame.tz_localize(None)
        # Yahoo adjusts a stock's plain closes for splits, of which indices, futures, currencies and coins have none.
        is_stock = vendor == "yahoo" and not re.search(r"[=^]|-[A-Z]{3,4}$", ticker)
        tables.append(
            replace(read_frame(frame, ":".join(filter(None, (vendor, venue, ticker))), symbol), adjusted=is_stock)
        )
    return tables


def _in_its_zone(prices: pd.DataFrame, bars: Bars) -> pd.DataFrame:
    known = bars.times.tz is None and bars.utc_offset is not None
    prices = prices.assign(volume=bars.volume)
    if bars.written is not None:
        return prices.set_axis(iso_times(bars.times, False, bars.written))
    return prices.tz_localize(market_zone(bars.utc_offset or 0)) if known else prices


def _demo() -> list[Table | NoTable]:
    """The NASDAQ Composite from 1999 to 2018. Importing arch for it would take longer than the backtest."""
    spec = find_spec("arch")
    if spec is None or spec.origin is None:
        raise DataError("The demo series comes with the arch package. Install it: pip install arch")
    tables = read_path(Path(spec.origin).parent / "data" / "nasdaq" / "nasdaq.csv.gz", DataOptions())
    return [replace(table, name="demo", symbol="NASDAQ") for table in tables if isinstance(table, Table)]


def _named(data: Any, symbol: str) -> Any:
    if isinstance(data, pd.Series) and not (role_of(str(data.name)) or ("",))[0].endswith("close"):
        return data.rename(None)
    return replace(data, symbol=symbol) if isinstance(data, Bars) else data


def _call(reference: str) -> Any:
    source = load(reference)
    try:
        return source() if callable(source) else source
    except WalkfoldError:
        raise
    except Exception as error:
        raise DataError(f"The source {reference} failed with {describe(error)}.") from error
