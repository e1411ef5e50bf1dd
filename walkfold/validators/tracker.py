"""A fitted model between two refits: from a stretch of closes to the forecasts at each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.features import Dataset, History
from walkfold.predictors import Model, States
from walkfold.utils.arrays import Bools, Floats
from walkfold.validators.forecasts import COLUMNS
from walkfold.validators.refit import Fit

ROUNDING_NOISE = 1e-14
# A price forecast at or below zero has no log return, so it counts as a fall to this share of the price.
_PRICE_FLOOR = 0.01


class Stretch(NamedTuple):
    """What a model is given at some closes, with a row for each.

    Attributes
    ----------
    closes : numpy.ndarray
        The prices.
    is_complete : numpy.ndarray
        Whether no feature is missing.
    fills_at_close : numpy.ndarray
        Whether an order is expected to fill at the next close, and so to hold the return after it.
    days : numpy.ndarray
        When each later bar is expected, shape (n_rows, ahead + 1), or NaN for a model that does not ask.
    states : tuple of numpy.ndarray
        Those of the fit, and then of each of its `held` fits.
    """

    closes: Floats
    is_complete: Bools
    fills_at_close: Bools
    days: Floats
    states: tuple[States, ...]

    @classmethod
    def stacked(cls, parts: Sequence["Stretch"]) -> "Stretch":
        if len(parts) == 1:
            return parts[0]
        *columns, states = zip(*parts, strict=True)
        stacked_states = tuple(map(np.concatenate, zip(*states, strict=True)))
        return cls._make([*map(np.concatenate, columns), stacked_states])

    def take(self, rows: Any) -> "Stretch":
        *columns, states = self
        return Stretch._make([*(column[rows] for column in columns), tuple(table[rows] for table in states)])


class Tracker:
    """Follows a fit through later bars. Only a model that `keeps_state` has anything to carry between stretches.

    Attributes
    ----------
    fit : Fit
        Never changes, so several trackers may share it.
    close, rows : int
        The close at which it was fitted and the size of its window, which are enough to fit it again.
    window_mean : float
        The mean label of that window, as a log return.
    """

    def __init__(self, options: ForecastOptions, fit: Fit, close: int, rows: int, window_mean: float) -> None:
        self.fit = fit
        self.close = close
        self.rows = rows
        self.window_mean = window_mean
        self._on_price = options.on == "price"
        self._ahead = options.bars_ahead
        self._fits = (fit, *fit.held)
        # The states of those fits, once this many values were known.
        self._count = fit.sample.offset + len(fit.sample.values)
        self._states = [part.state if part.model.keeps_state else () for part in self._fits]

    def stretch(self, history: History, bars: range, first_fit: int | None) -> Stretch:
        """Gather what the model needs at some closes of one symbol. Stretches must be asked for in order."""
        data = history.dataset()
        rows = range(history.count_at(bars.start), history.count_at(bars.stop))
        is_complete: Any = np.ones(len(bars), dtype=bool)
        if data.exogenous:
            is_complete = ~np.isnan(data.exogenous.table[rows.start : rows.stop]).any(axis=1)
        days = np.full((len(bars), self._ahead + 1), np.nan)
        if self.fit.model.reads_day:
            days = history.expected_days(bars, first_fit, self._ahead + 1)
        span = slice(bars.start, bars.stop)
        return Stretch(history.closes[span], is_complete, ~history.has_opens(span), days, self._advance(data, rows))

    def _advance(self, data: Dataset, rows: range) -> tuple[States, ...]:
        if not self.fit.model.keeps_state:
            return tuple(fit.model.states(data, rows, fit.lookback, ()) for fit in self._fits)
        since = range(self._count, rows.stop)
        tables = [
            fit.model.states(data, since, fit.lookback, state)
            for fit, state in zip(self._fits, self._states, strict=True)
        ]
        features = len(data.exogenous_names)
        self._count = rows.stop - 1
        self._states = [table[-1][: len(table[-1]) - features] for table in tables]
        return tuple(table[rows.start - since.start :] for table in tables)

    def levels(self, stretch: Stretch) -> Floats:
        """Forecast the label at each close, with NaN where a feature is missing or the forecast is not a number."""
        levels = np.full(len(stretch.closes), np.nan)
        if stretch.is_complete.any():
            complete = stretch.is_complete
            levels[complete] = _predict(self.fit.model, stretch.states[0][complete], stretch.days[complete, -2])
        return levels

    def forecasts(self, stretch: Stretch, iterates: bool, differences: bool) -> Floats:
        """Return a row of `COLUMNS` for each close, less the volatility."""
        table = np.full((len(COLUMNS) - 1, len(stretch.closes)), np.nan)
        columns = dict(zip(COLUMNS, table, strict=False))
        for name, values in self.fit.model._further_columns(stretch.states[0]).items():
            columns[name][:] = values
        levels = columns["level"]
        levels[:] = self.levels(stretch)
        has_level = ~np.isnan(levels)
        if not has_level.any():
            return table.T
        model = self.fit.model
        columns["change"][:] = columns["traded"][:] = self._as_returns(levels, stretch.closes, differences)
        is_late = has_level & stretch.fills_at_close & (levels > 0 if self._on_price else True)
        if is_late.any():
            columns["traded"][is_late] = self._returns_held(
                stretch.take(is_late), levels[is_late], iterates, differences
            )
        columns["std"][has_level] = _all_at_once(model.stds, stretch.states[0][has_level])
        if self._on_price and not differences:
            columns["std"] /= stretch.closes
        columns["window_mean"][has_level] = self.window_mean
        if type(model).probability is not Model.probability:
            columns["probability"][has_level] = np.array(
                list(map(model.probability, levels[has_level].tolist())), np.float64
            )
        return table.T

    def _returns_held(self, stretch: Stretch, levels: Floats, iterates: bool, differences: bool) -> Floats:
        """Forecast the return from the next close on: by feeding the model its own forecast, or by its second fit."""
        model, days = self.fit.model, stretch.days
        if iterates:
            later = _predict(model, model.fed(stretch.states[0], levels), days[:, -1])
            return self._as_returns(later, levels, differences)
        if not self.fit.held:
            # The refit that the end of the opens called for has failed.
            return np.full(len(levels), np.nan)
        entries = levels
        if self._on_price:
            entries = _predict(self.fit.held[1].model, stretch.states[2], days[:, 0])
            entries[entries <= 0] = np.nan
        return self._as_returns(_predict(self.fit.held[0].model, stretch.states[1], days[:, -1]), entries, differences)

    def _as_returns(self, levels: Floats, before: Floats, differences: bool) -> Floats:
        changes = levels
        if self._on_price:
            changes = levels - before if differences else np.log(np.maximum(levels / before, _PRICE_FLOOR))
        return np.where(np.abs(changes) < ROUNDING_NOISE, 0.0, changes)

    def to_state(self) -> dict[str, Any]:
        """Return, as JSON values, how to fit it again and where its states stand."""
        fitted = {"close": self.close, "rows": self.rows, "position": self.fit.position, "held": bool(self.fit.held)}
        return fitted | {"count": self._count, "states": list(map(list, self._states))}

    def restore(self, state: dict[str, Any]) -> None:
        self._count = state["count"]
        self._states = list(map(tuple, state["states"]))


def _predict(model: Model, states: States, days: Floats) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        levels = _all_at_once(model.predict, states, days)
    return np.where(np.isfinite(levels), levels, np.nan)


def _all_at_once(ask: Callable[..., Floats], *columns: Any) -> Floats:
    """Ask about all rows in one call, which costs an estimator little more than one row, unless that changes them.

    An estimator may look across the rows that it is given, as one that ranks or centres them does, and would then see
    the future. So two are asked about again alone: the first, which has the most future, and the last, the most past.
    """

    def alone(row: int) -> float:
        return float(ask(*(column[row : row + 1] for column in columns))[0])

    together = np.asarray(ask(*columns), dtype=np.float64)
    if len(together) == 1 or all(_is_same(alone(row), together[row]) for row in (0, len(together) - 1)):
        return together
    return np.array([alone(row) for row in range(len(together))])


def _is_same(one: float, other: float) -> bool:
    return one == other or abs(one - other) <= 1e-15 + 1e-11 * abs(other) or (one != one and other != other)
