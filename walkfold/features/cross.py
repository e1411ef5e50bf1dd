"""What each symbol may know of the others at its own close."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from walkfold.config import EVERY_SERIES, ForecastOptions
from walkfold.errors import ConfigError, some_of, suggestion
from walkfold.features.ranks import is_ranked
from walkfold.feeds import Bar, Listing, MarketData
from walkfold.feeds.times import DAY
from walkfold.utils.arrays import Floats


class CrossReturns:
    """The latest closes, each shown to another symbol only once it is known there.

    Where both sides' times say which closes first, a bar is known at its end. With plain dates it is known one of its
    own periods later.

    Parameters
    ----------
    listings : sequence of Listing
        The symbols, in the order in which their bars are posted.
    delay : int, mapping or None
        Sets that number of periods, for all symbols or by name, but shows no bar before a known end.
    """

    def __init__(self, listings: Sequence[Listing], delay: int | Mapping[str, int] | None) -> None:
        hours = [listing.closing_hour for listing in listings]
        sources = list(zip(hours, _given_delays(listings, delay), strict=True))
        self._delays = [[_delay(reader_hour, hour, given) for hour, given in sources] for reader_hour in hours]
        self._step = max(listing.step for listing in listings)
        self._closes: list[list[float]] = [[] for _ in listings]
        # The date of each symbol's latest bar or, within a day, its turn: local clocks cannot be compared.
        self._moments = [-(2**62)] * len(listings)
        self._seen = [[0.0] * len(listings) for _ in listings]

    @cached_property
    def _longest_delay(self) -> int:
        return max(map(max, self._delays))

    def post(self, bars: Sequence[Bar | None]) -> None:
        """Take in the bars that have just closed together.

        Parameters
        ----------
        bars : sequence of Bar or None
            An entry for each symbol, which is None if it has no bar now.
        """
        turn = max(self._moments) + 1
        for symbol, bar in enumerate(bars):
            if bar:
                self._moments[symbol] = bar[0] // DAY if self._step >= DAY else turn
                self._closes[symbol].append(bar[2])
                del self._closes[symbol][: -1 - self._longest_delay]

    def moves(self, symbol: int) -> list[float]:
        """Return the other symbols' log returns since this one last asked; 0 where one had no price yet.

        Parameters
        ----------
        symbol : int
            The position of the symbol that asks. It is left out of the result.
        """
        now, known = self._moments[symbol], []
        for closes, moment, delay in zip(self._closes, self._moments, self._delays[symbol], strict=True):
            # A day without a bar is a period that has passed. A longer bar may be stamped with its start.
            if delay and moment < now and self._step <= DAY:
                delay -= 1
            known.append(closes[-1 - delay] if delay < len(closes) else 0.0)
        moves = [math.log(new / old) if old else 0.0 for new, old in zip(known, self._seen[symbol], strict=True)]
        self._seen[symbol] = known
        return moves[:symbol] + moves[symbol + 1 :]

    def all_moves(self, market: MarketData, symbol: int) -> Floats:
        """Return what `moves` would at each of a symbol's bars, with a column for each other symbol.

        Parameters
        ----------
        market : MarketData
            The bars of every symbol.
        symbol : int
            The position of the one that looks.
        """
        rows, columns = market.rows[symbol], []
        for other, (bars, theirs, delay) in enumerate(
            zip(market.members, market.rows, self._delays[symbol], strict=True)
        ):
            if other != symbol:
                counts = theirs.searchsorted(rows, "right")
                is_absent = (theirs[counts - 1] != rows) & (delay > 0 and self._step <= DAY)
                known = np.r_[np.nan, bars.close][np.maximum(counts - delay + is_absent, 0)]
                columns.append(np.nan_to_num(np.log(known / np.r_[np.nan, known[:-1]])))
        return np.column_stack(columns)

    def to_state(self) -> dict[str, Any]:
        return {
            "delays": self._delays,
            "step": self._step,
            "closes": list(map(list, self._closes)),
            "moments": list(self._moments),
            "seen": list(self._seen),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from a saved state.

        Parameters
        ----------
        state : dict
            What `to_state` returned.
        """
        self._delays, self._step = state["delays"], state["step"]
        self._closes = list(map(list, state["closes"]))
        self._moments, self._seen = list(state["moments"]), list(state["seen"])


def delay_between(options: ForecastOptions, listings: Sequence[Listing]) -> int | Mapping[str, int] | None:
    """Return as much of the `delay` option as concerns symbols, and not inputs.

    Parameters
    ----------
    options : ForecastOptions
        With inputs, its names are checked where those are loaded.
    listings : sequence of Listing
        The symbols.
    """
    if options.inputs is None or not isinstance(options.delay, Mapping):
        return options.delay
    names = {EVERY_SERIES, *(listing.symbol.casefold() for listing in listings)}
    return {name: periods for name, periods in options.delay.items() if name.casefold() in names}


def outside_findings(options: ForecastOptions, listings: Sequence[Listing]) -> tuple[str, ...]:
    """Say when other symbols' returns and the inputs count as known, and where they go unused.

    Parameters
    ----------
    options : ForecastOptions
        Their `inputs`, `cross_lags` and `delay` count.
    listings : sequence of Listing
        Every symbol of the run.
    """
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
            raise ConfigError(f"--delay: the data has no {name}.{suggestion(name, symbols)}")
    by_name = {name.casefold(): periods for name, periods in delay.items()}
    return [by_name.get(symbol.casefold(), delay.get(EVERY_SERIES)) for symbol in symbols]


def _delay(reader_hour: float | None, hour: float | None, given: int | None) -> int:
    if reader_hour is None or hour is None:
        return 1 if given is None else given
    return max(int(hour > reader_hour), given or 0)
