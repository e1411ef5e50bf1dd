"""From the source as it now stands to the bars that the account has not seen, on the account's own scale."""

import logging
import math
from collections.abc import Iterator, Mapping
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
from walkfold.paper.closing import ends_of, now
from walkfold.paper.trader import PaperSymbol, Quote, Trader, quotes_of
from walkfold.paper.vetting import Vetting
from walkfold.portfolio.prices import Liquidity
from walkfold.utils.arrays import Bools, Floats

logger = logging.getLogger("walkfold")

_COMPARED_BARS = 21
# Vendors round adjusted prices afresh for each download.
_ROUNDING = 2e-5
_SAME_CLOSE = 1.02
_SMALLEST_SPLIT = 1.2


def as_journalled(trader: Trader, source: MarketData) -> MarketData:
    """Keep the journal's stamp for a week or month that it holds, which another symbol's later bar may have moved.

    Parameters
    ----------
    trader : Trader
        The account. With one symbol, no stamp changes.
    """
    times = []
    for bars in source.members:
        unit = period_unit(bars.times) if len(trader.members) > 1 else None
        rows = trader.journal.rows("SELECT time FROM bars WHERE symbol = ? ORDER BY time", bars.symbol) if unit else []
        stamps = pd.to_datetime([time for [time] in rows])
        times.append(restamped(bars.times, stamps, unit) if unit and rows else bars.times)
    return source.stamped(times)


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
    by_time: dict[int, list[Quote | None]] = {}
    frontier, trusted = trader.frontier, []
    for bars in source.members:
        member = trader.members[trader.symbols.index(bars.symbol)]
        if (bars.times.tz is None) != (member.zone is None):
            raise DataError(f"{member.symbol}: the times have gained or lost a time zone. Write them as before.")
        declared = _splits_ahead(member, trader.config.splits) / _splits_ahead(member, earlier_splits)
        for message in _compare(trader, member, bars, member.scale * declared):
            trader.report(message)
        trusted.append(bars.take(slice(-1)) if _waits_at_seam(trader, member, bars, vetting) else bars)
    until = _complete_until(trader, source)
    # The other symbols keep pace with a bar that waits, until they have a later one.
    newest = max(bars.times[-1].value for bars in source.members)
    until = min([until, *(time - 1 for time in vetting.held.values() if time >= newest)])
    for bars in trusted:
        i = trader.symbols.index(bars.symbol)
        member, instants = trader.members[i], bars.times.as_unit("ns").asi8
        new = (instants <= until) & (True if frontier is None else instants > frontier)
        if not new.any():
            continue
        quotes = quotes_of(bars, member.scale, new, *_fill_terms(trader, member, bars, new))
        walls = wall_times(member.times(instants[new])).tolist()
        for time, wall, quote in zip(instants[new].tolist(), walls, quotes, strict=True):
            by_time.setdefault(time, [None] * len(trader.members))[i] = quote._replace(wall=wall)
    return sorted(by_time.items())


def _splits_ahead(member: PaperSymbol, splits: Mapping[str, float] | None) -> float:
    """Return the shares that one share becomes through the declared splits after a symbol's last journalled bar."""
    if member.last is None:
        return 1.0
    # A session that began before midnight may have left bars on the day of the split.
    last = wall_times(member.times([member.last]))[0]
    first_day = last // DAY * DAY if last % DAY else last + DAY
    return math.prod(ratio for day, ratio in declared_for(member.symbol, splits).items() if day >= first_day)


def _waits_at_seam(trader: Trader, member: PaperSymbol, bars: Bars, vetting: Vetting) -> bool:
    """Check the step from the journal to the first new bar, unless the source has made the same step itself."""
    instants = bars.times.as_unit("ns").asi8
    first = int(instants.searchsorted(trader.frontier or 0, "right"))
    if member.last is None or first == len(bars):
        return False
    journalled = trader.journalled(member, RECENT_BARS + 1)
    if first and factor_between(journalled.close[-1], bars.close[first - 1] * member.scale) < _SAME_CLOSE:
        return False
    new = bars.take(slice(first, None))
    return vetting.check_seam(journalled, replace(new, open=new.open * member.scale, close=new.close * member.scale))


