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
# Yahoo's indices, futures, currencies and coins, such as ^GSPC, ES=F, EURUSD=X and BTC-USD.
_NOT_A_STOCK = re.compile(r"[=^]|-[A-Z]{3,4}$")


def open_source(data: Any, options: DataOptions, symbol: str = "data") -> Iterable[Table | NoTable]:
    """Return the tables of a frame, a mapping of frames, a path, a ticker, the demo or the user's own source.

    Parameters
    ----------
    symbol : str
        The name for a frame's prices. In a list of several, each item's number is appended to it.
    """
    if isinstance(data, Bars):
        return _from_bars(data, options)
    if isinstance(data, pd.DataFrame | pd.Series):
        name = f"the {type(data).__name__}"
        if symbol != "data":
            name += f" {symbol}"
        Budget(name).spend(len(data), 0)
        return [read_frame(data, name, symbol)]
    if isinstance(data, Mapping):
        return _open_each([(str(key), _named(source, str(key))) for key, source in data.items()], options)
    if isinstance(data, list | tuple) and not any(isinstance(source, Number) for source in data):
        if len(data) == 1:
            return _open_each([(symbol, data[0])], options)
        return _open_each([(f"{symbol}{number}", source) for number, source in enumerate(data, 1)], options)
    if isinstance(data, str | PathLike):
        return _from_name(data, options)
    raise ConfigError(f"data cannot be a {type(data).__name__}. Give a DataFrame or Series with dates, or a path.")


def _open_each(sources: list[tuple[str, Any]], options: DataOptions) -> list[Table | NoTable]:
    return [table for symbol, source in sources for table in open_source(source, options, symbol)]


def _from_name(name: str | PathLike[str], options: DataOptions) -> Iterable[Table | NoTable]:
    """Open the demo, a vendor's tickers, a reference to the user's own code, or a path."""
    if name == "demo":
        return _demo()
    if isinstance(name, str) and name.startswith(VENDORS):
        return _by_ticker(name, options)
    path = Path(name).expanduser()
    if isinstance(name, str) and is_reference(name) and not path.exists():
        _, _, attribute = name.rpartition(":")
        return open_source(_call(name), options, attribute)
    return read_path(path, options)


def _from_bars(bars: Bars, options: DataOptions) -> list[Table]:
    """Turn loaded bars back into a table of raw prices and adjusted closes, so that options can be applied to it."""
    raw_prices = bars.to_frame()[["open", "high", "low", "close"]].div(bars.factor, axis=0)
    frame = raw_prices.assign(close=bars.raw_close, adj_close=bars.close)
    frame = frame.assign(**bars.extra).assign(volume=bars.volume)
    frame = _in_its_zone(frame, bars).dropna(axis=1, how="all")
    return [
        replace(table, loaded=True, adjusted=not bars.has_raw_prices, closes_after=bars.closes_after)
        for table in open_source(frame, options, bars.symbol)
        if isinstance(table, Table)
    ]


@contextmanager
def advising_alone(source: Any) -> Iterator[None]:
    """Extend an error that recommends an option with how to give it to this source alone.

    Passed in the usual way, the option would apply to the traded data.
    """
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
            how = "load it with walkfold.load_bars, or correct the frame"
        raise type(error)(f"{error.message}\n{_ALONE}, {how}.") from error


def _by_ticker(source: str, options: DataOptions) -> list[Table | NoTable]:
    """Download ``VENDOR:A,B`` or ``ccxt:EXCHANGE:A,B``. An unknown ticker yields its error in place of a table."""
    vendor, _, names = source.partition(":")
    exchange = ""
    if vendor == "ccxt":
        exchange, _, names = names.partition(":")
    tickers = [ticker.strip().upper() for ticker in names.split(",")]
    fetch = _downloader(vendor, exchange, tickers, options)
    tables: list[Table | NoTable] = []
    for ticker in tickers:
        symbol = ticker
        if exchange and _is_in_several_sources(ticker, options):
            symbol = f"{ticker}.{exchange.lower()}"
        try:
            frame = fetch(ticker)
        except UnknownTicker as error:
            error.symbol = symbol
            tables.append(error)
            continue
        # Futures and currencies, such as ES=F and EURUSD=X, trade long past the close that their zone suggests.
        if "=" in ticker and is_daily(wall_times(frame.index)):
            frame = frame.tz_localize(None)
        # Yahoo adjusts even the plain closes for splits, which only stocks have.
        is_adjusted = vendor == "yahoo" and not _NOT_A_STOCK.search(ticker)
        name = ":".join(part for part in (vendor, exchange, ticker) if part)
        tables.append(replace(read_frame(frame, name, symbol), adjusted=is_adjusted))
    return tables


def _downloader(vendor: str, exchange: str, tickers: list[str], options: DataOptions) -> Callable[[str], pd.DataFrame]:
    """Return a function that gives the bars of one of the tickers."""
    interval = options.interval or "1d"
    if vendor == "ccxt":
        return partial(crypto.Exchange(exchange).fetch, interval=interval, since=options.since, until=options.until)
    if vendor == "alpaca":
        return alpaca.fetch(tickers, interval, options.since, options.until)
    return partial(yahoo.fetch, interval=interval, until=options.until, afresh=options.growing)


def _is_in_several_sources(ticker: str, options: DataOptions) -> bool:
    count = 0
    for source in options.tickers:
        *_, names = source.upper().split(":", 2)
        if ticker in re.split(r"[\s,]+", names):
            count += 1
    return count > 1


def _in_its_zone(frame: pd.DataFrame, bars: Bars) -> pd.DataFrame:
    """Put the bars' UTC offsets into the frame's index, where the reader will find them again."""
    if bars.written is not None:
        return frame.set_axis(iso_times(bars.times, daily=False, clock=bars.written))
    if bars.times.tz is None and bars.utc_offset is not None:
        return frame.tz_localize(market_zone(bars.utc_offset or 0))
    return frame


def _demo() -> list[Table | NoTable]:
    """The NASDAQ Composite from 1999 to 2018. Importing arch for it would take longer than the backtest."""
    spec = find_spec("arch")
    if spec is None or spec.origin is None:
        raise DataError("The demo series comes with the arch package. Install it: pip install arch")
    tables = read_path(Path(spec.origin).parent / "data" / "nasdaq" / "nasdaq.csv.gz", DataOptions())
    return [replace(table, name="demo", symbol="NASDAQ") for table in tables if isinstance(table, Table)]


def _named(data: Any, symbol: str) -> Any:
    """Make a mapping's key win over the name that its value has, unless that names a kind of close."""
    if isinstance(data, pd.Series):
        role, _ = role_of(str(data.name)) or ("", 0)
        if not role.endswith("close"):
            return data.rename(None)
    if isinstance(data, Bars):
        return replace(data, symbol=symbol)
    return data


def _call(reference: str) -> Any:
    source = load(reference)
    try:
        return source() if callable(source) else source
    except WalkfoldError:
        raise
    except Exception as error:
        raise DataError(f"The source {reference} failed with {describe(error)}.") from error
