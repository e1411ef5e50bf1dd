"""Which of a source's bars have closed, and when the next one will. Instants are UTC nanoseconds."""

import logging
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.backtest import traded_bars
from walkfold.errors import DataError, Option
from walkfold.feeds import BarFrequency, Bars, MarketData, read
from walkfold.feeds.checking.jumps import Adjustment
from walkfold.feeds.downloading.downloads import renamed
from walkfold.feeds.findings import Finding
from walkfold.feeds.resample import check_sessions, resample
from walkfold.feeds.sessions import Sessions
from walkfold.feeds.times import DAY, HOUR, has_lapsed, iso_time, show_time, wall_times
from walkfold.paper.settings import PaperConfig
from walkfold.paper.trader import PaperSymbol, Trader
from walkfold.paper.vetting import Vetting
from walkfold.portfolio.checks import check_account
from walkfold.portfolio.prices import DELISTED_AFTER
from walkfold.utils import clock
from walkfold.utils.arrays import Ints

logger = logging.getLogger("walkfold")

# How many of the latest bars their frequency is inferred from.
_FREQUENCY_BARS = 2000
_SHORTEST_MONTH = 28 * DAY
# No clock is further behind UTC.
_MAX_UTC_LAG = 12 * HOUR
_MICROSECOND = 1000
PUBLICATION_GRACE = HOUR // 3
"""Vendors publish a bar up to this long after its close."""


def now() -> int:
    return int(clock.current().now().value)


def bar_length(times: pd.DatetimeIndex) -> int:
    """Return the usual gap between bars, in nanoseconds."""
    return BarFrequency.of(wall_times(times[-_FREQUENCY_BARS:])).step


def next_bar_time(times: pd.DatetimeIndex, config: PaperConfig) -> int:
    """Return the local time of the next bar: by the calendar for daily bars that have one, else by their frequency."""
    wall = wall_times(times[-_FREQUENCY_BARS:])
    frequency = BarFrequency.of(wall)
    if config.exchange and frequency.step == DAY:
        dates = Sessions.around(config.exchange, now()).dates
        if dates[0] <= wall[-1] < dates[-1]:
            return int(dates[dates > wall[-1]][0])
    return frequency.next_time(int(wall[-1]))


def start_after(market: MarketData, row: int) -> str:
    """Return the `start` under which the first decision is made at the close of one of a market's rows."""
    just_after = market.times[row] + pd.Timedelta(DAY if market.daily else _MICROSECOND)
    return iso_time(just_after, market.daily)


class Source(NamedTuple):
    """One reading of an account's data: the bars that it may take, and the checks that held others back."""

    market: MarketData
    vetting: Vetting


def closed_bars(config: PaperConfig, state: dict[str, Any] | None, check_jumps: bool = True) -> Source:
    """Read the source, less every bar that may still change or is in doubt.

    `state` is None for a new account. Without `check_jumps`, no jump in the new bars stops the reading.
    """
    handled_until = _handled_until(state)
    facts = state["facts"] if state else {}
    with renamed(_new_tickers(state)):
        reading = read(config, known=handled_until)
    market = reading.market(for_strategy=config.strategy is not None).on_shared_periods()
    vetting = Vetting(config, has_several_symbols=len(reading.bars) > 1, held_before=facts.get("held", {}))
    vetting.delisted = {str(finding.symbol) for finding in reading.findings if finding.kind == "delisted"}
    vetting.unread = _why_unread([symbol for symbol in handled_until if symbol not in reading.bars], reading.findings)

    members = []
    for bars in _without_misdated_bar(market, state, vetting):
        # Fetching by ticker has left the unfinished bar out already, by what the vendor says of the session.
        if not config.tickers:
            bars = _without_unfinished_bars(bars, config.exchange)
        # Bars that are in the journal, or that the user has vouched for, are not checked again.
        accepted_until = (handled_until.get(bars.symbol), facts.get("vouched_until", {}).get(bars.symbol))
        first_new = max((_count_until(bars, pd.Timestamp(end)) for end in accepted_until if end), default=0)
        if not check_jumps:
            first_new = len(bars)
        adjustment = reading.adjustments[bars.symbol]
        if bars.symbol in handled_until and adjustment is not Adjustment.NONE and not config.adjusted:
            # A source may adjust for a split only some days after it.
            adjustment = Adjustment.LAGGING
        if len(bars):
            members.append(vetting.checked(bars, first_new, adjustment))
    if not members:
        raise DataError(
            " ".join(vetting.waiting)
            or f"No bar of the data has closed yet. Check its dates, {Option('tz')} and {Option('calendar')}."
        )

    members = _resampled(members, config, is_opening=state is None)
    vetting.closed_times = {bars.symbol: bars.times for bars in members}
    if state and config.trades_spread:
        # A pair has only the bars that both legs have, so one that has ended would hold up the other for good.
        newest = max(bars.times[-1].value for bars in members)
        members = [bars for bars in members if not has_ended(newest - bars.times[-1].value, facts["step"])]
    traded = traded_bars(config, MarketData(tuple(members), market.notes, market.longer))
    if state is None:
        for finding in check_account(config, traded):
            logger.warning(finding)
    return Source(traded, vetting)


