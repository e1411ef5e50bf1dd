"""When the account opens, when each symbol joins it, and the window and schedule of a run that sets none."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import DataError, Option
from walkfold.features.history import frequency_of, latest_reviews
from walkfold.feeds.times import bars_per_year, has_lapsed, is_daily, moment_span, show_time
from walkfold.utils.arrays import Ints

DEFAULT_WINDOW = 1000
_TRADING_MONTH = 21
# Daily bars come more often than this in a year, on any exchange. Bars of two days come less often.
_FEWEST_DAYS = 200


class Calendar(NamedTuple):
    """The bars of one model: their rows on the market's clock, their local times, and the zone of those."""

    rows: Ints
    times: Ints
    zone: tzinfo | None = None


@dataclass(frozen=True)
class Warmup:
    """The settled window and schedule, and where each calendar begins.

    Attributes
    ----------
    window : int
        How many rows a refit trains on, unless the window expands.
    refit : object
        The option of that name or its default. None where that must wait for the bars.
    first_fits, first_decisions : tuple of int
        For each calendar, the bar of its first fit, and the first that decides an order. They differ where a symbol is
        on holiday as the account opens: it has a forecast by then, and so its share, but cannot trade.
    """

    window: int
    refit: Any
    first_fits: tuple[int, ...]
    first_decisions: tuple[int, ...]


def bars_without_row(options: ForecastOptions) -> int:
    """Return 1 on returns, where the first bar yields no value, and 0 on price."""
    return int(options.on == "returns")


def default_refit(times: Ints) -> int | str:
    """Choose a schedule from the bars up to the first decision: 21 bars, or a month where those take much longer."""
    if len(times) > 1 and bars_per_year(times) < _FEWEST_DAYS:
        return "monthly"
    return _TRADING_MONTH


def plan_warmup(
    options: ForecastOptions, reach: int, calendars: Sequence[Calendar], opens_at_end: bool = False
) -> Warmup:
    """Settle the warm-up from bars that are known in advance, or raise if they are too few.

    Parameters
    ----------
    reach : int
        How many values come before the first row that has its lags and its whole label.
    opens_at_end : bool
        Whether the account opens with the last bar unless `start` says earlier, as where more bars are to come.
    """
    if options.start is None and not opens_at_end:
        return _at_first_full_window(options, reach, calendars)
    daily = all(is_daily(calendar.times) for calendar in calendars)
    opening = _row_before_start(options, calendars, daily)
    if opening is None:
        if not opens_at_end:
            raise _start_too_late(options, calendars)
        opening = _last_row(calendars)
    return _opening_at(opening, options, reach, calendars)


def plan_opening(options: ForecastOptions, calendar: Calendar, first_given: int, opens_at_end: bool) -> Warmup:
    """Open an account that fits nothing, and so needs no warm-up: by default, at the first row that is given."""
    last_row = _last_row([calendar])
    opening = _row_before_start(options, [calendar], is_daily(calendar.times))
    if opening is None and opens_at_end:
        opening = last_row
    elif opening is None and options.start:
        raise _start_too_late(options, [calendar])
    elif opening is None:
        opening = first_given
    opening = max(opening, 0)
    if opening >= last_row and not opens_at_end:
        [source] = options.sources
        raise DataError(
            f"{Option(source)} begin with the data's last bar, {show_time(int(calendar.times[-1]))}, so no order could "
            "fill. Give earlier rows, or later prices."
        )
    return Warmup(options.window or 0, None, (opening,), (opening,))


def plan_as_bars_arrive(options: ForecastOptions, reach: int, calendars: Sequence[Calendar]) -> Warmup | None:
    """Settle the warm-up from the bars so far, or return None while `start` seems to be more than a bar away."""
    if options.start is None:
        window = options.window or DEFAULT_WINDOW
        firsts = (_first_full_window(options, window, reach),) * len(calendars)
        return Warmup(window, options.refit, firsts, firsts)
    last_row = _last_row(calendars)
    if last_row < 0:
        return None
    newest = next(calendar for calendar in calendars if len(calendar.rows) and calendar.rows[-1] == last_row)
    frequency = frequency_of(newest.times, latest_reviews(len(newest.times) - 1))
    # A holiday may have hidden that the previous bar was the last before the start. The schedule counts from it.
    opening = _row_before_start(options, calendars, frequency.daily)
    if opening is None:
        start, _ = moment_span(options.start, newest.zone, frequency.daily)
        if frequency.next_time(int(newest.times[-1])) < start:
            return None
        opening = last_row
    return _opening_at(opening, options, reach, calendars)


def _start_too_late(options: ForecastOptions, calendars: Sequence[Calendar]) -> DataError:
    ends = [int(calendar.times[-1]) for calendar in calendars if len(calendar.times)]
    last = f", {show_time(max(ends))}" if ends else ""
    return DataError(f"{Option('start', options.start)} is after the last bar{last}. Choose an earlier start.")


