"""From the source as it now stands to the bars that the account has not seen, on the account's own scale."""

import logging
from collections.abc import Iterator

import numpy as np
import pandas as pd

from walkfold.arrays import Floats, Ints
from walkfold.bars import Bars
from walkfold.errors import DataError
from walkfold.fills import JUDGED_BARS, opens_to_fill_at
from walkfold.panel import Panel
from walkfold.paper.closing import ends_of, now
from walkfold.paper.trader import Instrument, Quote, Trader
from walkfold.periods import period_unit, restamped
from walkfold.timing import HOUR, LAPSE, show_time, wall_times

logger = logging.getLogger("walkfold")

_COMPARED_BARS = 21
# Vendors round adjusted prices afresh for each download.
_ROUNDING = 2e-5


def as_journalled(trader: Trader, source: Panel) -> Panel:
    """Keep the journal's stamp for a week or month that it holds, which another symbol's later bar may have moved."""
    times = []
    for bars in source.members:
        unit = period_unit(bars.times) if len(trader.instruments) > 1 else None
        rows = trader.journal.rows("SELECT time FROM bars WHERE symbol = ? ORDER BY time", bars.symbol) if unit else []
        stamps = pd.to_datetime([time for [time] in rows])
        times.append(restamped(bars.times, stamps, unit) if unit and rows else bars.times)
    return source.stamped(times)


def new_bars(trader: Trader, source: Panel) -> list[tuple[int, list[Quote | None]]]:
    """Return each time past the frontier whose bars are all in, with every symbol's bar or None."""
    by_time: dict[int, list[Quote | None]] = {}
    frontier, until = trader.frontier, _complete_until(trader, source)
    for bars in source.members:
        i = trader.symbols.index(bars.symbol)
        one, instants = trader.instruments[i], bars.times.as_unit("ns").asi8
        if (bars.times.tz is None) != (one.zone is None):
            raise DataError(f"{one.symbol}: the times have gained or lost a time zone. Write them as before.")
        for message in _compare(trader, one, bars):
            if trader.journal.note(message):
                logger.warning(message)
        new = (instants <= until) & (True if frontier is None else instants > frontier)
        opens, closes = bars.open[new] * one.scale, bars.close[new] * one.scale
        prices = (_fill_opens(trader, one, bars, instants[new], opens, closes), closes, bars.raw_close[new], opens)
        lines = zip(wall_times(one.times(instants[new])).tolist(), *(price.tolist() for price in prices), strict=True)
        for time, line in zip(instants[new].tolist(), lines, strict=True):
            by_time.setdefault(time, [None] * len(trader.instruments))[i] = Quote(*line)
    return sorted(by_time.items())


def _fill_opens(trader: Trader, one: Instrument, source: Bars, instants: Ints, opens: Floats, closes: Floats) -> Floats:
    """Judge new bars' opens by the journalled bars before them, which the source may no longer hold."""
    query = "SELECT time, open, close FROM bars WHERE symbol = ? ORDER BY time DESC LIMIT ?"
    past = trader.journal.table(query, one.symbol, JUDGED_BARS + 1)[::-1]
    instants = np.r_[past["time"].to_numpy(dtype=np.int64), instants]
    opens, closes = np.r_[past["open"].to_numpy(dtype=float), opens], np.r_[past["close"].to_numpy(dtype=float), closes]
    factors = source.factor[source.times.as_unit("ns").asi8.searchsorted(instants).clip(max=len(source) - 1)]
    return opens_to_fill_at(trader.config.fill, wall_times(one.times(instants)), opens, closes, factors)[len(past) :]


def _complete_until(trader: Trader, source: Panel) -> int:
    """Hold bars back for a symbol that lags: until its own would have closed, and an hour from when it fell behind."""
    lasts = {one.symbol: one.last for one in trader.instruments if one.last is not None}
    lasts |= {bars.symbol: max(bars.times[-1].value, lasts.get(bars.symbol, -(2**63))) for bars in source.members}
    newest, step, before = max(lasts.values()), trader.facts["step"], trader.facts.get("lagging", {})
    instants, lagging, limits = source.times.as_unit("ns").asi8, {}, {}
    for one in trader.instruments:
        last = lasts.get(one.symbol, newest)
        if 0 < newest - last <= max(LAPSE, 3 * step):
            since = before[one.symbol][1] if before.get(one.symbol, [None])[0] == last else now()
            lagging[one.symbol], missing = [last, since], instants[instants > last]
            ends = ends_of(one.times(missing), step, trader.config.exchange, one.utc_offset)
            given_up = missing[ends <= now()] if now() >= since + min(HOUR, step // 2) else missing[:0]
            limits[one.symbol] = int(given_up.max(initial=last))
    waited_for = [symbol for symbol, limit in limits.items() if limit < newest]
    trader.facts |= {"lagging": lagging, "waiting": bool(waited_for)}
    if waited_for:
        logger.info("The newest bars wait for %s to catch up.", ", ".join(waited_for))
    return min(limits.values(), default=newest)


def _compare(trader: Trader, one: Instrument, bars: Bars) -> Iterator[str]:
    """Tell an adjustment, which rescales most recent bars alike, from revised and late ones."""
    query = "SELECT time, close FROM bars WHERE symbol = ? ORDER BY time DESC LIMIT ?"
    seen, instants = dict(trader.journal.rows(query, one.symbol, _COMPARED_BARS)), bars.times.as_unit("ns").asi8
    if not seen:
        return
    recent = np.flatnonzero((instants >= min(seen)) & (instants <= (trader.frontier or 0))).tolist()
    ratios = {bar: seen[instants[bar]] / bars.close[bar] for bar in recent if instants[bar] in seen}
    scale = float(np.median(list(ratios.values()))) if len(ratios) > 2 else one.scale
    if abs(scale / one.scale - 1) > _ROUNDING:
        yield (
            f"{one.symbol}: after {show_time(one.times([max(seen)])[0])} its history was adjusted by "
            f"{one.scale / scale:.6g}, as for a split or dividend. The account keeps its own scale of prices."
        )
        one.scale = scale
    for bar in recent:
        # An adjusted history may have been rounded to cents.
        slack = max(_ROUNDING, 0.01 / bars.close[bar] * (one.scale != 1))
        if bar not in ratios or abs(ratios[bar] / one.scale - 1) > slack:
            what = "was revised" if bar in ratios else "came too late to be used"
            yield f"{one.symbol}: the bar of {show_time(bars.times[bar])} {what}. Recorded decisions stand."
