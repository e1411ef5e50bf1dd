"""Which of a source's bars have closed, and when the next one will. Instants are UTC nanoseconds."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.backtest import traded_bars
from walkfold.errors import DataError, Option
from walkfold.feeds import BarFrequency, Bars, MarketData, read
from walkfold.feeds.checking.jumps import Adjustment
from walkfold.feeds.downloading.downloads import renamed
from walkfold.feeds.resample import check_sessions, resample
from walkfold.feeds.sessions import Sessions
from walkfold.feeds.times import DAY, HOUR, has_lapsed, show_time, wall_times
from walkfold.paper.settings import PaperConfig
from walkfold.paper.trader import PaperSymbol
from walkfold.paper.vetting import Vetting
from walkfold.portfolio.checks import check_account
from walkfold.portfolio.prices import DELISTED_AFTER
from walkfold.utils import clock
from walkfold.utils.arrays import Ints

logger = logging.getLogger("walkfold")


def now() -> int:
    return int(clock.current().now().value)


def step_of(times: pd.DatetimeIndex) -> int:
    """Return the usual gap between bars, in nanoseconds."""
    return BarFrequency.of(wall_times(times[-2000:])).step


def following(times: pd.DatetimeIndex, config: PaperConfig) -> int:
    """Return the local time of the next bar: by the calendar for daily bars that have one, else by their frequency."""
    wall = wall_times(times[-2000:])
    frequency = BarFrequency.of(wall)
    if config.exchange and frequency.step == DAY:
        dates = Sessions.around(config.exchange, now()).dates
        if dates[0] <= wall[-1] < dates[-1]:
            return int(dates[dates > wall[-1]][0])
    return frequency.next_time(int(wall[-1]))


class Source(NamedTuple):
    """One reading of an account's data.

    Attributes
    ----------
    market : MarketData
        The bars that the account may take.
    vetting : Vetting
        The checks that held others back.
    """

    market: MarketData
    vetting: Vetting


def closed_bars(config: PaperConfig, state: dict[str, Any] | None, asking: bool = True) -> Source:
    """Read the source, less every bar that may still change or is in doubt.

    Parameters
    ----------
    asking : bool
        Whether new bars are checked for jumps. Without it, no bar stops the reading.
    """
    handled, members = _handled_until(state), []
    facts = state["facts"] if state else {}
    with renamed(_new_tickers(state)):
        reading = read(config, known=handled)
    market = reading.market().on_shared_periods()
    vetting = Vetting(config, len(reading.bars) > 1, facts.get("held", {}))
    unlisted = [finding for finding in reading.findings if finding.kind in ("unlisted", "delisted")]
    vetting.unlisted = {str(finding.symbol) for finding in unlisted}
    vetting.delisted = {str(finding.symbol) for finding in unlisted if finding.kind == "delisted"}
    for bars in _well_dated(market, state, vetting):
        # Fetching by ticker has left the unfinished bar out already, by what the vendor says of the session.
        bars = bars if config.tickers else _closed(bars, config.exchange)
        ends = (handled.get(bars.symbol), facts.get("vouched_until", {}).get(bars.symbol))
        first_new = max((_count_until(bars, pd.Timestamp(end)) for end in ends if end), default=0)
        adjustment = reading.adjustments[bars.symbol]
        if bars.symbol in handled and adjustment is not Adjustment.NONE and not config.adjusted:
            adjustment = Adjustment.LAGGING
        if len(bars):
            members.append(vetting.checked(bars, first_new if asking else len(bars), adjustment))
    if not members:
        raise DataError(
            " ".join(vetting.waiting)
            or f"No bar of the data has closed yet. Check its dates, {Option('tz')} and {Option('calendar')}."
        )
    if span := config.resample:
        # An open account cannot change its --tz, and keeps the days that it began with.
        for bars in members if state is None and not config.tz else ():
            check_sessions(bars, span)
        members = [resample(bars, span, following(bars.local_times, config)) for bars in members]
    if state and config.trades_spread:
        # A pair has only the bars that both legs have, so one that has ended would hold up the other for good.
        newest = max(bars.times[-1].value for bars in members)
        members = [bars for bars in members if not has_ended(newest - bars.times[-1].value, state["facts"]["step"])]
    traded = traded_bars(config, MarketData(tuple(members), market.notes))
    if state is None:
        for finding in check_account(config, traded):
            logger.warning(finding)
    return Source(traded, vetting)


def has_ended(silence: int, step: int) -> bool:
    """Tell whether a symbol has been without bars for so long that it is taken for delisted.

    Parameters
    ----------
    silence, step : int
        That time and the length of a bar, in nanoseconds.
    """
    return bool(silence / DAY > DELISTED_AFTER and has_lapsed(silence, step))


def _handled_until(state: dict[str, Any] | None) -> dict[str, pd.Timestamp]:
    """Return the end of each symbol's journalled bars. A date stands for the whole day."""
    if state is None:
        return {}
    rest_of_day = pd.Timedelta(DAY - 1 if state["facts"]["step"] >= DAY else 0)
    members = [PaperSymbol(**stored) for stored in state["symbols"] if stored["last"] is not None]
    return {member.symbol: member.times([member.last])[0] + rest_of_day for member in members}


