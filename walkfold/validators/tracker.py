"""A fitted model between two refits: from a stretch of closes to the forecasts at each."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.features import Dataset, History, RowSet, take
from walkfold.features.columns import as_index, shifted
from walkfold.predictors import Model, States
from walkfold.utils.arrays import Bools, Floats
from walkfold.validators.forecasts import COLUMNS
from walkfold.validators.refit import Fit

# A forecast return below this counts as zero.
ROUNDING_NOISE = 1e-14
# A price forecast at or below zero has no log return, so it counts as a fall to this share of the price.
_PRICE_FLOOR = 0.01
# Columns of `Stretch.days`: the next bar, the bar that ends the label, and the one after, which ends the held label.
_NEXT_BAR = 0
_LABEL_END = -2
_HELD_LABEL_END = -1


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
        states_by_fit = zip(*(part.states for part in parts), strict=True)
        return cls(
            closes=np.concatenate([part.closes for part in parts]),
            is_complete=np.concatenate([part.is_complete for part in parts]),
            fills_at_close=np.concatenate([part.fills_at_close for part in parts]),
            days=np.concatenate([part.days for part in parts]),
            states=tuple(np.concatenate(states) for states in states_by_fit),
        )

    def take(self, rows: Any) -> "Stretch":
        return Stretch(
            closes=self.closes[rows],
            is_complete=self.is_complete[rows],
            fills_at_close=self.fills_at_close[rows],
            days=self.days[rows],
            states=tuple(states[rows] for states in self.states),
        )


class Tracker:
    """Follows a fit through later bars. Only a model that `keeps_state` has anything to carry between stretches.

    Attributes
    ----------
    fit : Fit
        Never changes, so several trackers may share it.
    close, rows : int
        The close at which it was fitted and the size of its window, which are enough to fit it again.
    window_mean : float or numpy.ndarray
        The mean label of that window, as a log return. A fit that stands for many has one for each close.
    """

    def __init__(self, options: ForecastOptions, fit: Fit, close: int, rows: int, window_mean: Any) -> None:
        self.fit = fit
        self.close = close
        self.rows = rows
        self.window_mean = window_mean
        self._on_price = options.on == "price"
        self._has_own_target = options.has_own_target
        self._ahead = options.bars_ahead
        self._fits = (fit, *fit.held)
        # The states of those fits, once this many values were known.
        self._count = fit.sample.offset + len(fit.sample.values)
        self._states = [part.state if part.model.keeps_state else () for part in self._fits]

    def stretch(self, history: History, bars: RowSet, first_fit: int | None) -> Stretch:
        """Gather what the model needs at some closes of one symbol. Stretches must be asked for in order."""
        data = history.dataset()
        rows = shifted(bars, history.count_at(0))
        is_complete: Any = np.ones(len(bars), dtype=bool)
        if data.exogenous:
            is_complete = ~np.isnan(take(data.exogenous.table, rows)).any(axis=1)
        days = np.full((len(bars), self._ahead + 1), np.nan)
        if self.fit.model.reads_day:
            days = history.expected_days(range(bars[0], bars[-1] + 1), first_fit, self._ahead + 1)
        span = as_index(bars)
        fills_at_close = ~history.has_opens(span)
        return Stretch(history.closes[span], is_complete, fills_at_close, days, self._states_at(data, rows))

    def _states_at(self, data: Dataset, rows: RowSet) -> tuple[States, ...]:
        """Return each fit's states at some rows. A model that keeps a state is moved on to the last of them."""
        if not self.fit.model.keeps_state:
            return tuple(fit.model.states(data, rows, fit.lookback, ()) for fit in self._fits)
        since = range(self._count, rows[-1] + 1)
        tables = [
            fit.model.states(data, since, fit.lookback, state)
            for fit, state in zip(self._fits, self._states, strict=True)
        ]
        # What is carried to the next stretch is the last state, without the features that follow it.
        n_features = len(data.exogenous_names)
        last_states = [table[-1] for table in tables]
        self._states = [state[: len(state) - n_features] for state in last_states]
        self._count = int(rows[-1])
        return tuple(table[rows[0] - since.start :] for table in tables)

    def levels(self, stretch: Stretch) -> Floats:
        """Forecast the label at each close, with NaN where a feature is missing or the forecast is not a number."""
        levels = np.full(len(stretch.closes), np.nan)
        complete = _where(stretch.is_complete)
        if stretch.is_complete.any():
            label_end_days = stretch.days[complete, _LABEL_END]
            levels[complete] = _predict(self.fit.model, stretch.states[0][complete], label_end_days)
        return levels

    def forecasts(self, stretch: Stretch, iterates: bool, differences: bool) -> Floats:
        """Return a row of `COLUMNS` for each close, without the last, the volatility."""
        model = self.fit.model
        states = stretch.states[0]
        table = np.full((len(COLUMNS) - 1, len(stretch.closes)), np.nan)
        columns = dict(zip(COLUMNS, table, strict=False))
        for name, values in model._extra_columns(states).items():
            columns[name][:] = values
        levels = columns["level"]
        levels[:] = self.levels(stretch)
        has_level = ~np.isnan(levels)
        if not has_level.any():
            return table.T

        columns["change"][:] = columns["traded"][:] = self._as_returns(
            self.fit.calibrated(levels), stretch.closes, differences
        )
        fills_late = has_level & stretch.fills_at_close & (not self._has_own_target)
        if self._on_price:
            # No return can be measured from an entry price at or below zero.
            fills_late &= levels > 0
        if fills_late.any():
            held = self._returns_held(stretch.take(fills_late), levels[fills_late], iterates, differences)
            columns["traded"][fills_late] = held

        with_level = _where(has_level)
        columns["std"][with_level] = _all_at_once(model.stds, states[with_level]) * abs(self.fit.calibration[1])
        if self._on_price and not differences:
            columns["std"] /= stretch.closes
        columns["window_mean"][:] = np.where(has_level, self.window_mean, np.nan)
        is_classifier = type(model).probability is not Model.probability
        if is_classifier:
            probabilities = [model.probability(level) for level in levels[has_level].tolist()]
            columns["probability"][has_level] = np.array(probabilities, np.float64)
        return table.T

    def _returns_held(self, stretch: Stretch, levels: Floats, iterates: bool, differences: bool) -> Floats:
        """Forecast the return from the next close on: by feeding the model its own forecast, or by its second fit."""
        exit_days = stretch.days[:, _HELD_LABEL_END]
        if iterates:
            model = self.fit.model
            exits = _predict(model, model.fed(stretch.states[0], levels), exit_days)
            return self._as_returns(exits, levels, differences)
        if not self.fit.held:
            # The refit that was due when the opens ceased has failed.
            return np.full(len(levels), np.nan)
        held_states = stretch.states[1:]
        entries = levels
        if self._on_price:
            entries = _predict(self.fit.held[1].model, held_states[1], stretch.days[:, _NEXT_BAR])
            entries[entries <= 0] = np.nan
        exits = _predict(self.fit.held[0].model, held_states[0], exit_days)
        return self._as_returns(self.fit.held[0].calibrated(exits), entries, differences)

    def _as_returns(self, levels: Floats, prices_before: Floats, differences: bool) -> Floats:
        """Turn forecasts of the modelled series into log returns, or into plain changes with `differences`."""
        if not self._on_price:
            changes = levels
        elif differences:
            changes = levels - prices_before
        else:
            changes = np.log(np.maximum(levels / prices_before, _PRICE_FLOOR))
        return np.where(np.abs(changes) < ROUNDING_NOISE, 0.0, changes)

    def to_state(self) -> dict[str, Any]:
        """Return, as JSON values, how to fit it again and where its states stand."""
        return {
            "close": self.close,
            "rows": self.rows,
            "position": self.fit.position,
            "held": bool(self.fit.held),
            "count": self._count,
            "states": [list(state) for state in self._states],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._count = state["count"]
        self._states = list(map(tuple, state["states"]))


def _where(is_wanted: Bools) -> Any:
    """Return an index that picks some rows, and that copies nothing where those are all."""
    return slice(None) if is_wanted.all() else is_wanted


def _predict(model: Model, states: States, days: Floats) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        levels = _all_at_once(model.predict, states, days)
    return np.where(np.isfinite(levels), levels, np.nan)


def _all_at_once(method: Callable[..., Floats], *columns: Any) -> Floats:
    """Call a model's method on all rows at once, which costs little more than one row, unless that changes them.

    An estimator may look across the rows that it is given, as one that ranks or centres them does, and would then see
    the future. So two rows are tried again alone: the first, which has the most future, and the last, the most past.
    If either differs, every row is given alone.
    """

    def alone(row: int) -> float:
        return float(method(*(column[row : row + 1] for column in columns))[0])

    together = np.asarray(method(*columns), dtype=np.float64)
    last = len(together) - 1
    if last == 0 or all(_agree(alone(row), together[row]) for row in (0, last)):
        return together
    return np.array([alone(row) for row in range(len(together))])


def _agree(one: float, other: float) -> bool:
    """Tell whether two numbers are equal but for rounding, or are both NaN."""
    if one == other or (math.isnan(one) and math.isnan(other)):
        return True
    return abs(one - other) <= 1e-15 + 1e-11 * abs(other)
