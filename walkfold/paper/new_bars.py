"""From the source as it now stands to the bars that the account has not seen, on the account's own scale."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds import Bars, MarketData
from walkfold.feeds.checking.jumps import RECENT_BARS, factor_between
from walkfold.feeds.checking.splits import declared_for
from walkfold.feeds.market import period_unit, restamped
from walkfold.feeds.opens import JUDGED_BARS, idle_bars, opens_to_fill_at
from walkfold.feeds.times import DAY, HOUR, has_lapsed, show_time, wall_times
from walkfold.paper.closing import bar_ends, now
from walkfold.paper.trader import PaperSymbol, Quote, Trader, quotes_of
from walkfold.paper.vetting import Vetting
from walkfold.portfolio.prices import Liquidity
from walkfold.utils.arrays import Bools, Floats

logger = logging.getLogger("walkfold")

_COMPARED_BARS = 21
# Vendors round adjusted prices afresh for each download.
_ROUNDING = 2e-5
_CENT = 0.01
# Two closes within this factor are taken for the same bar's.
_SAME_CLOSE = 1.02
_SMALLEST_SPLIT = 1.2


def as_journalled(trader: Trader, source: MarketData) -> MarketData:
    """Give each week or month that is in the journal the date that it has there.

    Symbols share one date for a period, so another symbol's later bar may have moved it in the source.
    """
    return source.stamped([_journalled_stamps(trader, bars) for bars in source.members])


def _journalled_stamps(trader: Trader, bars: Bars) -> pd.DatetimeIndex:
    if len(trader.members) <= 1:
        return bars.times
    unit = period_unit(bars.times)
    if not unit:
        return bars.times
    rows = trader.journal.rows("SELECT time FROM bars WHERE symbol = ? ORDER BY time", bars.symbol)
    if not rows:
        return bars.times
    return restamped(bars.times, pd.to_datetime([time for [time] in rows]), unit)


def new_bars(
    trader: Trader, source: MarketData, vetting: Vetting, earlier_splits: Mapping[str, float] | None
) -> list[tuple[int, list[Quote | None]]]:
    """Return each time past the frontier whose bars are all in and beyond doubt, with every symbol's bar or None.

    Parameters
    ----------
    trader : Trader
        The account. Its scales follow any adjustment of the source, and its journal notes revisions.
    vetting : Vetting
        This step's checks, which gain those between the journal and the first new bars.
    earlier_splits : mapping or None
        The `splits` option as it stood before this step, so that none is applied twice.
    """
    frontier = trader.frontier
    trusted = []
    for bars in source.members:
        member = trader.member(bars.symbol)
        if (bars.times.tz is None) != (member.zone is None):
            raise DataError(f"{member.symbol}: the times have gained or lost a time zone. Write them as before.")
        newly_declared = _splits_ahead(member, trader.config.splits) / _splits_ahead(member, earlier_splits)
        _compare_with_journal(trader, member, bars, member.scale * newly_declared)
        if _waits_at_seam(trader, member, bars, vetting):
            bars = bars.take(slice(-1))
        trusted.append(bars)

    until = _complete_until(trader, source)
    # The other symbols keep pace with a bar that waits, until they have a later one.
    newest = max(bars.times[-1].value for bars in source.members)
    for held_time in vetting.held.values():
        if held_time >= newest:
            until = min(until, held_time - 1)

    by_time: dict[int, list[Quote | None]] = {}
    for bars in trusted:
        i = trader.symbols.index(bars.symbol)
        for time, quote in _new_quotes(trader, trader.members[i], bars, frontier, until):
            quotes = by_time.setdefault(time, [None] * len(trader.members))
            quotes[i] = quote
    return sorted(by_time.items())


def _new_quotes(
    trader: Trader, member: PaperSymbol, bars: Bars, after: int | None, until: int
) -> list[tuple[int, Quote]]:
    """Return one symbol's bars between two times, each with its time, on the account's scale and in its time zone."""
    instants = bars.times.as_unit("ns").asi8
    is_new = instants <= until
    if after is not None:
        is_new &= instants > after
    if not is_new.any():
        return []
    fill_opens, idle = _fill_terms(trader, member, bars, is_new)
    quotes = quotes_of(bars, member.scale, is_new, fill_opens, idle)
    times = instants[is_new]
    walls = wall_times(member.times(times)).tolist()
    return [(time, quote._replace(wall=wall)) for time, wall, quote in zip(times.tolist(), walls, quotes, strict=True)]


def _splits_ahead(member: PaperSymbol, splits: Mapping[str, float] | None) -> float:
    """Return the shares that one share becomes through the declared splits after a symbol's last journalled bar."""
    if member.last is None:
        return 1.0
    [last] = wall_times(member.times([member.last]))
    is_intraday = last % DAY != 0
    # A session that began before midnight may have left bars on the day of the split.
    first_day = last // DAY * DAY if is_intraday else last + DAY
    return math.prod(ratio for day, ratio in declared_for(member.symbol, splits).items() if day >= first_day)


def _waits_at_seam(trader: Trader, member: PaperSymbol, bars: Bars, vetting: Vetting) -> bool:
    """Check the move from the journal's last bar to the first new one, and tell whether that bar must wait.

    If the source has the journal's last close too, that move has been checked with the rest of the source.
    """
    instants = bars.times.as_unit("ns").asi8
    first_new = int(instants.searchsorted(trader.frontier or 0, "right"))
    if member.last is None or first_new == len(bars):
        return False
    journalled = trader.journalled_bars(member, RECENT_BARS + 1)
    if first_new and factor_between(journalled.close[-1], bars.close[first_new - 1] * member.scale) < _SAME_CLOSE:
        return False
    new = bars.take(slice(first_new, None))
    rescaled = replace(new, open=new.open * member.scale, close=new.close * member.scale)
    return vetting.check_seam(journalled, rescaled)