def _new_tickers(state: dict[str, Any] | None) -> dict[str, str]:
    members = [PaperSymbol(**stored) for stored in (state or {}).get("symbols", ())]
    return {member.symbol: member.new_ticker for member in members if member.new_ticker}


def _count_until(bars: Bars, end: pd.Timestamp) -> int:
    if end.tz and bars.times.tz:
        return int(np.sum(bars.times <= end))
    return int(np.sum(wall_times(bars.local_times) <= end.tz_localize(None).value))


def _well_dated(market: MarketData, state: dict[str, Any] | None, vetting: Vetting) -> list[Bars]:
    """Leave out the newest time, if it may be mistyped."""
    members, newest, earlier = list(market.members), market.times[-1], market.times[:-1]
    known = [time.value for time in (*earlier[-1:], *_handled_until(state).values())]
    if not known or (state is None and len(earlier) < 2):
        return members
    step = state["facts"]["step"] if state else step_of(earlier)
    if not vetting.is_misdated(members, newest, newest.value - max(known), step):
        return members
    return [bars.take(bars.times < newest) for bars in members if bars.times[0] < newest]


def _closed(bars: Bars, exchange: str | None) -> Bars:
    count = int(np.sum(ends_of(bars.times, step_of(bars.times), exchange, bars.utc_offset) <= now()))
    if count < len(bars):
        hint = "" if exchange else " With --calendar, it would be taken as soon as its session ends."
        logger.info("%s: the bar of %s may not have closed yet.%s", bars.symbol, show_time(bars.times[count]), hint)
    return bars.take(slice(count))


def ends_of(times: pd.DatetimeIndex, step: int, exchange: str | None, utc_offset: float | None) -> Ints:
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
    else:
        ends = starts + step + (12 * HOUR if times.tz is None else 0)
    ends = ends + 2 * DAY * (step >= 28 * DAY)
    if step > DAY or (step < DAY and times.tz is None and not exchange):
        # Its true end is a guess, but a later bar proves that it has come.
        ends[:-1] = np.minimum(ends[:-1], now())
    return ends


def overdue(last_end: int, step: int, exchange: str, patience: int, most: int) -> int:
    """Count the later bars that should have come by now.

    Parameters
    ----------
    step : int
        The length of a bar, in nanoseconds.
    patience : int
        How long after its close a bar may take to come, in nanoseconds.
    """
    sessions, count = Sessions.around(exchange, now()), 0
    while count < most and (last_end := sessions.next_end(last_end, step)) + patience <= now():
        count += 1
    return count
