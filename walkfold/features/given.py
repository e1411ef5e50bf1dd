"""Weights, forecasts and a universe that a user brings, as point-in-time columns beside each symbol's bars."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import ForecastOptions
from walkfold.config.references import is_reference, load
from walkfold.errors import ConfigError, DataError, ModelError, Option, WalkfoldError, some_of
from walkfold.features.alignment import (
    has_times_of_day,
    on_closes,
    require_common_dates,
    unknown_symbols,
    with_market_symbols,
)
from walkfold.features.functions import failure_of, name_of, refuse_look_ahead
from walkfold.feeds import MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.panels import read_panel, read_spans, symbol_key
from walkfold.feeds.times import DAY, LAPSE, show_time, wall_times
from walkfold.utils.arrays import Floats

Tables = dict[str, Floats]
"""Columns by their `Given` name, each with the shape (n_times, n_symbols)."""

# Weights beyond this many times the account are a mistake of units.
_MOST_EXPOSURE = 99
# Symbols do drop out of a table of forecasts, but seldom more than this share of them at each row.
_MOST_CUT_SHORT = 0.1


def loaded(value: Any) -> Any:
    """Return the object that an option's reference names, or else its value as it is."""
    return load(value) if isinstance(value, str) and is_reference(value) else value


def fits_weights(options: ForecastOptions) -> bool:
    """Tell whether the weights come from an estimator, which is fitted as a model is."""
    return _is_estimator(loaded(options.sources.get("weights")))


def _is_estimator(source: Any) -> bool:
    return hasattr(source, "fit") and not isinstance(source, pd.DataFrame | pd.Series)


