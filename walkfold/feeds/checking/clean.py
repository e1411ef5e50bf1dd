"""From one symbol's rows to Bars: cut, order, judge and adjust. No price is ever invented."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from walkfold.errors import DataError, Option
from walkfold.feeds.bars import Bars
from walkfold.feeds.findings import Finding, counted
from walkfold.feeds.market import period_unit
from walkfold.feeds.reading.names import PRICE_ROLES
from walkfold.feeds.reading.quotes import EXTRA, Quotes, written_times
from walkfold.feeds.times import DAY, as_bar_times, is_daily, market_offset, moment_span, show_time, wall_times

# The share of rows on which returns change their sign at least, and a price that goes below zero does not.
_SIGN_CHANGES = 0.1


def clean(quotes: Quotes) -> tuple[Bars | None, list[Finding]]:
    """Return a symbol's bars, or None if it has none between the dates, and what was odd in its rows."""
    rows = rows_wanted(quotes)
    if "problem" in rows and (bad := rows[rows["problem"].notna()]).size:
        raise DataError(
            f"{quotes.where(bad.iloc[0])}: {bad['problem'].iloc[0]}, which is not a number.\n"
            f"Correct it, or cut the data with {Option('since')} or {Option('until')}."
        )
    if not rows["time"].is_monotonic_increasing:
        rows = rows.sort_values("time", kind="stable")
    closes = [role for role in ("close", "adj_close") if role in rows and rows[role].notna().any()]
    if not closes:
        return None, []
    findings = list(_missing(quotes, rows, closes))
    rows = _kept(rows, ~_lacks(rows, closes))
    if not quotes.loaded and _ends_unfinished(rows):
        message = f"The last row, {quotes.where(rows.iloc[-1])}, is an unfinished week or month, and is left out."
        rows, findings = rows[:-1], [*findings, Finding("unfinished", 1, message, quotes.symbol, affects_run=True)]
    if quotes.options.resample and _are_trades(rows):
        rows = _one_for_each_instant(rows, is_newest_first=quotes.rows["time"].is_monotonic_decreasing)
    if quotes.options.growing:
        rows = rows.drop_duplicates("time", keep="last")
    else:
        rows, repeats = _without_repeats(quotes, rows)
        findings += repeats
    if rows.empty:
        return None, []
    _refuse_non_positive(quotes, rows, closes)
    findings += _unusable_prices(quotes, rows)
    scaled_like = closes[0]
    if len(closes) == 2 and _open_is_adjusted(rows):
        scaled_like = "adj_close"
        message = "The open, high and low are adjusted already, though the close is not. They are taken as they are."
        findings.append(Finding("adjusted_open", len(rows), message, quotes.symbol, affects_run=True))
    return _bars(quotes.symbol, rows, closes, scaled_like), findings


def rows_wanted(quotes: Quotes) -> pd.DataFrame:
    """Return the rows between `since` and `until`, but for those of `drop`, in the zone of `tz`."""
    rows, options = quotes.rows, quotes.options
    if options.tz:
        rows = rows.assign(time=_localised(quotes, options.tz)).drop(columns="written", errors="ignore")
    for key in options.drop or ():
        owner, _, moment = key.rpartition("@")
        if owner.lower() in ("", quotes.symbol.lower()):
            rows = _kept(rows, ~_within(rows, moment, moment))
    if options.since or options.until:
        rows = _kept(rows, _within(rows, options.since, options.until))
    return rows


def _lacks(rows: pd.DataFrame, closes: list[str]) -> np.ndarray:
    return np.asarray(np.isnan(sum(rows[role].to_numpy() for role in closes)))


def _kept(rows: pd.DataFrame, keep: pd.Series | np.ndarray) -> pd.DataFrame:
    return rows if keep.all() else rows[keep]


def _ends_unfinished(rows: pd.DataFrame) -> bool:
    """Tell whether regular weekly or longer bars end in a row that is of the last one's period, or days too early."""
    days = written_times(rows.iloc[-60:]) // DAY
    *gaps, last = np.diff(days).tolist() or [0]
    usual = float(np.median(gaps)) if len(gaps) >= 4 else 0.0
    if usual < 7 or last == gaps[-1] or np.mean(np.abs(np.subtract(gaps, usual)) <= max(1, usual / 7)) < 0.9:
        return False
    times = pd.to_datetime(days * DAY)
    unit = period_unit(times[:-1])
    shares_period = unit is not None and times[-1].to_period(unit) == times[-2].to_period(unit)
    # A row with the very time of the one before is a repeat.
    return bool(rows["time"].iloc[-1] != rows["time"].iloc[-2] and (shares_period or last < 0.8 * usual))


