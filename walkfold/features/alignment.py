"""At which of the market's closes each row of a user's table is acted on, and whose column is whose."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from walkfold.errors import DataError, Option, some_of
from walkfold.feeds import BarFrequency, MarketData
from walkfold.feeds.market import period_unit
from walkfold.feeds.panels import symbol_key
from walkfold.feeds.times import DAY, HOUR, USUAL_CLOSE_HOUR, show_time, wall_times
from walkfold.utils.arrays import Bools, Ints

_RECENT_BARS = 2000


def has_times_of_day(stamps: pd.DatetimeIndex) -> bool:
    """Tell whether stamps are instants. If all are at midnight, they are plain dates."""
    return bool(np.any(wall_times(stamps) % DAY))


def acting_rows(
    stamps: pd.DatetimeIndex, market: MarketData, fill: str | None, option: str, are_instants: bool = False
) -> Ints:
    """Return, for each stamp, the market's row that decides its orders. It is ``len(market)`` after the last.

    They fill at the first price of the kind that `fill` names that is not before the stamp. So a row that is dated on
    a Saturday is decided on Friday for Monday's open, but on Monday for a fill at the close. A plain date means that
    day's close, and a bar's own time means its close too. With `are_instants`, midnight is a time like any other.
    """
    wall = wall_times(stamps)
    at_close = fill == "close"
    if market.daily or not (are_instants or has_times_of_day(stamps)):
        is_after_close = at_close & (wall % DAY > USUAL_CLOSE_HOUR * HOUR)
        return np.asarray(_last_days_acted_on(market, at_close).searchsorted(wall // DAY + is_after_close))
    if (stamps.tz is None) != (market.times.tz is None):
        raise DataError(
            f"{Option(option)} has times such as {stamps[0]}, and the data has times such as {market.times[0]}. "
            f"Only one has a time zone, so they cannot be compared.\nUse tz_localize on the table, or {Option('tz')}."
        )
    return np.asarray(_last_instants_acted_on(market, at_close).searchsorted(stamps.as_unit("ns").asi8))


def _frequency(market: MarketData) -> BarFrequency:
    return BarFrequency.of(wall_times(market.times[-_RECENT_BARS:]))


def _last_days_acted_on(market: MarketData, at_close: bool) -> Ints:
    """Return, for each close, the latest date of a row that it may act on, in days since 1970."""
    if unit := period_unit(market.times):
        return wall_times(market.times.to_period(unit).end_time) // DAY
    wall = wall_times(market.times)
    frequency = _frequency(market)
    if frequency.step > DAY:
        return wall // DAY
    next_days = np.r_[wall[1:], frequency.next_time(int(wall[-1]))] // DAY
    # Within a day, that leaves the date to its last bar.
    last_days: Ints = next_days - 1
    return np.minimum(last_days, wall // DAY) if at_close else last_days


def _last_instants_acted_on(market: MarketData, at_close: bool) -> Ints:
    """Return the same for intraday rows. A time may be the end of its bar, which then opens a step earlier."""
    instants: Ints = market.times.as_unit("ns").asi8
    if at_close:
        return instants
    return np.maximum(instants, np.r_[instants[1:] - _frequency(market).step, instants[-1]])


def on_closes(
    panel: pd.DataFrame, market: MarketData, fill: str | None, option: str, are_instants: bool = False
) -> pd.DataFrame:
    """Index a table's rows by the market's rows that act on them. Of several for one close, the newest counts.

    A row of weights or members is a whole portfolio, in which a blank means none, and stands until the next.
    Forecasts are each symbol's own and may be stamped apart, so there each symbol's newest counts. Those from before
    the data are for other returns than the first close's, and are dropped.
    """
    rows = acting_rows(panel.index, market, fill, option, are_instants)
    is_kept = (rows < len(market)) & (np.diff(rows, append=-1) != 0)
    if option == "forecasts":
        panel = panel.copy()
        panel.loc[_is_before_data(panel.index, market)] = np.nan
        panel = panel.groupby(rows).ffill()
    return panel[is_kept].set_axis(rows[is_kept])


def _is_before_data(stamps: pd.DatetimeIndex, market: MarketData) -> Bools:
    return np.asarray(wall_times(stamps) // DAY < wall_times(market.times[:1]) // DAY)


def require_common_dates(panel: pd.DataFrame, market: MarketData, fill: str | None, option: str) -> None:
    """Refuse a table that lies wholly before the data or after it. One row before it may stand for all time."""
    rows = acting_rows(panel.index, market, fill, option)
    is_before = len(panel) > 1 and _is_before_data(panel.index, market).all()
    if is_before or rows[0] == len(market):
        raise DataError(
            f"{Option(option)} runs from {show_time(panel.index[0])} to {show_time(panel.index[-1])}, and the data "
            f"from {show_time(market.times[0])} to {show_time(market.times[-1])}. Give a table that covers its dates."
        )


def with_market_symbols(panel: pd.DataFrame, symbols: Sequence[str], option: str) -> tuple[pd.DataFrame, list[str]]:
    """Return a table with a column for each of the data's symbols, and list those of its own that the data lacks."""
    by_key = {symbol_key(symbol): symbol for symbol in symbols}
    unknown = [name for name in panel.columns if symbol_key(name) not in by_key]
    if len(unknown) == panel.shape[1]:
        raise unknown_symbols(unknown, symbols, option)
    renamed = panel.drop(columns=unknown).rename(columns=lambda name: by_key[symbol_key(name)])
    return renamed.reindex(columns=list(symbols)), unknown


def unknown_symbols(unknown: Sequence[str], symbols: Sequence[str], option: str) -> DataError:
    return DataError(
        f"{Option(option)} has {some_of(unknown)}, which the data lacks. The data has {some_of(symbols)}.\n"
        "Give both the same names, with a column for each symbol."
    )