class GivenTables:
    """Reads the tables and calls the functions of one run.

    Attributes
    ----------
    notes : list of str
        Findings on what has been read so far.
    """

    def __init__(
        self, options: ForecastOptions, market: MarketData, bars: Callable[[], pd.DataFrame] = pd.DataFrame
    ) -> None:
        self._options = options
        self._market = market
        self._bars = bars
        self._fill = getattr(options, "fill", None)
        self.notes: list[str] = []

    def weights(self) -> Tables:
        """Return the standing target at each close, and a number that changes with each new row of targets."""
        if fits_weights(self._options):
            return {}
        source = loaded(self._options.sources["weights"])
        rows = self._mix(source) if isinstance(source, Mapping) else self._rows(source, "weights")
        held = rows.columns[(rows.fillna(0) != 0).any()]
        rows, unknown = with_market_symbols(rows, self._market.symbols, "weights")
        if missing := [name for name in unknown if name in held]:
            raise unknown_symbols(missing, self._market.symbols, "weights")
        rows = self._from_first_decision(rows)
        self._check_units(rows)
        closes = range(len(self._market))
        numbers = pd.Series(self._market.times[rows.index].as_unit("us").asi8, rows.index, dtype=np.float64)
        standing = rows.fillna(0.0).reindex(closes, method="ffill")
        self._note_unpriced(standing)
        return {
            Given.WEIGHT: standing.to_numpy(),
            Given.ROW: np.broadcast_to(numbers.reindex(closes, method="ffill").to_numpy()[:, None], self._shape),
        }

    def _mix(self, weights: Mapping[str, float]) -> pd.DataFrame:
        """Repeat a fixed mix at every close from the first at which all of its symbols have listed."""
        market = self._market
        held = {symbol_key(symbol) for symbol, weight in weights.items() if weight}
        listings = [
            rows[0] for symbol, rows in zip(market.symbols, market.rows, strict=True) if symbol_key(symbol) in held
        ]
        return pd.DataFrame(dict(weights), range(max(listings, default=0), len(market)))

    def _note_unpriced(self, standing: pd.DataFrame) -> None:
        is_unpriced = (standing.fillna(0.0) != 0) & np.isnan(self._market.latest_closes())
        # The last few bars of a symbol may only be late.
        is_unpriced &= (self._market.times < self._market.times[-1] - pd.Timedelta(LAPSE))[:, None]
        if symbols := list(standing.columns[is_unpriced.any()]):
            self.notes.append(
                f"There are weights for {some_of(symbols)} on dates before the first price or after the last. "
                "That share of the account stayed in cash."
            )

    def _from_first_decision(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Drop the empty rows of a warm-up. A later one could mean either to sell everything or to do nothing."""
        is_empty = rows.isna().all(axis=1)
        if is_empty.all():
            raise _all_blank("weights")
        rows = rows[~is_empty.cummin()]
        if len(later := rows.index[is_empty[rows.index]]):
            raise DataError(
                f"{Option('weights')} has a whole row of NaN on {show_time(self._market.times[later[0]])}.\n"
                'To hold nothing on such dates, use fillna(0). To let positions stand, use dropna(how="all").'
            )
        return rows

    def _check_units(self, rows: pd.DataFrame) -> None:
        gross = rows.abs().sum(axis=1)
        if gross.max() > _MOST_EXPOSURE:
            raise DataError(
                f"{Option('weights')} come to {gross.max():,.6g} times the account on "
                f"{show_time(self._market.times[gross.idxmax()])}. Give fractions of equity, as 0.6 for 60%."
            )

    def forecasts(self) -> Tables:
        """Return each close's own forecast, and the one that stands at it.

        A row stands until the next, for less than twice the bars that it covers, so that monthly rows span any month.
        """
        rows = self._rows(loaded(self._options.sources["forecasts"]), "forecasts")
        rows, unknown = with_market_symbols(rows, self._market.symbols, "forecasts")
        if rows.isna().all(axis=None):
            raise _all_blank("forecasts")
        if unknown and not self._is_a_selection:
            self.notes.append(f"The forecasts of {some_of(unknown)} are left out, since the data lacks them.")
        closes = range(len(self._market))
        new = rows.reindex(closes)
        standing = new
        if self._options.bars_ahead > 1:
            rows = rows.dropna(how="all")
            standing = rows.reindex(closes, method="ffill", limit=2 * self._options.bars_ahead - 2)
            self._note_cut_short(rows)
        return {Given.FORECAST: new.to_numpy(), Given.STANDING_FORECAST: standing.to_numpy()}

    def _note_cut_short(self, rows: pd.DataFrame) -> None:
        """Say if many forecasts are withdrawn early by a blank, as where each symbol's come on dates of its own."""
        has_forecast = rows.notna().to_numpy()
        is_followed_soon = np.diff(rows.index) < self._options.bars_ahead / 2
        is_cut_short = has_forecast[:-1] & ~has_forecast[1:] & is_followed_soon[:, None]
        if is_cut_short.sum() > _MOST_CUT_SHORT * has_forecast.sum():
            self.notes.append(
                f"{is_cut_short.sum():,} of the {has_forecast.sum():,} forecasts stood for under half of --ahead, "
                "because the table's next date has none for that symbol. To keep each until its symbol's next, "
                "give a wide table and fill its gaps with ffill()."
            )

    def universe(self) -> Floats:
        """Return 1 where a symbol is a member at a close, and otherwise 0."""
        source = loaded(self._options.universe)
        spans = None if callable(source) else read_spans(source, "universe")
        if spans is not None:
            flags = self._flags_of(spans)
        else:
            # Who is a member is never known before its date.
            rows = self._rows(source, "universe", fill="close")
            if not rows.fillna(0).isin([0, 1]).all(axis=None):
                raise DataError(
                    f"{Option('universe')} must hold True and False, 1 and 0, or the columns symbol, start and end."
                )
            flags = rows.fillna(0).reindex(range(len(self._market)), method="ffill")
        ever_members = flags.columns[(flags == 1).any()]
        flags, unknown = with_market_symbols(flags, self._market.symbols, "universe")
        if not (flags == 1).any(axis=None):
            raise DataError(
                f"{Option('universe')} has no member from {show_time(self._market.times[0])} to "
                f"{show_time(self._market.times[-1])}, where the data runs. Give one that covers those dates."
            )
        missing = [name for name in unknown if name in ever_members]
        if missing and not self._is_a_selection:
            self.notes.append(
                f"The data has no prices for {len(missing):,} of the universe's {len(ever_members):,} members: "
                f"{some_of(missing)}. If those are the ones that failed, the result has survivorship bias."
            )
        return np.asarray(flags.fillna(0.0), dtype=np.float64)

    def _flags_of(self, spans: pd.DataFrame) -> pd.DataFrame:
        """A symbol is a member at the closes from its start to its end, both included. A blank is an open end."""
        days = wall_times(self._market.times) // DAY
        names = {symbol_key(symbol): symbol for symbol in spans["symbol"]}
        flags = {name: np.zeros(len(days)) for name in names.values()}
        for symbol, start, end in spans.itertuples(index=False):
            if start > end:
                raise DataError(f"{Option('universe')}: {symbol} ends on {end.date()}, before it starts. Swap the two.")
            first = 0 if pd.isna(start) else days.searchsorted(_day_of(start))
            stop = len(days) if pd.isna(end) else days.searchsorted(_day_of(end), "right")
            flags[names[symbol_key(symbol)]][first:stop] = 1.0
        return pd.DataFrame(flags)

    def as_read(self) -> dict[str, pd.DataFrame]:
        """Return each option that is a table, by its name, with each row at the time of the close that acts on it."""
        tables = {}
        for option, source in (self._options.sources | {"universe": self._options.universe}).items():
            source = loaded(source)
            if source is None or callable(source) or isinstance(source, Mapping) or _is_estimator(source):
                continue
            if option == "universe":
                tables[option] = pd.DataFrame(self.universe(), self._market.times, self._market.symbols)
            else:
                rows, _ = with_market_symbols(self._rows(source, option), self._market.symbols, option)
                tables[option] = rows.set_axis(self._market.times[rows.index])
        return tables

    @property
    def _is_a_selection(self) -> bool:
        return bool(getattr(self._options, "symbols", None))

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self._market), len(self._market.members)

    def _rows(self, source: Any, option: str, fill: str | None = None) -> pd.DataFrame:
        """Return a table's or a function's rows, indexed by the market's rows that act on them."""
        fill = fill or self._fill
        if callable(source):
            return self._called(source, option, fill)
        panel = read_panel(source, option, self._market.symbols)
        if panel.empty:
            raise DataError(f"{Option(option)} is empty. Check the step that produced it.")
        require_common_dates(panel, self._market, fill, option)
        return on_closes(panel, self._market, fill, option)

    def _called(self, function: Callable[..., Any], option: str, fill: str | None) -> pd.DataFrame:
        """Call a function of the bars, and refuse it if its rows change when later bars are cut off."""
        name = name_of(function)
        call = partial(self._call, partial(function, **self._params_of(function, option)), name, option)
        bars = self._bars()
        whole = call(bars)
        # Cut short, intraday rows may leave only one at midnight, which would pass for a plain date.
        are_instants = has_times_of_day(whole.index)

        def by_close(panel: pd.DataFrame) -> pd.DataFrame:
            return on_closes(panel, self._market, fill, option, are_instants)

        def at_every_close(panel: pd.DataFrame, n_closes: int) -> pd.DataFrame:
            return by_close(panel).reindex(range(n_closes)).set_axis(bars.index[:n_closes])

        refuse_look_ahead(
            lambda cut: at_every_close(call(bars[:cut]), cut),
            at_every_close(whole, len(bars)),
            name,
            f"{Option(option)} for",
        )
        return by_close(whole)

    def _params_of(self, function: Callable[..., Any], option: str) -> dict[str, Any]:
        """Return the `params` that a function takes. Those of a model are not for the function of its universe."""
        params = self._options.params or {}
        signature = inspect.signature(function)
        if option == "universe":
            return {name: value for name, value in params.items() if name in signature.parameters}
        try:
            signature.bind(None, **params)
        except TypeError as error:
            raise ConfigError(
                f"{name_of(function)}{signature} cannot take the bars and {Option('params')}: {error}."
            ) from None
        return params

    def _call(self, function: Callable[..., Any], name: str, option: str, bars: pd.DataFrame) -> pd.DataFrame:
        """Call a function on a copy of the bars, and return its table of times by symbols."""
        try:
            output = function(bars.copy())
        except WalkfoldError:
            raise
        except Exception as error:
            raise failure_of(f"The {option} function {name}", error, bars) from error
        if not isinstance(output, pd.DataFrame | pd.Series):
            raise ModelError(
                f"The {option} function {name} returned a {type(output).__name__}. Have it return a DataFrame with a "
                'row for each time and a column for each symbol, as bars["close"] is.'
            )
        if output.empty:
            return pd.DataFrame(index=bars.index[:0], columns=self._market.symbols, dtype=np.float64)
        return read_panel(output, option, self._market.symbols)


def _all_blank(option: str) -> DataError:
    return DataError(
        f"{Option(option)} has no {option.removesuffix('s')} on any of the data's dates.\n"
        "Check that its dates are the data's, and that no rolling window is longer than the data or spans a gap in it."
    )


def _day_of(time: pd.Timestamp) -> int:
    return int(time.to_datetime64().astype("M8[D]").astype(np.int64))
