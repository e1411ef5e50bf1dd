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
    """The latest closes, each shown to another symbol only once it is known there.

    Where both sides' times say which closes first, a bar is known at its end. With plain dates it is known one of its
    own periods later.

    Parameters
    ----------
    delay : int, mapping or None
        Sets that number of periods, for all symbols or by name, but shows no bar before a known end.
    """

    def __init__(self, listings: Sequence[Listing], delay: int | Mapping[str, int] | None) -> None:
        hours = [listing.closing_hour for listing in listings]
        sources = list(zip(hours, _given_delays(listings, delay), strict=True))
        self._delays = [[_delay(reader_hour, hour, given) for hour, given in sources] for reader_hour in hours]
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
            self._dates[symbol].extend(bars.times // DAY if self._step >= DAY else bars.rows)

    def latest(self, symbol: int, bars: int) -> Floats:
        """Return the other symbols' log returns that became known over each of one's latest bars.

        The shape is (bars, n_symbols - 1). A return is 0 where that symbol had no price yet.
        """
        others = [other for other in range(len(self._rows)) if other != symbol]
        # Each return needs what was known one bar earlier too.
        latest = slice(max(len(self._rows[symbol]) - bars - 1, 0), None)
        rows, dates = self._rows[symbol][latest], self._dates[symbol][latest]
        known = np.full((bars + 1, len(others)), np.nan)
        for column, other in enumerate(others):
            known[bars + 1 - len(rows) :, column] = self._known_closes(other, rows, dates, self._delays[symbol][other])
        return np.asarray(np.nan_to_num(np.log(known[1:] / known[:-1])))

    def _known_closes(self, symbol: int, rows: Ints, dates: Ints, delay: int) -> Floats:
        """Return a symbol's latest close that is known at each of some rows, or NaN."""
        its_rows = self._rows[symbol][:]
        if not len(its_rows):
            return np.full(len(rows), np.nan)
        counts = its_rows.searchsorted(rows, "right")
        if delay and self._step <= DAY:
            # A day without a bar is a period that has passed. A longer bar may be stamped with its start.
            counts += self._dates[symbol][counts - 1] < dates
        latest = counts - delay - 1
        return np.where(latest >= 0, self._closes[symbol][latest.clip(0)], np.nan)


def delay_between(options: ForecastOptions, listings: Sequence[Listing]) -> int | Mapping[str, int] | None:
    """Return as much of the `delay` option as concerns symbols, and not inputs.

    Parameters
    ----------
    options : ForecastOptions
        With inputs, its names are checked where those are loaded.
    """
    if options.inputs is None or not isinstance(options.delay, Mapping):
        return options.delay
    names = {EVERY_SERIES, *(listing.symbol.casefold() for listing in listings)}
    return {name: periods for name, periods in options.delay.items() if name.casefold() in names}


def outside_findings(options: ForecastOptions, listings: Sequence[Listing]) -> tuple[str, ...]:
    """Say when other symbols' returns and the inputs count as known, and where they go unused."""
    about_inputs = (note for listing in listings if listing.features for note in listing.features.notes)
    return (*_delay_findings(options, listings), *dict.fromkeys(about_inputs))


def _delay_findings(options: ForecastOptions, listings: Sequence[Listing]) -> Iterator[str]:
    if options.inputs is not None and options.all_features == ():
        yield "This model takes no features, so it never sees --inputs."
    vouches_for_ranks = options.delay == 0 and any(map(is_ranked, options.all_features or ()))
    if options.delay is not None and options.inputs is None and not (options.crossed or vouches_for_ranks):
        yield "--delay has no effect without --inputs or --cross-lags."
    if not options.crossed or options.delay is not None:
        return
    if plain := [listing.symbol for listing in listings if listing.closing_hour is None]:
        names = "The dates" if len(plain) == len(listings) else f"The dates of {some_of(plain)}"
        yield (
            f"{names} do not say when the market closes, so returns cross between symbols one bar late. "
            "If the markets close together, pass --delay 0."
        )


def _given_delays(listings: Sequence[Listing], delay: int | Mapping[str, int] | None) -> list[int | None]:
    if not isinstance(delay, Mapping):
        return [delay] * len(listings)
    symbols = [listing.symbol for listing in listings]
    for name in delay:
        if name != EVERY_SERIES and name.casefold() not in map(str.casefold, symbols):
            raise ConfigError(f"{Option('delay')}: the data has no {name}.{suggestion(name, symbols)}")
    by_name = {name.casefold(): periods for name, periods in delay.items()}
    return [by_name.get(symbol.casefold(), delay.get(EVERY_SERIES)) for symbol in symbols]


def _delay(reader_hour: float | None, hour: float | None, given: int | None) -> int:
    if reader_hour is None or hour is None:
        return 1 if given is None else given
    return max(int(hour > reader_hour), given or 0)