def _localised(quotes: Quotes, zone: str) -> pd.DatetimeIndex:
    times = pd.DatetimeIndex(quotes.rows["time"])
    if times.tz is not None:
        return times.tz_convert(zone)
    if is_daily(np.unique(wall_times(times))):
        return times
    # When clocks go back an hour comes twice, and its first pass is the one in summer time.
    summer = ~times.duplicated(keep="first" if times[0] <= times[-1] else "last")
    local = times.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
    if local.hasnans:
        row = quotes.rows.iloc[int(np.argmax(local.isna()))]
        raise DataError(
            f"{quotes.where(row)}: {row['time']} does not exist in {zone}, where clocks went forward.\n"
            "Give the time zone that the file's times are written in."
        )
    return local


def _within(rows: pd.DataFrame, since: str | None, until: str | None) -> np.ndarray:
    times = pd.DatetimeIndex(rows["time"])
    written = written_times(rows)
    daily = is_daily(np.unique(written))
    keep = np.ones(len(rows), dtype=bool)
    for moment, end, within in ((since, 0, np.greater_equal), (until, 1, np.less_equal)):
        if moment:
            # A moment with an offset is an instant. Any other is on the clock that was written.
            wall = wall_times(times) if pd.Timestamp(moment).tz and not daily else written
            keep &= within(wall, moment_span(moment, times.tz, daily)[end])
    return keep


def _missing(quotes: Quotes, rows: pd.DataFrame, closes: list[str]) -> Iterator[Finding]:
    absent = _lacks(rows, closes)
    present = np.flatnonzero(~absent)
    if not absent.any() or not len(present):
        return
    inside = absent[present[0] : present[-1]].sum()
    first = rows.iloc[present[0] + int(absent[present[0] :].argmax()) if inside else int(absent.argmax())]
    count = int(inside or absent.sum())
    where = "" if inside else " before the first price or after the last"
    message = f"{counted(count, 'row')} without a close{where} skipped; the first is {quotes.where(first)}."
    yield Finding("missing_close", count, message, quotes.symbol, affects_run=bool(inside))


def _are_trades(rows: pd.DataFrame) -> bool:
    """Trades have one price each, and share an instant now and then. Two symbols' closes would share every one."""
    if {"open", "high", "low", "adj_close"} & set(rows) or rows["time"].is_unique:
        return False
    counts = rows["time"].value_counts()
    return counts.nunique() > 1 and not is_daily(np.sort(wall_times(pd.DatetimeIndex(counts.index))))


def _one_for_each_instant(rows: pd.DataFrame, is_newest_first: bool) -> pd.DataFrame:
    """Merge the trades of each instant into a bar that closes on the last of them."""
    if is_newest_first:
        rows = rows[::-1].sort_values("time", kind="stable")
    instants = rows.groupby("time", sort=False)
    merged = {
        role: instants["close"].transform(how) for role, how in (("open", "first"), ("high", "max"), ("low", "min"))
    }
    if "volume" in rows:
        merged["volume"] = instants["volume"].transform("sum")
    return rows.assign(**merged).drop_duplicates("time", keep="last")


