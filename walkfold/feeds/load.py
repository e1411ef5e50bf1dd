"""Read a source into Bars."""

from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from walkfold.config import DataOptions, takes
from walkfold.errors import ConfigError, DataError, Option, suggestion
from walkfold.feeds.bars import Bars
from walkfold.feeds.checking.clean import clean
from walkfold.feeds.checking.jumps import SPIKE, SPLIT, UNITS, Adjustment, Jump, explain, find_jumps
from walkfold.feeds.checking.splits import Splits, already_adjusted, apply_splits, declared_for
from walkfold.feeds.checking.ticks import without_bad_ticks
from walkfold.feeds.downloading.downloads import NotListed, UnknownTicker
from walkfold.feeds.findings import Finding, bar_findings
from walkfold.feeds.inspection import Reading
from walkfold.feeds.market import MarketData
from walkfold.feeds.reading.adjusting import with_adjusted_close
from walkfold.feeds.reading.delisting import with_payout
from walkfold.feeds.reading.merge import merge
from walkfold.feeds.reading.quotes import Quotes, Sheet, read_table
from walkfold.feeds.reading.returns import compounded
from walkfold.feeds.reading.table import NoTable, Table
from walkfold.feeds.resample import check_sessions, resample
from walkfold.feeds.sources import advising_alone, open_source
from walkfold.feeds.times import DAY, show_time, wall_times
from walkfold.utils.arrays import Bools
from walkfold.utils.memory import release_memory

if TYPE_CHECKING:
    from walkfold.config import keywords

# Reading more bars than this frees enough memory to be worth returning to the system.
_MANY_BARS = 200_000
_SYMBOLS_SHOWN = 20
_READING_OPTIONS = [name for name in DataOptions.model_fields if name != "data"]


@takes(DataOptions)
def inspect(data: Any = None, **options: Unpack["keywords.Inspect"]) -> Reading:
    """Read every symbol in a source, and report how it was understood.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        The prices; a list, or a dict by symbol, gives several. By default, the demo series.

    Returns
    -------
    Reading
        Print it for a report. It has each symbol's ``bars``, how the ``tables`` were parsed, and the ``findings``.
        A suspected split is among those, where a run would stop at it.
    """
    return read(DataOptions.parse({"data": data, **options}))


@takes(DataOptions)
def load_bars(data: Any = None, **options: Unpack["keywords.LoadBars"]) -> Bars:
    """Load one symbol's bars, oldest first and adjusted where the source has an adjusted close.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        The prices, or a ticker such as ``yahoo:SPY``. By default, the demo series.

    Returns
    -------
    Bars
        They suit any function that takes `data`, and `BarsFeed`. ``to_frame()`` gives a DataFrame.

    Raises
    ------
    DataError
        If the source is unreadable or ambiguous, holds several symbols, or has a jump that may be a split.
    """
    bars = _read_strictly(DataOptions.parse({"data": data, **options})).bars
    if len(bars) > 1:
        raise DataError(f"The data holds {len(bars)} symbols: {_listing(bars)}. Pick one with {Option('symbols')}.")
    return next(iter(bars.values()))


def load_market(options: DataOptions) -> MarketData:
    """Load every symbol that the options ask for. A jump that they do not settle raises `DataError`."""
    return _read_strictly(options).market(getattr(options, "strategy", None) is not None)


def _read_strictly(options: DataOptions) -> Reading:
    """Read the data, and stop at any jump that may not be a real move."""
    if isinstance(options.data, Bars) and not any(getattr(options, name) for name in _READING_OPTIONS):
        return Reading({options.data.symbol: options.data}, [], [])
    reading = read(options)
    if sum(map(len, reading.bars.values())) > _MANY_BARS:
        release_memory()
    if reading.jumps:
        raise DataError(explain(reading.jumps, len(reading.bars) > 1))
    return reading


def read(options: DataOptions, known: Collection[str] = ()) -> Reading:
    """Read every symbol that the options ask for. Jumps that they do not settle are reported, not raised.

    The bars of a growing source come back unchecked and not resampled, since the last of them may be unfinished.

    Parameters
    ----------
    known : collection of str
        Symbols that are in use already. Their dated files stay joined, and it is no error if a vendor has dropped one.
    """
    if options.interval and not options.takes_interval:
        raise ConfigError(
            f"{Option('interval')} applies only to data fetched by ticker. For a file, use {Option('resample')}."
        )
    sheets, findings = read_sheets(options, known)
    merged, merge_findings = merge([quotes for sheet in sheets for quotes in sheet.quotes], known)
    chosen = _choose(merged, _still_listed(options.symbols, findings))
    several = len(chosen) > 1
    _check_symbol_prefixes(options, merged, several)
    reading = Reading({}, [sheet.facts for sheet in sheets], findings + merge_findings)
    for quotes in chosen:
        quotes, payout_findings = with_payout(compounded(quotes))
        quotes, adjustment_findings = with_adjusted_close(quotes)
        bars, row_findings = clean(quotes)
        if bars is not None:
            _add_symbol(reading, bars, quotes, row_findings + adjustment_findings + payout_findings, several)
        elif options.symbols or not several:
            raise _no_bars(quotes)
        else:
            message = "There are no prices, so the symbol is left out."
            reading.findings.append(Finding("no_bars", 0, message, quotes.symbol))
    if not chosen:
        raise DataError(findings[0].message)
    if not reading.bars:
        raise _no_bars(chosen[0])
    return reading