def _why_unread(symbols: list[str], findings: list[Finding]) -> dict[str, str]:
    """Find why a reading lacks some symbols: what it says of each, or of a skipped file that is named after it."""
    reasons = {}
    for symbol in symbols:
        file_name = re.compile(rf"[\s/\\:\[]{re.escape(symbol)}(\.\w+)+\b", re.IGNORECASE)
        for finding in findings:
            if finding.symbol == symbol or (finding.kind == "skipped_file" and file_name.search(finding.message)):
                reasons[symbol] = finding.message.removeprefix("Skipped: ")
    return reasons


def _resampled(members: list[Bars], config: PaperConfig, is_opening: bool) -> list[Bars]:
    """Merge each symbol's bars into coarser ones, if the options ask for that."""
    span = config.resample
    if not span:
        return members
    # An open account cannot change its --tz, and keeps the days that it began with.
    if is_opening and not config.tz:
        for bars in members:
            check_sessions(bars, span)
    return [resample(bars, span, next_bar_time(bars.local_times, config)) for bars in members]


def has_ended(silence: int, step: int) -> bool:
    """Tell whether `silence` nanoseconds without a bar, at a bar length of `step`, are taken for a delisting."""
    return bool(silence / DAY > DELISTED_AFTER and has_lapsed(silence, step))


def _handled_until(state: dict[str, Any] | None) -> dict[str, pd.Timestamp]:
    """Return the end of each symbol's journalled bars. A date stands for the whole day."""
    if state is None:
        return {}
    rest_of_day = pd.Timedelta(DAY - 1 if state["facts"]["step"] >= DAY else 0)
    members = [PaperSymbol(**stored) for stored in state["symbols"] if stored["last"] is not None]
    return {member.symbol: member.times([member.last])[0] + rest_of_day for member in members}


def _new_tickers(state: dict[str, Any] | None) -> dict[str, str]:
    """Map each symbol whose ticker has changed to its new one."""
    if state is None:
        return {}
    members = [PaperSymbol(**stored) for stored in state["symbols"]]
    return {member.symbol: member.new_ticker for member in members if member.new_ticker}


def _count_until(bars: Bars, end: pd.Timestamp) -> int:
    """Count the bars up to a time. Unless both have a time zone, they are compared by the local clock."""
    if end.tz and bars.times.tz:
        return int(np.sum(bars.times <= end))
    return int(np.sum(wall_times(bars.local_times) <= end.tz_localize(None).value))


def _without_misdated_bar(market: MarketData, state: dict[str, Any] | None, vetting: Vetting) -> list[Bars]:
    """Leave out the newest time if it is so far past the rest of the source and the journal that it may be mistyped."""
    members = list(market.members)
    newest = market.times[-1]
    earlier = market.times[:-1]
    previous_times = [time.value for time in (*earlier[-1:], *_handled_until(state).values())]
    if not previous_times or (state is None and len(earlier) < 2):
        return members
    step = state["facts"]["step"] if state else bar_length(earlier)
    gap = newest.value - max(previous_times)
    if not vetting.is_misdated(members, newest, gap, step):
        return members
    return [bars.take(bars.times < newest) for bars in members if bars.times[0] < newest]


def _without_unfinished_bars(bars: Bars, exchange: str | None) -> Bars:
    ends = bar_ends(bars.times, bar_length(bars.times), exchange, bars.utc_offset)
    count = int(np.sum(ends <= now()))
    if count < len(bars):
        hint = "" if exchange else " With --calendar, it would be taken as soon as its session ends."
        logger.info("%s: the bar of %s may not have closed yet.%s", bars.symbol, show_time(bars.times[count]), hint)
    return bars.take(slice(count))


def bar_ends(times: pd.DatetimeIndex, step: int, exchange: str | None, utc_offset: float | None) -> Ints:
    """Return when each bar is sure to have closed, taking its time for its start.

    Parameters
    ----------
    step : int
        The length of a bar, in nanoseconds.
    exchange : str or None
        The calendar of sessions. With None, the ends err on the late side.
    utc_offset : float or None
        The market's hours east of UTC, for daily or longer bars without a calendar.
    """
    starts = np.asarray(times.as_unit("ns").asi8)
    if exchange:
        ends = Sessions.around(exchange, now()).ends(times, step)
    elif step >= DAY:
        # Every exchange has shut by midnight UTC.
        ends = starts + step - int((utc_offset or 0) * HOUR)
    elif times.tz is None:
        ends = starts + step + _MAX_UTC_LAG
    else:
        ends = starts + step
    # Months differ in length.
    margin = 2 * DAY if step >= _SHORTEST_MONTH else 0
    ends = ends + margin
    is_guess = step > DAY or (step < DAY and times.tz is None and not exchange)
    if is_guess:
        # A later bar proves that the one before it has closed.
        ends[:-1] = np.minimum(ends[:-1], now())
    return ends


def last_end(trader: Trader, member: PaperSymbol) -> int:
    """Return when a symbol's latest bar closed."""
    times = member.times([member.last or 0])
    [end] = bar_ends(times, trader.facts["step"], trader.config.exchange, member.utc_offset)
    return int(end)


def count_overdue(last_end: int, step: int, exchange: str, grace: int, limit: int) -> int:
    """Count, up to a limit, the bars after `last_end` that should have come by now.

    `step` is the length of a bar, and `grace` how long after its close one may take to come, both in nanoseconds.
    """
    sessions = Sessions.around(exchange, now())
    end = last_end
    for count in range(limit):
        end = sessions.next_end(end, step)
        if end + grace > now():
            return count
    return limit
