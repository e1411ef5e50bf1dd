"""From one symbol's rows to Bars: filter, sort, validate and adjust. No price is ever invented."""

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
from walkfold.utils.arrays import read_only

# Returns change sign on more than this share of rows. A price that goes below zero does so far less often.
_SIGN_CHANGES = 0.1
_OPEN_HIGH_LOW = ("open", "high", "low")


def clean(quotes: Quotes) -> tuple[Bars | None, list[Finding]]:
    """Return a symbol's bars, or None if it has none between the dates, and what was odd in its rows.

    Rows without a close, an unfinished last week or month, and exact repeats are dropped and reported. A cell that is
    not a number, conflicting repeats and a close that is not positive are errors.
    """
    rows = rows_wanted(quotes)
    _check_numbers(quotes, rows)
    if not rows["time"].is_monotonic_increasing:
        rows = rows.sort_values("time", kind="stable")
    close_roles = [role for role in ("close", "adj_close") if role in rows and rows[role].notna().any()]
    if not close_roles:
        return None, []
    findings = list(_missing_closes(quotes, rows, close_roles))
    rows = _select(rows, ~_lacks_close(rows, close_roles))
    if not quotes.loaded and _ends_unfinished(rows):
        message = f"The last row, {quotes.where(rows.iloc[-1])}, is an unfinished week or month, and is left out."
        findings.append(Finding("unfinished", 1, message, quotes.symbol, affects_run=True))
        rows = rows[:-1]
    if quotes.options.resample and _are_trades(rows):
        rows = _merge_simultaneous_trades(rows, is_newest_first=quotes.rows["time"].is_monotonic_decreasing)
    if quotes.options.growing:
        rows = rows.drop_duplicates("time", keep="last")
    else:
        rows, repeat_findings = _without_repeats(quotes, rows)
        findings += repeat_findings
    if rows.empty:
        return None, []
    _refuse_non_positive(quotes, rows, close_roles)
    findings += _unusable_prices(quotes, rows)
    scaled_like = close_roles[0]
    if len(close_roles) == 2 and _open_is_adjusted(rows):
        scaled_like = "adj_close"
        message = "The open, high and low are adjusted already, though the close is not. They are taken as they are."
        findings.append(Finding("adjusted_open", len(rows), message, quotes.symbol, affects_run=True))
    return _as_bars(quotes.symbol, rows, close_roles, scaled_like), findings


def rows_wanted(quotes: Quotes) -> pd.DataFrame:
    """Apply the options `tz`, `drop`, `since` and `until` to a symbol's rows."""
    rows = quotes.rows
    options = quotes.options
    if options.tz:
        rows = rows.assign(time=_localised(quotes, options.tz)).drop(columns="written", errors="ignore")
    for key in options.drop or ():
        symbol, _, moment = key.rpartition("@")
        if symbol.lower() in ("", quotes.symbol.lower()):
            rows = _select(rows, ~_within(rows, moment, moment))
    if options.since or options.until:
        rows = _select(rows, _within(rows, options.since, options.until))
    return rows


def _check_numbers(quotes: Quotes, rows: pd.DataFrame) -> None:
    if "problem" not in rows:
        return
    bad = rows[rows["problem"].notna()]
    if not bad.empty:
        raise DataError(
            f"{quotes.where(bad.iloc[0])}: {bad['problem'].iloc[0]}, which is not a number.\n"
            f"Correct it, or cut the data with {Option('since')} or {Option('until')}."
        )


def _lacks_close(rows: pd.DataFrame, close_roles: list[str]) -> np.ndarray:
    """Mark the rows in which any of the closes is missing, and so makes their sum NaN."""
    return np.asarray(np.isnan(sum(rows[role].to_numpy() for role in close_roles)))


def _select(rows: pd.DataFrame, keep: pd.Series | np.ndarray) -> pd.DataFrame:
    """Filter rows, without a copy if all are kept."""
    if keep.all():
        return rows
    return rows[keep]