def _last_row(calendars: Sequence[Calendar]) -> int:
    return max((int(calendar.rows[-1]) for calendar in calendars if len(calendar.rows)), default=-1)


def _row_before_start(options: ForecastOptions, calendars: Sequence[Calendar], daily: bool) -> int | None:
    """Return the market's last row before `start`, or None if no bar has reached that."""
    if not options.start:
        return None
    first_rows = []
    for calendar in calendars:
        start, _ = moment_span(options.start, calendar.zone, daily)
        if len(calendar.times) and calendar.times[-1] >= start:
            first_bar = np.argmax(calendar.times >= start)
            first_rows.append(int(calendar.rows[first_bar]))
    if not first_rows:
        return None
    return min(first_rows) - 1


def _first_full_window(options: ForecastOptions, window: int, reach: int) -> int:
    """Return the first bar at whose close a whole window has its lags and its labels."""
    return window + reach + bars_without_row(options) - 1


def _at_first_full_window(options: ForecastOptions, reach: int, calendars: Sequence[Calendar]) -> Warmup:
    """Begin each calendar once it has a full window. The default window takes at most half of the longest one."""
    skipped = bars_without_row(options)
    most_bars = max(len(calendar.rows) for calendar in calendars)
    most_values = most_bars - skipped
    window = options.window or min(DEFAULT_WINDOW, max(most_values // 2, 2))
    if window + reach >= most_values:
        raise too_few_bars(most_bars, window, reach, options)
    first_fit = _first_full_window(options, window, reach)
    long_enough = [calendar for calendar in calendars if len(calendar.rows) > first_fit]
    earliest = min(long_enough, key=lambda calendar: calendar.rows[first_fit])
    refit = options.refit or default_refit(earliest.times[skipped : first_fit + 1])
    first_fits = (first_fit,) * len(calendars)
    return Warmup(window, refit, first_fits, first_decisions=first_fits)


def _opening_at(opening: int, options: ForecastOptions, reach: int, calendars: Sequence[Calendar]) -> Warmup:
    """Open the account at a row of the market. The trading symbol with the most history settles the window.

    Another begins with it if it has as much, or a full window and lags. The rest join once they have those, just as
    they would without a start. So a start at a run's own first bar changes nothing.
    """
    skipped = bars_without_row(options)
    pasts = [calendar.times[: calendar.rows.searchsorted(opening, "right")] for calendar in calendars]
    now = max((past[-1] for past in pasts if len(past)), default=0)
    value_counts = [0 if _has_lapsed(past, now) else len(past) - skipped for past in pasts]
    most_values = max(value_counts)
    needed = 2 if options.window is None or options.expanding else options.window
    if most_values < needed:
        raise DataError(
            f"Too little history: {most_values} rows come before the first forecast, and training needs {needed}.\n"
            f"Choose a later {Option('start')}, a smaller {Option('window')}, or data that begins earlier."
        )
    window = options.window or min(DEFAULT_WINDOW, most_values)
    first_fits = []
    first_decisions = []
    for calendar, past, value_count in zip(calendars, pasts, value_counts, strict=True):
        next_bar = len(past)
        if value_count >= min(window + reach, most_values):
            first_fit = next_bar - 1
            is_on_holiday = calendar.rows[first_fit] != opening
            first_decision = next_bar if is_on_holiday else first_fit
        else:
            first_fit = max(_first_full_window(options, window, reach), next_bar)
            first_decision = first_fit
        first_fits.append(first_fit)
        first_decisions.append(first_decision)
    longest_past = pasts[value_counts.index(most_values)]
    refit = options.refit or default_refit(longest_past[skipped:])
    return Warmup(window, refit, tuple(first_fits), tuple(first_decisions))


def _has_lapsed(times: Ints, now: int) -> bool:
    """Tell whether a symbol is not trading by now: it has no bar yet, or none for a long time."""
    if not len(times):
        return True
    bar_length = np.diff(times).min() if len(times) > 1 else 0
    return bool(has_lapsed(now - times[-1], bar_length))


def too_few_bars(bars: int, window: int, reach: int, options: ForecastOptions) -> DataError:
    """Return the error for data that ends before one forecast can be made."""
    needed = window + reach + bars_without_row(options) + 1
    lags = fewer_lags = ""
    if reach:
        what = "lags" if options.bars_ahead == 1 else "bars for its lags and labels"
        lags = f" with {reach} {what}"
        fewer_lags = f" or fewer {Option('lags')}"
    return DataError(
        f"Too little history: there are {bars} bars, and a window of {window} rows{lags} needs {needed} to make one "
        "forecast.\n"
        f"Give more bars, or a smaller {Option('window')}{fewer_lags}."
    )