def _still_listed(symbols: tuple[str, ...] | None, findings: list[Finding]) -> tuple[str, ...] | None:
    """Return the symbols that were asked for, less those that their vendor has dropped."""
    if symbols is None:
        return None
    unlisted = {str(finding.symbol).lower() for finding in findings if finding.kind in ("unlisted", "delisted")}
    return tuple(symbol for symbol in symbols if symbol.lower() not in unlisted)


def _add_symbol(reading: Reading, bars: Bars, quotes: Quotes, findings: list[Finding], several: bool) -> None:
    """Apply one symbol's declared splits, check its prices, resample it, and enter it in the reading."""
    options = quotes.options
    covered = _covered(bars, quotes)
    adjustment = _adjustment(quotes, covered)
    reading.adjustments[bars.symbol] = adjustment
    splits = _splits_to_apply(bars, quotes, covered)
    if quotes.paid_out_on is not None:
        # A ratio of 1 says that the move to the delisting payout is real.
        splits[quotes.paid_out_on] = 1.0
    bars = apply_splits(replace(bars, closes_after=quotes.closes_after), splits)
    if not options.growing:
        bars, tick_findings = without_bad_ticks(bars, splits)
        jumps = _unexplained_jumps(bars, quotes, adjustment, splits)
        reading.jumps.extend(jumps)
        jump_findings = [jump.finding(several) for jump in jumps]
        bars = _resampled(bars, options)
        findings = [*findings, *tick_findings, *jump_findings, *bar_findings(bars)]
    reading.bars[bars.symbol] = replace(
        bars,
        has_raw_prices=bars.has_raw_prices and not (options.adjusted or quotes.adjusted),
        findings=tuple(finding.message for finding in findings if finding.affects_run),
    )
    reading.findings.extend(findings)


def _unexplained_jumps(bars: Bars, quotes: Quotes, adjustment: Adjustment, splits: Splits) -> list[Jump]:
    """Find the suspect jumps, less those that the source itself confirms as real."""
    jumps = find_jumps(bars, adjustment, splits)
    if jumps:
        covered = _covered(bars, quotes)
        confirmed_kinds = [SPLIT]
        if "total_return" in quotes.rows:
            # A total return also confirms a move that might have been a change of units.
            confirmed_kinds.append(UNITS)
        jumps = [jump for jump in jumps if not (jump.kind in confirmed_kinds and covered[jump.bar])]
    if quotes.loaded:
        jumps = [jump for jump in jumps if jump.kind != SPIKE]
    return jumps


def _check_symbol_prefixes(options: DataOptions, symbols: dict[str, Quotes], several: bool) -> None:
    """Check the ``SYMBOL@`` of each entry of `splits` and `drop`. Among several symbols, a split must have one."""
    for key in options.splits or ():
        symbol, _, _ = key.rpartition("@")
        if (symbol or several) and symbol.lower() not in map(str.lower, symbols):
            raise ConfigError(f"{Option('splits', key)}: write SYMBOL@DATE=RATIO, with one of {_listing(symbols)}.")
    for key in options.drop or ():
        symbol, _, _ = key.rpartition("@")
        if symbol and symbol.lower() not in map(str.lower, symbols):
            raise ConfigError(f"{Option('drop', key)}: write SYMBOL@DATE, with one of {_listing(symbols)}.")