def _ends_unfinished(rows: pd.DataFrame) -> bool:
    """Tell whether the last of some weekly or longer bars is a period still in progress.

    The latest 60 rows must be evenly spaced. The last is unfinished if it falls in the same calendar period as the
    one before, or comes much sooner than usual.
    """
    days = wall_times(pd.DatetimeIndex(rows["written" if "written" in rows else "time"].array[-60:])) // DAY
    all_gaps = np.diff(days).tolist()
    if len(all_gaps) < 5:
        return False
    *gaps, last_gap = all_gaps
    usual_gap = float(np.median(gaps))
    if usual_gap < 7 or last_gap == gaps[-1]:
        return False
    is_regular = np.abs(np.subtract(gaps, usual_gap)) <= max(1, usual_gap / 7)
    if np.mean(is_regular) < 0.9:
        return False
    times = pd.to_datetime(days * DAY)
    unit = period_unit(times[:-1])
    shares_period = unit is not None and times[-1].to_period(unit) == times[-2].to_period(unit)
    is_repeat = rows["time"].iloc[-1] == rows["time"].iloc[-2]
    return not is_repeat and (shares_period or last_gap < 0.8 * usual_gap)


def _localised(quotes: Quotes, zone: str) -> pd.DatetimeIndex:
    """Convert the times to a zone or, if they have none, read them as its local times. Plain dates stay as they are."""
    times = pd.DatetimeIndex(quotes.rows["time"])
    if times.tz is not None:
        return times.tz_convert(zone)
    if is_daily(np.unique(wall_times(times))):
        return times
    # When clocks go back an hour comes twice, and its first pass is the one in summer time.
    earlier_pass = "first" if times[0] <= times[-1] else "last"
    is_summer_time = ~times.duplicated(keep=earlier_pass)
    local = times.tz_localize(zone, ambiguous=is_summer_time, nonexistent="NaT")
    if local.hasnans:
        row = quotes.rows.iloc[int(np.argmax(local.isna()))]
        raise DataError(
            f"{quotes.where(row)}: {row['time']} does not exist in {zone}, where clocks went forward.\n"
            "Give the time zone that the file's times are written in."
        )
    return local


def _within(rows: pd.DataFrame, since: str | None, until: str | None) -> np.ndarray:
    """Mark the rows from the start of `since` to the end of `until`, each an ISO year, month, date or time."""
    times = pd.DatetimeIndex(rows["time"])
    written = written_times(rows)
    daily = is_daily(np.unique(written))

    def clock_of(moment: str) -> np.ndarray:
        # A moment with an offset is an instant. Any other is on the clock that was written.
        if pd.Timestamp(moment).tz and not daily:
            return wall_times(times)
        return written

    keep = np.ones(len(rows), dtype=bool)
    if since:
        start, _ = moment_span(since, times.tz, daily)
        keep &= clock_of(since) >= start
    if until:
        _, end = moment_span(until, times.tz, daily)
        keep &= clock_of(until) <= end
    return keep


def _missing_closes(quotes: Quotes, rows: pd.DataFrame, close_roles: list[str]) -> Iterator[Finding]:
    """Report the rows without a close. Only those between two prices affect a run, so they take precedence."""
    is_absent = _lacks_close(rows, close_roles)
    present = np.flatnonzero(~is_absent)
    if not is_absent.any() or not len(present):
        return
    absent = np.flatnonzero(is_absent)
    inside = absent[(present[0] < absent) & (absent < present[-1])]
    if len(inside):
        reported = inside
        where = ""
    else:
        reported = absent
        where = " before the first price or after the last"
    first = quotes.where(rows.iloc[reported[0]])
    message = f"{counted(len(reported), 'row')} without a close{where} skipped; the first is {first}."
    yield Finding("missing_close", len(reported), message, quotes.symbol, affects_run=len(inside) > 0)


