"""The walks of a run that has no model: its forecasts or weights are given, or come from a portfolio estimator."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import ForecastOptions
from walkfold.config.references import instantiate
from walkfold.errors import ConfigError, FitError, Option, describe
from walkfold.features.given import loaded
from walkfold.features.recent import recent_returns
from walkfold.feeds.bars import Given
from walkfold.feeds.times import has_lapsed
from walkfold.predictors import Candidate
from walkfold.utils.arrays import Floats, GrowingArray
from walkfold.validators.forecasts import COLUMNS
from walkfold.validators.pool import MarketWalk
from walkfold.validators.refit import Refit
from walkfold.validators.schedules import RegularSchedule
from walkfold.validators.walk import Member
from walkfold.validators.warmup import DEFAULT_WINDOW


class GivenWalk(MarketWalk):
    """Copies the forecasts that came with the bars. Under given weights there are none, and the table stays empty."""

    @property
    def reach(self) -> int:
        return 0

    @property
    def has_begun(self) -> bool:
        return self.first_fit is not None and self._walked > self.first_fit

    def _check_window(self) -> None:
        """Nothing is selected, so any window will do."""

    def _first_forecast(self, member: Member) -> int:
        # One that is on holiday as the account opens still has its latest forecast, and so its share.
        return max(self._bars_before(member, (self.first_fit or 0) + 1) - 1, 0)

    def prepare(self) -> None:
        for member in self.members:
            if not self.has_begun:
                member.forecasts.first_bar = self._first_forecast(member)
                member.forecasts.first_decision = self._bars_before(member, self.first_fit or 0)

    def _walk(self, end: int) -> None:
        for member in self.members:
            forecasts = member.forecasts
            bars = range(forecasts.first_bar + len(forecasts.table), len(member.history))
            if not bars:
                continue
            if Given.FORECAST in member.history.given:
                forecasts.grow_to(len(member.history))
                self._copy_forecasts(member, bars)
            else:
                # A table that is all NaN takes no memory.
                forecasts.table.extend(np.broadcast_to(np.nan, (len(bars), len(COLUMNS))))

    def _copy_forecasts(self, member: Member, bars: range) -> None:
        history = member.history
        span = slice(bars.start, bars.stop)
        columns = dict(zip(COLUMNS, member.forecasts.rows(bars).T, strict=True))
        columns["level"][:] = columns["change"][:] = history.given[Given.FORECAST][span]
        columns["traded"][:] = history.given[Given.STANDING_FORECAST][span]
        # Skill must beat the mean return of the window that a model would have had.
        numbers = np.arange(bars.start, bars.stop)
        returns = np.minimum(numbers, DEFAULT_WINDOW)
        growth = np.log(history.closes[span] / history.closes[numbers - returns])
        columns["window_mean"][:] = self.options.bars_ahead * growth / np.maximum(returns, 1)
        member.apply_given(bars)

    def next_refit(self) -> str | None:
        return super().next_refit() if self.schedule else None

    def to_state(self) -> dict[str, Any]:
        return {"has_begun": self.has_begun}

    def restore(self, state: dict[str, Any]) -> None:
        if not state["has_begun"]:
            return
        self.prepare()
        self._walked = len(self.times)
        for member in self.members:
            member.forecasts.first_bar = max(member.forecasts.first_bar, len(member.history))


class EstimatorWalk(GivenWalk):
    """Fits a portfolio estimator to the window's simple returns at each refit, and hands out its ``weights_``.

    A symbol takes part once it has a price for the whole window, while it trades and is a member of the universe.
    """

    def __init__(self, options: ForecastOptions, members: Sequence[Member], clock: GrowingArray) -> None:
        super().__init__(options, members, clock)
        self._estimator = _make_estimator(options)
        if not isinstance(self.schedule, RegularSchedule | None):
            raise ConfigError(
                f"An estimator of weights needs a {Option('refit')} by bars or by the calendar. Give one."
            )
        self._weights = [0.0] * len(members)
        for member in members:
            member.history.given.update({Given.WEIGHT: GrowingArray(), Given.ROW: GrowingArray()})

    def prepare(self) -> None:
        self._settle_schedule()
        super().prepare()

    def _walk(self, end: int) -> None:
        closes, reasons = self.planned_refits(end)
        for close, reason in zip(closes.tolist(), reasons.tolist(), strict=True):
            self._hand_out(close)
            self._refit(close, reason, self.rows_at(close))
        self._hand_out(end)
        super()._walk(end)

    def _hand_out(self, end: int) -> None:
        """Give the standing weights to the bars before a close that have none yet."""
        row = np.nan if self._last_refit is None else float(self._last_refit)
        for member, weight in zip(self.members, self._weights, strict=True):
            given = member.history.given
            count = self._bars_before(member, end) - len(given[Given.WEIGHT])
            given[Given.WEIGHT].extend(np.full(count, weight))
            given[Given.ROW].extend(np.full(count, row))

    def _refit(self, close: int, reason: str, rows: int) -> None:
        last = self.count_at(close) - 1
        try:
            weights = self._fit(self._returns(close, rows))
        except (ConfigError, MemoryError):
            raise
        except Exception as error:
            self.refits.append(Refit(reason, last + 1 - rows, last, error=describe(error)))
            return
        self.refits.append(Refit(reason, last + 1 - rows, last, choice=Candidate(), coefficients=weights))
        self._weights = [weights.get(member.history.symbol, 0.0) for member in self.members]
        self._last_refit = close
        if self.progress:
            self.progress(close)

    def _returns(self, close: int, rows: int) -> pd.DataFrame:
        series = {}
        for member in self.members:
            history = member.history
            bars = self._bars_before(member, close + 1)
            if bars > 1 and self._takes_part(member, bars - 1, close):
                series[history.symbol] = (history.rows[:bars], history.closes[:bars])
        closes = np.arange(close - rows, close + 1)
        returns = recent_returns(series, closes).dropna(axis=1)
        if returns.empty:
            raise FitError("no symbol has a price for the whole window")
        return returns.set_axis(pd.DatetimeIndex(self.times[closes[1:]].view("M8[ns]")))

    def _takes_part(self, member: Member, bar: int, close: int) -> bool:
        history = member.history
        is_member = Given.MEMBER not in history.given or history.given[Given.MEMBER][bar] > 0
        step = history.times[bar] - history.times[bar - 1]
        return bool(is_member and not has_lapsed(self.times[close] - history.times[bar], step))

    def _fit(self, returns: pd.DataFrame) -> dict[str, float]:
        estimator = copy.deepcopy(self._estimator)
        estimator.fit(returns)
        if not hasattr(estimator, "weights_"):
            raise ConfigError(
                f"{Option('weights')}: {type(estimator).__name__} has no weights_ after its fit. "
                f"A forecasting model belongs in {Option('model')}."
            )
        weights = _in_order(estimator.weights_, returns.columns)
        if not np.isfinite(weights).all():
            raise FitError("its weights are not all numbers")
        return dict(zip(returns.columns, weights.tolist(), strict=True))

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"weights": self._weights, "last_refit": self._last_refit}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if not state["has_begun"]:
            return
        self._weights = state["weights"]
        self._last_refit = state["last_refit"]
        self._hand_out(len(self.times))


def _in_order(weights: Any, symbols: pd.Index) -> Floats:
    """Return an estimator's weights in the order of the symbols. Weights by name may leave out those not held."""
    if isinstance(weights, pd.Series | Mapping):
        weights = pd.Series(weights)
        if weights.index.isin(symbols).all():
            weights = weights.reindex(symbols, fill_value=0.0)
    return np.asarray(pd.Series(weights, symbols), dtype=np.float64)


def _make_estimator(options: ForecastOptions) -> Any:
    estimator = loaded(options.sources["weights"])
    params = options.params or {}
    if isinstance(estimator, type):
        return instantiate(estimator, "weights", **params)
    if params and not hasattr(estimator, "set_params"):
        raise ConfigError(f"{Option('params')} needs the estimator's class, and {Option('weights')} names an instance.")
    return copy.deepcopy(estimator).set_params(**params) if params else estimator
