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
from walkfold.feeds.checking.jumps import SPIKE, SPLIT, UNITS, Adjustment, explain, find_jumps
from walkfold.feeds.checking.splits import allowed_for, apply_splits, declared_for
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

_MANY_BARS = 200_000
_READING_OPTIONS = [name for name in DataOptions.model_fields if name != "data"]


@takes(DataOptions)
def inspect(data: Any = None, **options: Unpack["keywords.Inspect"]) -> Reading:
    """Read every symbol in a source, and report how it was understood.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        The prices; a list, or a dict by symbol, gives several. By default, the demo series.
    """
    return read(DataOptions.parse({"data": data, **options}))


@takes(DataOptions)
def load_bars(data: Any = None, **options: Unpack["keywords.LoadBars"]) -> Bars:
    """Load one symbol's bars, oldest first and adjusted where the source has an adjusted close.

    Parameters
    ----------
    data : DataFrame, Series, path or str, optional
        By default, the demo series.

    Raises
    ------
    DataError
        If the source is unreadable or ambiguous, naming the line and the way out.
    """
    bars = _trusted(DataOptions.parse({"data": data, **options})).bars
    if len(bars) > 1:
        raise DataError(f"The data holds {len(bars)} symbols: {_listing(bars)}. Pick one with {Option('symbols')}.")
    return next(iter(bars.values()))


def load_market(options: DataOptions) -> MarketData:
    """Load every symbol that the options ask for.

    Parameters
    ----------
    options : DataOptions
        The source and how to read it. A jump that they do not settle raises DataError.
    """
    return _trusted(options).market()


def _trusted(options: DataOptions) -> Reading:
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
    """Read every symbol that the options ask for.

    The bars of a growing source come back unchecked and not resampled, since the last of them may be unfinished.

    Parameters
    ----------
    options : DataOptions
        The source and how to read it. Jumps that they do not settle are reported, not raised.
    known : collection of str
        Symbols that are in use already. Dated files stay joined under such a one, and a vendor may have dropped it.
    """
    if options.interval and not options.takes_interval:
        raise ConfigError(
            f"{Option('interval')} applies only to data fetched by ticker. For a file, use {Option('resample')}."
        )
    sheets, findings = read_sheets(options, known)
    merged, joins = merge([quotes for sheet in sheets for quotes in sheet.quotes], known)
    unlisted = {str(finding.symbol).lower() for finding in findings if finding.kind in ("unlisted", "delisted")}
    chosen = _choose(
        merged, options.symbols and tuple(name for name in options.symbols if name.lower() not in unlisted)
    )
    several = len(chosen) > 1
    _check_owners(options, merged, several)
    reading = Reading({}, [sheet.facts for sheet in sheets], findings + joins)
    for quotes in chosen:
        quotes, delisting = with_payout(compounded(quotes))
        quotes, notes = with_adjusted_close(quotes)
        bars, found = clean(quotes)
        if bars is not None:
            _add(reading, bars, quotes, found + notes + delisting, several)
        elif options.symbols or not several:
            raise _no_bars(quotes)
        else:
            message = "There are no prices, so the symbol is left out."
            reading.findings.append(Finding("no_bars", 0, message, quotes.symbol))
    if not reading.bars:
        raise _no_bars(chosen[0]) if chosen else DataError(findings[0].message)
    return reading


def _add(reading: Reading, bars: Bars, quotes: Quotes, findings: list[Finding], several: bool) -> None:
    """Apply one symbol's declared splits, check its prices, resample it, and enter it in the reading."""
    options = quotes.options
    covered = _covered(bars, quotes)
    adjustment = reading.adjustments[bars.symbol] = _adjustment(quotes, covered)
    splits = _splits_to_apply(bars, quotes, covered)
    if quotes.paid_out_on is not None:
        splits[quotes.paid_out_on] = 1.0
    bars = apply_splits(replace(bars, closes_after=quotes.closes_after), splits)
    if not options.growing:
        bars, ticks = without_bad_ticks(bars, splits)
        jumps = find_jumps(bars, adjustment, splits)
        if jumps:
            covered = _covered(bars, quotes)
            # A total return also bears out a move that might have been a change of units.
            settled = (SPLIT, UNITS) if "total_return" in quotes.rows else (SPLIT,)
            jumps = [jump for jump in jumps if not (jump.kind in settled and covered[jump.bar])]
        if quotes.loaded:
            jumps = [jump for jump in jumps if jump.kind != SPIKE]
        reading.jumps.extend(jumps)
        bars = _resampled(bars, options)
        findings = [*findings, *ticks, *(jump.finding(several) for jump in jumps), *bar_findings(bars)]
    reading.bars[bars.symbol] = replace(
        bars,
        has_raw_prices=bars.has_raw_prices and not (options.adjusted or quotes.adjusted),
        findings=tuple(finding.message for finding in findings if finding.affects_run),
    )
    reading.findings.extend(findings)


def _check_owners(options: DataOptions, symbols: dict[str, Quotes], several: bool) -> None:
    for key in options.splits or ():
        owner = key.rpartition("@")[0]
        if (owner or several) and owner.lower() not in map(str.lower, symbols):
            raise ConfigError(f"{Option('splits', key)}: write SYMBOL@DATE=RATIO, with one of {_listing(symbols)}.")
    for key in options.drop or ():
        owner = key.rpartition("@")[0]
        if owner and owner.lower() not in map(str.lower, symbols):
            raise ConfigError(f"{Option('drop', key)}: write SYMBOL@DATE, with one of {_listing(symbols)}.")


