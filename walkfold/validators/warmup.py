"""Where the first decision falls, and the window and schedule of a run that sets none."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import DataError
from walkfold.feeds.times import bars_per_year, is_daily, moment_span, show_time
from walkfold.utils.arrays import Ints

DEFAULT_WINDOW = 1000
_TRADING_MONTH = 21
# Daily bars come more often than this in a year, on any exchange. Bars of two days come less often.
_FEWEST_DAYS = 200


@dataclass(frozen=True)
class Warmup:
    """The size of the training window, and where the first decision falls.

    Attributes
    ----------
    window : int
        How many rows a refit trains on, unless the window expands.
    rows : int
        How many values of the series are known at the first decision, those that only supply lags included.
    """

    window: int
    rows: int


def bars_without_row(options: ForecastOptions) -> int:
    """Return 1 on returns, where the first bar yields no value, and 0 on price.

    Parameters
    ----------
    options : ForecastOptions
        Only `on` counts.
    """
    return int(options.on == "returns")


def plan_warmup(options: ForecastOptions, lookback: int, calendar: Ints | None, zone: tzinfo | None) -> Warmup | None:
    """Settle the warm-up from the times of the bars alone, if they are known in advance.

    Returns None where only the arriving bars can show which is the last before `start`.

    Parameters
    ----------
    options : ForecastOptions
        Their `start` places the first decision. Without one, it comes once a window and its lags are known.
    lookback : int
        How many values before a row the most demanding candidate needs.
    calendar : numpy.ndarray or None
        The time of every bar in local wall-clock nanoseconds, or None if they are not known in advance.
    zone : tzinfo or None
        The bars' time zone, in which `start` is read.
    """
    skipped = bars_without_row(options)
    if options.start is not None:
        if calendar is None:
            return None
        start, _ = moment_span(options.start, zone, is_daily(calendar))
        if not len(calendar) or calendar[-1] < start:
            last = f", {show_time(int(calendar[-1]))}" if len(calendar) else ""
            raise DataError(f"--start {options.start} is after the last bar{last}. Choose an earlier start.")
        return warmup_at(options, int(np.argmax(calendar >= start)) - skipped)
    window = options.window or DEFAULT_WINDOW
    if calendar is not None:
        rows = len(calendar) - skipped
        window = options.window or min(DEFAULT_WINDOW, max(rows // 2, 2))
        if window + lookback >= rows:
            raise too_few_bars(len(calendar), window, lookback, options)
    return Warmup(window, window + lookback)


def default_refit(times: Ints) -> int | str:
    """Choose a schedule from the bars up to the first decision: 21 bars, or a month where those take much longer.

    Parameters
    ----------
    times : numpy.ndarray
        Those of the bars, in local wall-clock nanoseconds.
    """
    return "monthly" if len(times) > 1 and bars_per_year(times) < _FEWEST_DAYS else _TRADING_MONTH


def patient_warmup(options: ForecastOptions, lookback: int, rows: int) -> Warmup:
    """Return the warm-up of a symbol that waits for a full window if it has none by the start.

    Parameters
    ----------
    options : ForecastOptions
        Only `window` counts.
    lookback : int
        How many more values it waits for, as the lags of that window.
    rows : int
        How many values it has by the start.
    """
    window = options.window or DEFAULT_WINDOW
    return Warmup(window, rows if rows >= window else window + lookback)


def warmup_at(options: ForecastOptions, rows: int) -> Warmup:
    """Return the warm-up of a run whose first decision is fixed, or raise if too little comes before it.

    Parameters
    ----------
    options : ForecastOptions
        A `window` that they set must be filled by then, unless it is `expanding`.
    rows : int
        How many values are known at the first decision.
    """
    rows = max(rows, 0)
    needed = 2 if options.window is None or options.expanding else options.window
    if rows < needed:
        raise DataError(
            f"Too little history: {rows} rows come before the first forecast, and training needs "
            f"{needed}.\nChoose a later --start, a smaller --window, or data that begins earlier."
        )
    return Warmup(options.window or min(DEFAULT_WINDOW, rows), rows)


def too_few_bars(bars: int, window: int, lookback: int, options: ForecastOptions) -> DataError:
    """Return the error, for the caller to raise, for data that ends before one forecast can be made.

    Parameters
    ----------
    bars : int
        How many the data has.
    window, lookback : int
        The rows that training needs, and the values before them that their lags need.
    options : ForecastOptions
        Only `on` counts: returns need one bar more.
    """
    needed = window + lookback + bars_without_row(options) + 1
    what = "lags" if options.bars_ahead == 1 else "bars for its lags and labels"
    lags = f" with {lookback} {what}" if lookback else ""
    return DataError(
        f"Too little history: there are {bars} bars, and a window of {window} rows{lags} needs {needed} "
        f"to make one forecast.\nGive more bars, or a smaller --window{' or fewer --lags' if lookback else ''}."
    )