def _fill_terms(trader: Trader, member: PaperSymbol, source: Bars, is_new: Bools) -> tuple[Floats, Bools]:
    """Return the opens at which some new bars fill orders, and which of them did not trade.

    They are judged by the journalled bars before them, which the source may no longer hold.
    """
    past = trader.journalled_bars(member, JUDGED_BARS + 1)
    source_instants = source.times.as_unit("ns").asi8
    instants = np.r_[past.times.asi8, source_instants[is_new]]
    opens = np.r_[past.open, source.open[is_new] * member.scale]
    closes = np.r_[past.close, source.close[is_new] * member.scale]
    volumes = np.r_[past.volume, source.volume[is_new]]
    source_rows = source_instants.searchsorted(instants).clip(max=len(source) - 1)
    factors = source.factor[source_rows]

    has_had_volume = Liquidity(*member.liquidity).volume > 0
    idle = idle_bars(closes, volumes, has_had_volume)
    walls = wall_times(member.times(instants))
    fill_opens = opens_to_fill_at(trader.config.fill, walls, opens, closes, factors, idle)
    return fill_opens[len(past) :], idle[len(past) :]


def _complete_until(trader: Trader, source: MarketData) -> int:
    """Return the latest time up to which no symbol's bar is still awaited, and note the symbols that lag.

    The others wait for a symbol that lags until its own bar would have closed, and for a grace period from when it
    fell behind: half a bar, or an hour at most. They do not wait for one that has lapsed.
    """
    last_times = {member.symbol: member.last for member in trader.members if member.last is not None}
    for bars in source.members:
        last = bars.times[-1].value
        last_times[bars.symbol] = max(last, last_times.get(bars.symbol, last))
    newest = max(last_times.values())
    step = trader.facts["step"]
    grace = min(HOUR, step // 2)
    instants = source.times.as_unit("ns").asi8

    # For each symbol that lags: the time of its last bar, and when it fell behind.
    lagged_before = trader.facts.get("lagging", {})
    lagging = {}
    limits = {}
    for member in trader.members:
        last = last_times.get(member.symbol, newest)
        if last >= newest or member.is_dropped or has_lapsed(newest - last, step):
            continue
        last_before, since = lagged_before.get(member.symbol, (None, None))
        if last_before != last:
            since = now()
        lagging[member.symbol] = [last, since]
        missing = instants[instants > last]
        ends = bar_ends(member.times(missing), step, trader.config.exchange, member.utc_offset)
        limits[member.symbol] = int(last)
        if now() >= since + grace:
            given_up = missing[ends <= now()]
            limits[member.symbol] = int(given_up.max(initial=last))

    waited_for = [symbol for symbol, limit in limits.items() if limit < newest]
    trader.facts |= {"lagging": lagging, "waiting": bool(waited_for)}
    if waited_for:
        logger.info("The newest bars wait for %s to catch up.", ", ".join(waited_for))
    return min(limits.values(), default=newest)


def _compare_with_journal(trader: Trader, member: PaperSymbol, bars: Bars, expected_scale: float) -> None:
    """Follow any adjustment of a symbol's history in its scale, and report the bars that were revised or came late.

    The latest journalled closes are divided by the source's. An adjustment moves most of those ratios alike, and a
    revision only its own.
    """
    query = "SELECT time, close FROM bars WHERE symbol = ? ORDER BY time DESC LIMIT ?"
    closes = dict(trader.journal.rows(query, member.symbol, _COMPARED_BARS))
    if not closes:
        return
    instants = bars.times.as_unit("ns").asi8
    is_recent = (instants >= min(closes)) & (instants <= (trader.frontier or 0))
    recent = np.flatnonzero(is_recent).tolist()
    ratios = {bar: closes[instants[bar]] / bars.close[bar] for bar in recent if instants[bar] in closes}

    scale = _estimate_scale(np.array(list(ratios.values())), expected_scale)
    if abs(scale / member.scale - 1) > _ROUNDING:
        trader.report(
            f"{member.symbol}: after {member.show_time(max(closes))} its history was adjusted by "
            f"{member.scale / scale:.6g}, as for a split or dividend. The account keeps its own scale of prices."
        )
        member.scale = scale

    for bar in recent:
        tolerance = _ROUNDING
        if member.scale != 1:
            # An adjusted history may have been rounded to cents.
            tolerance = max(_ROUNDING, _CENT / bars.close[bar])
        if bar not in ratios:
            event = "came too late to be used"
        elif abs(ratios[bar] / member.scale - 1) > tolerance:
            event = "was revised"
        else:
            continue
        trader.report(f"{member.symbol}: the bar of {show_time(bars.times[bar])} {event}. Recorded decisions stand.")


def _estimate_scale(ratios: Floats, expected: float) -> float:
    """Return the median ratio of journalled closes to the source's, or the `expected` one if there are too few."""
    # One or two bars cannot tell a dividend from a revision, but no revision is as large as a split.
    is_split = len(ratios) > 0 and np.all(factor_between(ratios, expected) > _SMALLEST_SPLIT)
    if len(ratios) > 2 or is_split:
        return float(np.median(ratios))
    return expected