def _covered(bars: Bars, quotes: Quotes) -> Bools:
    """Mark the bars whose move from the one before is known to allow for any split."""
    if quotes.covered_days is None:
        return np.full(len(bars), quotes.has_adjusted_close)
    return np.isin(wall_times(bars.local_times) // DAY, quotes.covered_days)


def _adjustment(quotes: Quotes, covered: Bools) -> Adjustment:
    if quotes.options.adjusted or quotes.loaded:
        return Adjustment.STATED
    return Adjustment.CLOSE if quotes.has_adjusted_close and covered[1:].all() else Adjustment.NONE


def _splits_to_apply(bars: Bars, quotes: Quotes, covered: Bools) -> dict[int, float]:
    """Never adjust twice. An account keeps its splits, and a later export may have caught up with them."""
    options = quotes.options
    splits = declared_for(bars.symbol, options.splits)
    done = allowed_for(bars, splits, covered)
    if not options.growing and not quotes.has_adjusted_close:
        # If the date is wrong, the jump that this leaves will say so.
        return splits
    if done and not options.growing:
        raise ConfigError(
            f"{Option('splits')}: {bars.symbol} has an adjusted close, which shows no such jump on "
            f"{show_time(done[0])}.\n"
            f"Leave that split out, or use the raw prices with {Option('columns', 'close=NAME')}."
        )
    return {day: ratio for day, ratio in splits.items() if day not in done}


def _resampled(bars: Bars, options: DataOptions) -> Bars:
    if not options.resample:
        return bars
    if not options.tz:
        check_sessions(bars, options.resample)
    return resample(bars, options.resample)


def read_sheets(options: DataOptions, known: Collection[str] = ()) -> tuple[list[Sheet], list[Finding]]:
    """Parse every table of a source, and say which files and rows were passed over.

    Parameters
    ----------
    known : collection of str
        A ticker that its vendor does not know is an error, unless it is one of these.
    """
    sheets: list[Sheet] = []
    reasons: list[NoTable] = []
    sources = options.each_source()
    for number, (source, own) in enumerate(sources, 1):
        if options.growing and own.resample != options.resample:
            raise ConfigError(
                f"{source}: an account resamples all of its sources alike. Give {Option('resample')} once, for all."
            )
        with advising_alone(source) if len(sources) > 1 else nullcontext():
            tables = open_source(source, own, f"data{number}" if len(sources) > 1 else "data")
            own_sheets, own_reasons = _read_tables(tables, own, known)
        if own_sheets and own.symbols != options.symbols:
            own_sheets = only_symbols(own_sheets, own.symbols)
        sheets += own_sheets
        reasons += own_reasons
    if not sheets:
        raise reasons[0] if reasons else DataError("The data holds no tables.")
    return sheets, [*map(_skipped, reasons), *(finding for sheet in sheets for finding in sheet.findings)]


def _read_tables(
    tables: Iterable[Table | NoTable], options: DataOptions, known: Collection[str]
) -> tuple[list[Sheet], list[NoTable]]:
    sheets, reasons = [], []
    for table in tables:
        try:
            if isinstance(table, NoTable):
                raise table
            sheets += read_table(table, options)
        except NoTable as reason:
            if isinstance(reason, UnknownTicker) and reason.symbol not in known:
                raise
            reasons.append(reason)
        except DataError as error:
            if isinstance(table, Table) and "sheet" in table.facts and not options.sheet and table.name.endswith("]"):
                raise DataError(
                    f"{error.message}\nTo read another sheet alone, pass {Option('sheet', 'NAME')}."
                ) from error
            raise
    return sheets, reasons


def only_symbols(sheets: list[Sheet], symbols: tuple[str, ...] | None) -> list[Sheet]:
    """Keep the symbols that one source's own options pick.

    Parameters
    ----------
    symbols : tuple of str or None
        One that it lacks is an error. None keeps all.
    """
    held = {quotes.symbol: quotes for sheet in sheets for quotes in sheet.quotes}
    wanted = {quotes.symbol for quotes in _choose(held, symbols)}
    return [replace(sheet, quotes=[quotes for quotes in sheet.quotes if quotes.symbol in wanted]) for sheet in sheets]


def _skipped(reason: NoTable) -> Finding:
    if isinstance(reason, UnknownTicker):
        return Finding("delisted" if isinstance(reason, NotListed) else "unlisted", 1, str(reason), reason.symbol)
    return Finding("skipped_file", 1, "Skipped: " + str(reason).splitlines()[0])


def _choose(found: dict[str, Quotes], symbols: tuple[str, ...] | None) -> list[Quotes]:
    if symbols is None:
        return list(found.values())
    known = {name.lower(): quotes for name, quotes in found.items()} | found
    for symbol in symbols:
        if symbol not in known and symbol.lower() not in known:
            raise DataError(
                f"{Option('symbols')}: the data has no {symbol}.{suggestion(symbol, found)} It holds {_listing(found)}."
            )
    return [known.get(symbol) or known[symbol.lower()] for symbol in symbols]


def _listing(symbols: dict[str, Any]) -> str:
    return ", ".join(list(symbols)[:20]) + (", ..." if len(symbols) > 20 else "")


def _no_bars(quotes: Quotes) -> DataError:
    if not (quotes.options.since or quotes.options.until):
        return DataError(f"{quotes.symbol} has no prices. Check the export, or pick another symbol.")
    times = quotes.rows["time"]
    return DataError(
        f"{quotes.symbol} has no prices between {Option('since')} and {Option('until')}; its rows run from "
        f"{show_time(times.min())} to {show_time(times.max())}.\n"
        "Widen those dates."
    )