def _covered(bars: Bars, quotes: Quotes) -> Bools:
    """Mark the bars whose return is known to be adjusted for any split."""
    if quotes.covered_days is None:
        return np.full(len(bars), quotes.has_adjusted_close)
    return np.isin(wall_times(bars.local_times) // DAY, quotes.covered_days)


def _adjustment(quotes: Quotes, covered: Bools) -> Adjustment:
    if quotes.options.adjusted or quotes.loaded:
        return Adjustment.STATED
    if quotes.has_adjusted_close and covered[1:].all():
        return Adjustment.CLOSE
    return Adjustment.NONE


def _splits_to_apply(bars: Bars, quotes: Quotes, covered: Bools) -> dict[int, float]:
    """Return the declared splits that are still to be applied, so that none is applied twice.

    Declaring one that the adjusted close reflects already is an error, except in a growing source: a paper account
    keeps its splits, and a later export may have caught up with them.
    """
    options = quotes.options
    splits = declared_for(bars.symbol, options.splits)
    adjusted_days = already_adjusted(bars, splits, covered)
    if not options.growing and not quotes.has_adjusted_close:
        # If the date is wrong, the jump that this leaves will say so.
        return splits
    if adjusted_days and not options.growing:
        raise ConfigError(
            f"{Option('splits')}: {bars.symbol} has an adjusted close, which shows no such jump on "
            f"{show_time(adjusted_days[0])}.\n"
            f"Leave that split out, or use the raw prices with {Option('columns', 'close=NAME')}."
        )
    return {day: ratio for day, ratio in splits.items() if day not in adjusted_days}


def _resampled(bars: Bars, options: DataOptions) -> Bars:
    if not options.resample:
        return bars
    if not options.tz:
        check_sessions(bars, options.resample)
    return resample(bars, options.resample)


def read_sheets(options: DataOptions, known: Collection[str] = ()) -> tuple[list[Sheet], list[Finding]]:
    """Parse every table of a source, and say which files and rows were skipped.

    Parameters
    ----------
    known : collection of str
        A ticker that its vendor does not know is an error, unless it is one of these.
    """
    sheets: list[Sheet] = []
    skipped: list[NoTable] = []
    sources = options.each_source()
    several = len(sources) > 1
    for number, (source, source_options) in enumerate(sources, 1):
        if options.growing and source_options.resample != options.resample:
            raise ConfigError(
                f"{source}: an account resamples all of its sources alike. Give {Option('resample')} once, for all."
            )
        default_symbol = f"data{number}" if several else "data"
        with advising_alone(source) if several else nullcontext():
            tables = open_source(source, source_options, default_symbol)
            source_sheets, source_skipped = _read_tables(tables, source_options, known)
        if source_sheets and source_options.symbols != options.symbols:
            source_sheets = only_symbols(source_sheets, source_options.symbols)
        sheets += source_sheets
        skipped += source_skipped
    if not sheets:
        raise skipped[0] if skipped else DataError("The data holds no tables.")
    findings = [_skip_finding(reason) for reason in skipped]
    for sheet in sheets:
        findings += sheet.findings
    return sheets, findings


def _read_tables(
    tables: Iterable[Table | NoTable], options: DataOptions, known: Collection[str]
) -> tuple[list[Sheet], list[NoTable]]:
    """Parse one source's tables. Return their sheets, and the reason for each table that was skipped."""
    sheets = []
    skipped = []
    for table in tables:
        try:
            if isinstance(table, NoTable):
                raise table
            sheets += read_table(table, options)
        except NoTable as reason:
            if isinstance(reason, UnknownTicker) and reason.symbol not in known:
                raise
            skipped.append(reason)
        except DataError as error:
            is_worksheet = isinstance(table, Table) and "sheet" in table.facts and table.name.endswith("]")
            if is_worksheet and not options.sheet:
                raise DataError(
                    f"{error.message}\nTo read another sheet alone, pass {Option('sheet', 'NAME')}."
                ) from error
            raise
    return sheets, skipped


def only_symbols(sheets: list[Sheet], symbols: tuple[str, ...] | None) -> list[Sheet]:
    """Keep only these symbols in one source's sheets, or all with None. A symbol that they lack is an error."""
    available = {quotes.symbol: quotes for sheet in sheets for quotes in sheet.quotes}
    wanted = {quotes.symbol for quotes in _choose(available, symbols)}
    return [replace(sheet, quotes=[quotes for quotes in sheet.quotes if quotes.symbol in wanted]) for sheet in sheets]


def _skip_finding(reason: NoTable) -> Finding:
    if isinstance(reason, UnknownTicker):
        kind = "delisted" if isinstance(reason, NotListed) else "unlisted"
        return Finding(kind, 1, str(reason), reason.symbol)
    return Finding("skipped_file", 1, "Skipped: " + str(reason).splitlines()[0])


def _choose(available: dict[str, Quotes], symbols: tuple[str, ...] | None) -> list[Quotes]:
    """Pick symbols by their exact name or, failing that, in any letter case. None picks all."""
    if symbols is None:
        return list(available.values())
    by_name = {name.lower(): quotes for name, quotes in available.items()} | available
    for symbol in symbols:
        if symbol not in by_name and symbol.lower() not in by_name:
            hint = suggestion(symbol, available)
            raise DataError(f"{Option('symbols')}: the data has no {symbol}.{hint} It holds {_listing(available)}.")
    return [by_name.get(symbol) or by_name[symbol.lower()] for symbol in symbols]


def _listing(symbols: dict[str, Any]) -> str:
    text = ", ".join(list(symbols)[:_SYMBOLS_SHOWN])
    if len(symbols) > _SYMBOLS_SHOWN:
        text += ", ..."
    return text


def _no_bars(quotes: Quotes) -> DataError:
    if not (quotes.options.since or quotes.options.until):
        return DataError(f"{quotes.symbol} has no prices. Check the export, or pick another symbol.")
    times = quotes.rows["time"]
    return DataError(
        f"{quotes.symbol} has no prices between {Option('since')} and {Option('until')}; its rows run from "
        f"{show_time(times.min())} to {show_time(times.max())}.\n"
        "Widen those dates."
    )