def _are_trades(rows: pd.DataFrame) -> bool:
    """Tell whether rows are single trades, which have one price each and share an instant now and then.

    The closes of two symbols, mixed in one table, would share every instant.
    """
    if {"open", "high", "low", "adj_close"} & set(rows) or rows["time"].is_unique:
        return False
    counts = rows["time"].value_counts()
    return counts.nunique() > 1 and not is_daily(np.sort(wall_times(pd.DatetimeIndex(counts.index))))


def _merge_simultaneous_trades(rows: pd.DataFrame, is_newest_first: bool) -> pd.DataFrame:
    """Merge the trades of each instant into a bar that closes on the last of them."""
    if is_newest_first:
        rows = rows[::-1].sort_values("time", kind="stable")
    instants = rows.groupby("time", sort=False)
    prices = instants["close"]
    merged = {"open": prices.transform("first"), "high": prices.transform("max"), "low": prices.transform("min")}
    if "volume" in rows:
        merged["volume"] = instants["volume"].transform("sum")
    return rows.assign(**merged).drop_duplicates("time", keep="last")


def _without_repeats(quotes: Quotes, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    """Drop each row that repeats the time and prices of the one before. One with other prices is an error."""
    stamps = pd.DatetimeIndex(rows["time"]).asi8
    repeats = np.flatnonzero(np.diff(stamps) == 0) + 1
    if not len(repeats):
        return rows, []
    roles = [role for role in PRICE_ROLES if role in rows]
    prices = rows[roles].fillna(0).to_numpy()
    differs = prices[repeats] != prices[repeats - 1]
    # A live quote may repeat the last bar with another range.
    is_last_bar = stamps[repeats] == stamps[-1]
    differs[is_last_bar] &= [role not in ("high", "low") for role in roles]
    conflicts = repeats[differs.any(axis=1)]
    if len(conflicts):
        raise _conflict_error(quotes, rows, conflicts[0])
    message = f"{counted(len(repeats), 'repeated row')} dropped; the first is {quotes.where(rows.iloc[repeats[0]])}."
    is_first = np.diff(stamps, prepend=stamps[0] - 1) != 0
    return rows[is_first], [Finding("duplicates", len(repeats), message, quotes.symbol)]


def _conflict_error(quotes: Quotes, rows: pd.DataFrame, position: int) -> DataError:
    """Make the error for a row that has the time of the one before, but other prices."""
    earlier = rows.iloc[position - 1]
    later = rows.iloc[position]
    message = (
        f"{quotes.where(later)}: {show_time(later['time'])} is a duplicate of {quotes.where(earlier)}, with other "
        "prices.\n"
        "Remove one of them. If they are different symbols or times of day, name that column with "
        f"{Option('columns', 'symbol=NAME')} or time=NAME."
    )
    if _are_trades(rows):
        message += f" If they are trades, make bars of them, as with {Option('resample', '1min')}."
    times = pd.DatetimeIndex(rows["time"])
    if np.any(times.asi8 % DAY) and times.tz is None:
        message += f" If clocks went back then, give {Option('tz')}."
    return DataError(message)


def _refuse_non_positive(quotes: Quotes, rows: pd.DataFrame, close_roles: list[str]) -> None:
    """Refuse a close of zero or less, or another price below zero, with advice that fits how many there are."""
    other_roles = [role for role in _OPEN_HIGH_LOW if role in rows]
    for role in close_roles + other_roles:
        prices = rows[role].to_numpy()
        is_close = role in close_roles
        # Vendors write 0 for an open, high or low that they do not have.
        is_bad = prices <= 0 if is_close else prices < 0
        if not is_bad.any():
            continue
        bad = rows[is_bad]
        row = bad.iloc[0]
        advice = f"Cut the data with {Option('since')} or {Option('until')}."
        if is_close and np.mean(np.diff(prices > 0)) > _SIGN_CHANGES and len(bad) > 1:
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
    """Report the opens, highs and lows that are missing or zero."""
    for role in _OPEN_HIGH_LOW:
        if role not in rows:
            continue
        prices = rows[role].to_numpy()
        for kind, word, bad in (("missing", "no", np.isnan(prices)), ("zero", "a zero", prices == 0)):
            if count := int(bad.sum()):
                effect = " Orders fill at the close on those bars." if role == "open" else ""
                first = quotes.where(rows.iloc[int(bad.argmax())])
                message = f"{counted(count, 'bar')} with {word} {role}; the first is {first}.{effect}"
                yield Finding(f"{kind}_{role}", count, message, quotes.symbol, affects_run=role == "open")


def _open_is_adjusted(rows: pd.DataFrame) -> bool:
    """Tell whether the open, high and low are on the scale of the adjusted close, and not that of the raw one.

    This is a sign test at three standard deviations, on the bars whose range holds just one of the two closes.
    Without a high and low, the range is three median returns either side of the open.
    """
    if "open" not in rows:
        return False
    if "high" in rows and "low" in rows:
        low, high = rows["low"], rows["high"]
    else:
        reach = 1 + 3 * rows["adj_close"].pct_change().abs().median()
        low = rows["open"] / reach
        high = rows["open"] * reach
    raw_fits = rows["close"].between(low, high)
    adjusted_fits = rows["adj_close"].between(low, high)
    in_favour = (adjusted_fits & ~raw_fits).sum()
    against = (raw_fits & ~adjusted_fits).sum()
    return bool(in_favour - against > 3 * np.sqrt(in_favour + against))


def _as_bars(symbol: str, rows: pd.DataFrame, close_roles: list[str], scaled_like: str) -> Bars:
    """Build adjusted bars from valid rows.

    Parameters
    ----------
    close_roles : list of str
        Those of ``close`` and ``adj_close`` that have values, in that order. A lone one is both raw and adjusted.
    scaled_like : str
        The one on whose scale the source gives the open, high and low.
    """
    # `Bars` shares an array that nobody can change, and copies any other.
    closes = {role: read_only(np.array(rows[role], np.float64)) for role in close_roles}
    raw_close = closes[close_roles[0]]
    close = closes[close_roles[-1]]
    factor = close / closes[scaled_like]
    unknown = read_only(np.full(len(rows), np.nan))

    def column(role: str) -> np.ndarray:
        return np.asarray(rows[role]) if role in rows else unknown

    def adjusted(role: str) -> np.ndarray:
        if role not in rows:
            return unknown
        prices = column(role)
        return read_only(np.where(prices > 0, prices * factor, np.nan))

    open_, high, low = map(adjusted, _OPEN_HIGH_LOW)
    if close_roles == ["adj_close"]:
        in_range = (low <= close * 1.001) & (close <= high * 1.001)
        if np.mean(in_range) < 0.99:
            # The other prices may be raw, and without a raw close there is no factor to scale them by.
            open_ = high = low = unknown
    times, written, utc_offset = _bar_times(rows)
    return Bars(
        symbol,
        times,
        open=open_,
        high=high,
        low=low,
        close=close,
        volume=column("volume"),
        raw_close=raw_close,
        utc_offset=utc_offset,
        written=written,
        extra=_extra_columns(rows),
        has_raw_prices="close" in close_roles,
    )


def _bar_times(rows: pd.DataFrame) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex | None, float | None]:
    """Return the `times`, `written` and `utc_offset` of `Bars`. Daily bars take the dates that were written."""
    times = pd.DatetimeIndex(rows["time"])
    if "written" not in rows:
        return as_bar_times(times), None, market_offset(times, times.tz)
    written = pd.DatetimeIndex(rows["written"])
    utc_offset = market_offset(written, times.tz)
    if is_daily(wall_times(written)):
        return as_bar_times(written), None, utc_offset
    return as_bar_times(times), written, utc_offset


def _extra_columns(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    names = [name for name in rows if name.startswith(EXTRA) and rows[name].notna().any()]
    return {name.removeprefix(EXTRA): rows[name].to_numpy(dtype=np.float64) for name in names}
