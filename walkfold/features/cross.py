"""What each symbol may know of the others at its own close."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from walkfold.config import EVERY_SERIES, ForecastOptions
from walkfold.errors import ConfigError, Option, some_of, suggestion
from walkfold.features.history import NewBars
from walkfold.features.ranks import is_ranked
from walkfold.feeds import Listing
from walkfold.feeds.times import DAY
from walkfold.utils.arrays import Floats, GrowingArray, Ints


class CrossReturns:
    """Other symbols' returns, point-in-time: a close is shown to another symbol only once it is known there.

    Where both sides' times say which closes first, a bar is known at its end. With plain dates it is known one of its
    own periods later.

    Parameters
    ----------
    delay : int, mapping or None
        Sets that number of periods, for all symbols or by name, but shows no bar before a known end.
    """

    def __init__(self, listings: Sequence[Listing], delay: int | Mapping[str, int] | None) -> None:
        hours = [listing.closing_hour for listing in listings]
        sources = list(zip(hours, _requested_delays(listings, delay), strict=True))
        # Indexed by the symbol that reads, and then by the one that is read.
        self._delays = [[_delay(reader_hour, hour, requested) for hour, requested in sources] for reader_hour in hours]
        self._step = max(listing.step for listing in listings)
        self._rows = [GrowingArray(np.int64) for _ in listings]
        self._closes = [GrowingArray() for _ in listings]
        self._dates = [GrowingArray(np.int64) for _ in listings]

    def extend(self, block: Sequence[NewBars]) -> None:
        """Take in every symbol's new bars, whose rows count from the first close ever."""
        for symbol, bars in enumerate(block):
            self._rows[symbol].extend(bars.rows)
            self._closes[symbol].extend(bars.closes)
            # Feeds may deliver one date's bars in turn. Within a day, local clocks cannot be compared.
            dates = bars.times // DAY if self._step >= DAY else bars.rows
            self._dates[symbol].extend(dates)

    def latest(self, symbol: int, bars: int) -> Floats:
        """Return the other symbols' log returns that became known over each of one's latest bars.

        The shape is (bars, n_symbols - 1). A return is 0 where that symbol had no price yet.
        """
        others = [other for other in range(len(self._rows)) if other != symbol]
        # Each return needs what was known one bar earlier too.
        latest = slice(max(len(self._rows[symbol]) - bars - 1, 0), None)
        rows = self._rows[symbol][latest]
        dates = self._dates[symbol][latest]
        closes = np.full((bars + 1, len(others)), np.nan)
        # The symbol's very first bar has none before it, and then the first row stays NaN.
        first_filled = bars + 1 - len(rows)
        for column, other in enumerate(others):
            closes[first_filled:, column] = self._known_closes(other, rows, dates, self._delays[symbol][other])
        return np.asarray(np.nan_to_num(np.log(closes[1:] / closes[:-1])))

    def _known_closes(self, symbol: int, rows: Ints, dates: Ints, delay: int) -> Floats:
        """Return a symbol's latest close that is known at each of some rows, or NaN."""
        symbol_rows = self._rows[symbol][:]
        if not len(symbol_rows):
            return np.full(len(rows), np.nan)
        periods = symbol_rows.searchsorted(rows, "right")
        if delay and self._step <= DAY:
            # A day without a bar is a period that has passed. A longer bar may be stamped with its start.
            has_no_bar_today = self._dates[symbol][periods - 1] < dates
            periods[has_no_bar_today] += 1
        latest = periods - delay - 1
        return np.where(latest >= 0, self._closes[symbol][latest.clip(0)], np.nan)


def delay_between(options: ForecastOptions, listings: Sequence[Listing]) -> int | Mapping[str, int] | None:
    """Return as much of the `delay` option as concerns symbols. Its names of inputs are checked where those load."""
    if options.inputs is None or not isinstance(options.delay, Mapping):
        return options.delay
    names = {EVERY_SERIES, *(listing.symbol.casefold() for listing in listings)}
    return {name: periods for name, periods in options.delay.items() if name.casefold() in names}


def outside_findings(options: ForecastOptions, listings: Sequence[Listing]) -> tuple[str, ...]:
    """Say when other symbols' returns and the inputs count as known, and where they go unused."""
    about_inputs = (note for listing in listings if listing.features for note in listing.features.notes)
    return (*_delay_findings(options, listings), *dict.fromkeys(about_inputs))


def _delay_findings(options: ForecastOptions, listings: Sequence[Listing]) -> Iterator[str]:
    if options.inputs is not None and options.all_features == () and not options.brings_columns:
        yield "This model takes no features, so it never sees --inputs."
    vouches_for_ranks = options.delay == 0 and any(map(is_ranked, options.all_features or ()))
    if options.delay is not None and options.inputs is None and not (options.crossed or vouches_for_ranks):
        yield "--delay has no effect without --inputs or --cross-lags."
    if not options.crossed or options.delay is not None:
        return
    without_hour = [listing.symbol for listing in listings if listing.closing_hour is None]
    if without_hour:
        subject = "The dates" if len(without_hour) == len(listings) else f"The dates of {some_of(without_hour)}"
        yield (
            f"{subject} do not say when the market closes, so to avoid look-ahead each symbol sees the others' "
            "returns one bar late. If the markets close together, pass --delay 0."
        )


def _requested_delays(listings: Sequence[Listing], delay: int | Mapping[str, int] | None) -> list[int | None]:
    """Return the delay that the option sets for each symbol, or None where it sets none."""
    if not isinstance(delay, Mapping):
        return [delay] * len(listings)
    symbols = [listing.symbol for listing in listings]
    for name in delay:
        if name != EVERY_SERIES and name.casefold() not in map(str.casefold, symbols):
            raise ConfigError(f"{Option('delay')}: the data has no {name}.{suggestion(name, symbols)}")
    by_name = {name.casefold(): periods for name, periods in delay.items()}
    return [by_name.get(symbol.casefold(), delay.get(EVERY_SERIES)) for symbol in symbols]


def _delay(reader_hour: float | None, source_hour: float | None, requested: int | None) -> int:
    """Return how many periods late one symbol sees another's close, from the hours at which their markets close."""
    if reader_hour is None or source_hour is None:
        return 1 if requested is None else requested
    if source_hour > reader_hour:
        # That day's close is still to come, whatever was requested.
        return max(requested or 0, 1)
    return requested or 0