def _without_repeats(quotes: Quotes, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    stamps = pd.DatetimeIndex(rows["time"]).asi8
    again = np.flatnonzero(np.diff(stamps) == 0) + 1
    if not len(again):
        return rows, []
    prices = rows[[role for role in PRICE_ROLES if role in rows]].fillna(0).to_numpy()
    changed = prices[again] != prices[again - 1]
    # A live quote may repeat the last bar with another range.
    changed[stamps[again] == stamps[-1]] &= [role not in ("high", "low") for role in PRICE_ROLES if role in rows]
    differs = again[changed.any(axis=1)]
    if len(differs):
        earlier, later = rows.iloc[differs[0] - 1], rows.iloc[differs[0]]
        advice = ""
        if _are_trades(rows):
            advice += f" If they are trades, make bars of them, as with {Option('resample', '1min')}."
        if np.any(stamps % DAY) and rows["time"].dt.tz is None:
            advice += f" If clocks went back then, give {Option('tz')}."
        raise DataError(
            (
                f"{quotes.where(later)}: {show_time(later['time'])} also stands at {quotes.where(earlier)}, with other "
                "prices.\n"
                "Remove one of them. If they are different symbols or times of day, name that column with "
                f"{Option('columns', 'symbol=NAME')} or time=NAME."
            )
            + advice
        )
    message = f"{counted(len(again), 'repeated row')} dropped; the first is {quotes.where(rows.iloc[again[0]])}."
    return rows[np.diff(stamps, prepend=stamps[0] - 1) != 0], [
        Finding("duplicates", len(again), message, quotes.symbol)
    ]


def _refuse_non_positive(quotes: Quotes, rows: pd.DataFrame, closes: list[str]) -> None:
    for role in (*closes, *(role for role in ("open", "high", "low") if role in rows)):
        # Vendors write 0 for an open, high or low that they do not have.
        prices = rows[role].to_numpy()
        if (is_bad := prices <= 0 if role in closes else prices < 0).any():
            bad = rows[is_bad]
            row = bad.iloc[0]
            advice = f"Cut the data with {Option('since')} or {Option('until')}."
            if role in closes and np.mean(np.diff(prices > 0)) > _SIGN_CHANGES and len(bad) > 1:
                advice = f"They look like returns. If they are, pass {Option('values', 'returns')}, or percent."
            elif len(bad) == len(rows):
                advice = "No bar has a positive one. Export unadjusted prices, or prices adjusted by ratio."
            elif len(bad) > 1:
                advice = f"So are {len(bad) - 1:,} more, up to {show_time(bad['time'].iloc[-1])}. {advice}"
            raise DataError(
                f"{quotes.where(row)}: the {role.replace('adj_', 'adjusted ')} on {show_time(row['time'])} is "
                f"{row[role]:g}, and returns need positive prices.\n{advice}"
            )


def _unusable_prices(quotes: Quotes, rows: pd.DataFrame) -> Iterator[Finding]:
    for role in (role for role in ("open", "high", "low") if role in rows):
        prices = rows[role].to_numpy()
        for kind, word, bad in (("missing", "no", np.isnan(prices)), ("zero", "a zero", prices == 0)):
            if count := int(bad.sum()):
                effect = " Orders fill at the close on those bars." if role == "open" else ""
                first = quotes.where(rows.iloc[int(bad.argmax())])
                message = f"{counted(count, 'bar')} with {word} {role}; the first is {first}.{effect}"
                yield Finding(f"{kind}_{role}", count, message, quotes.symbol, affects_run=role == "open")


def _open_is_adjusted(rows: pd.DataFrame) -> bool:
    """Tell whether the bar's other prices go with the adjusted close, by a sign test where only one close fits them."""
    if "open" not in rows:
        return False
    if "high" in rows and "low" in rows:
        low, high = rows["low"], rows["high"]
    else:
        reach = 1 + 3 * rows["adj_close"].pct_change().abs().median()
        low, high = rows["open"] / reach, rows["open"] * reach
    raw_fits, adjusted_fits = (rows[role].between(low, high) for role in ("close", "adj_close"))
    in_favour, against = (adjusted_fits & ~raw_fits).sum(), (raw_fits & ~adjusted_fits).sum()
    return bool(in_favour - against > 3 * np.sqrt(in_favour + against))


def _bars(symbol: str, rows: pd.DataFrame, closes: list[str], scaled_like: str) -> Bars:
    raw, close = rows[closes[0]].to_numpy(), rows[closes[-1]].to_numpy()
    nothing, factor = np.full(len(rows), np.nan), close / rows[scaled_like].to_numpy()
    given = (rows[role].to_numpy() if role in rows else nothing for role in ("open", "high", "low"))
    open_, high, low = (np.where(prices > 0, prices * factor, np.nan) for prices in given)
    if closes == ["adj_close"] and np.mean((low <= close * 1.001) & (close <= high * 1.001)) < 0.99:
        # The other prices may be raw, and without a raw close there is no factor to scale them by.
        open_ = high = low = nothing
    volume = rows["volume"].to_numpy() if "volume" in rows else nothing
    times = pd.DatetimeIndex(rows["time"])
    written = pd.DatetimeIndex(rows["written"]) if "written" in rows else None
    offset = market_offset(times if written is None else written, times.tz)
    if written is not None and is_daily(wall_times(written)):
        times, written = written, None
    numbers = (name for name in rows if name.startswith(EXTRA) and rows[name].notna().any())
    extra = {name.removeprefix(EXTRA): rows[name].to_numpy(dtype=np.float64) for name in numbers}
    times = as_bar_times(times)
    return Bars(symbol, times, open_, high, low, close, volume, raw, (), offset, written, extra, "close" in closes)