def _fill_terms(trader: Trader, member: PaperSymbol, source: Bars, new: Bools) -> tuple[Floats, Bools]:
    """Return the opens at which some new bars fill orders, and which of them did not trade.

    They are judged by the journalled bars before them, which the source may no longer hold.
    """
    past = trader.journalled(member, JUDGED_BARS + 1)
    in_source = source.times.as_unit("ns").asi8
    instants = np.r_[past.times.asi8, in_source[new]]
    opens = np.r_[past.open, source.open[new] * member.scale]
    closes = np.r_[past.close, source.close[new] * member.scale]
    factors = source.factor[in_source.searchsorted(instants).clip(max=len(source) - 1)]
    idle = idle_bars(closes, np.r_[past.volume, source.volume[new]], Liquidity(*member.liquidity).volume > 0)
    opens = opens_to_fill_at(trader.config.fill, wall_times(member.times(instants)), opens, closes, factors, idle)
    return opens[len(past) :], idle[len(past) :]


def _complete_until(trader: Trader, source: MarketData) -> int:
    """Hold bars back for a symbol that lags: until its own would have closed, and an hour from when it fell behind."""
    lasts = {member.symbol: member.last for member in trader.members if member.last is not None}
    lasts |= {bars.symbol: max(bars.times[-1].value, lasts.get(bars.symbol, -(2**63))) for bars in source.members}
    newest, step, before = max(lasts.values()), trader.facts["step"], trader.facts.get("lagging", {})
    instants, lagging, limits = source.times.as_unit("ns").asi8, {}, {}
    for member in trader.members:
        last = lasts.get(member.symbol, newest)
        if newest > last and not has_lapsed(newest - last, step):
            since = before[member.symbol][1] if before.get(member.symbol, [None])[0] == last else now()
            lagging[member.symbol], missing = [last, since], instants[instants > last]
            ends = ends_of(member.times(missing), step, trader.config.exchange, member.utc_offset)
            given_up = missing[ends <= now()] if now() >= since + min(HOUR, step // 2) else missing[:0]
            limits[member.symbol] = int(given_up.max(initial=last))
    waited_for = [symbol for symbol, limit in limits.items() if limit < newest]
    trader.facts |= {"lagging": lagging, "waiting": bool(waited_for)}
    if waited_for:
        logger.info("The newest bars wait for %s to catch up.", ", ".join(waited_for))
    return min(limits.values(), default=newest)


def _compare(trader: Trader, member: PaperSymbol, bars: Bars, expected: float) -> Iterator[str]:
    """Tell an adjustment, which rescales most recent bars alike, from revised and late ones.

    Where the source shares too few bars with the journal to tell, the scale becomes the `expected` one.
    """
    query = "SELECT time, close FROM bars WHERE symbol = ? ORDER BY time DESC LIMIT ?"
    seen, instants = dict(trader.journal.rows(query, member.symbol, _COMPARED_BARS)), bars.times.as_unit("ns").asi8
    if not seen:
        return
    recent = np.flatnonzero((instants >= min(seen)) & (instants <= (trader.frontier or 0))).tolist()
    ratios = {bar: seen[instants[bar]] / bars.close[bar] for bar in recent if instants[bar] in seen}
    measured = np.array(list(ratios.values()))
    # One or two bars cannot tell a dividend from a revision, but no revision is as large as a split.
    is_split = len(measured) and np.all(factor_between(measured, expected) > _SMALLEST_SPLIT)
    scale = float(np.median(measured)) if len(measured) > 2 or is_split else expected
    if abs(scale / member.scale - 1) > _ROUNDING:
        yield (
            f"{member.symbol}: after {member.show_time(max(seen))} its history was adjusted by "
            f"{member.scale / scale:.6g}, as for a split or dividend. The account keeps its own scale of prices."
        )
        member.scale = scale
    for bar in recent:
        # An adjusted history may have been rounded to cents.
        slack = max(_ROUNDING, 0.01 / bars.close[bar] * (member.scale != 1))
        if bar not in ratios or abs(ratios[bar] / member.scale - 1) > slack:
            what = "was revised" if bar in ratios else "came too late to be used"
            yield f"{member.symbol}: the bar of {show_time(bars.times[bar])} {what}. Recorded decisions stand."
