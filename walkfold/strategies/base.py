"""The strategies: thin adapters that feed the stepper and send its orders."""

import logging
from typing import Any

import pandas as pd

from walkfold.config import StrategyOptions
from walkfold.engine import Broker, FeedReader, bt, mend_opens
from walkfold.errors import ConfigError
from walkfold.forecasting import Forecaster, ForecastTables, Stepper
from walkfold.signals import BPS, Planner, make_rules, make_signal
from walkfold.strategies.params import as_params, from_params
from walkfold.timing import show_time

logger = logging.getLogger("walkfold")

_STOCK_BROKER_BUFFER = 0.02


class WalkForwardStrategy(bt.Strategy):
    """Trade the first data feed on walk-forward forecasts.

    It decides at each close and sends a market order, which fills at the next open.

    Parameters
    ----------
    **options
        Any model, validation, signal or sizing option. `threshold_bps` defaults to what the broker
        charges for a fill, commission and slippage together.
    cash_buffer : float, optional
        The share of equity left uninvested, so that a gap seldom makes an order unaffordable.
        Default: 0.02, or 0 with `walkfold.Broker`, which lends instead.

    Attributes
    ----------
    weight : float
        The target weight decided at the latest close.
    """

    params = (*as_params(StrategyOptions), ("cash_buffer", None))

    _leftovers: dict[str, Any] = {}

    def __init__(self, **leftovers: Any) -> None:
        self._leftovers = leftovers

    def _start(self) -> None:
        # Not in `start` or `__init__`, which subclasses often replace without calling the original.
        self.options = from_params(StrategyOptions, self.p, self._leftovers)
        self._reader = FeedReader(self.data)
        mend_opens(self.data)
        self.forecaster = Forecaster(self.options, self._reader.calendar, self._reader.zone)
        rules = make_rules(self.options, cost_bps=0.0)
        self._stepper = Stepper({self._reader.symbol: self.forecaster}, make_signal(self.options), rules)
        self.planner = Planner(self.options.max_exposure, self.options.lot or 0.0, self._cash_buffer())
        self.weight = 0.0
        self.warming_up = True
        self._multiplier = self.broker.getcommissioninfo(self.data).p.mult
        self._order: Any = None
        super()._start()

    def _cash_buffer(self) -> float:
        buffer = self.p.cash_buffer
        if buffer is None:
            return 0.0 if isinstance(self.broker, Broker) else _STOCK_BROKER_BUFFER
        if not isinstance(buffer, int | float) or not 0 <= buffer < 1:
            raise ConfigError(f"cash_buffer cannot be {buffer!r}: give a fraction from 0 up to 1, such as 0.02.")
        return float(buffer)

    def prenext(self) -> None:
        # backtrader withholds `next` until every feed has begun, and the model must not miss those bars.
        WalkForwardStrategy.next(self)

    def next(self) -> None:
        bar = self._reader.read()
        if bar is None:
            return
        time, open_, close = bar
        equity = self.broker.getvalue()
        if equity <= 0:
            self._stepper.halted = True
        elif self.options.threshold_bps is None:
            self._stepper.rules = self._stepper.rules._replace(threshold=self._cost_bps(equity, close) * BPS)
        [self.weight] = self._stepper.step(time, {self._reader.symbol: (open_, close)})
        self.warming_up = not self.forecaster.refits
        if self._last_order_is_done(time):
            position = self.broker.getposition(self.data).size
            size = self.planner.plan(self.weight, position, equity, close * self._multiplier)
            if size:
                self._order = self.buy(size=size) if size > 0 else self.sell(size=-size)

    def _cost_bps(self, equity: float, close: float) -> float:
        """Return what the broker would take from a fill worth the whole account."""
        size = equity / (close * self._multiplier)
        commission = self.broker.getcommissioninfo(self.data).getcommission(size, close) / equity
        settings = self.broker.p
        slippage = getattr(settings, "slip_perc", 0.0) or getattr(settings, "slip_fixed", 0.0) / close
        return round(float(commission + slippage * getattr(settings, "slip_open", True)) / BPS, 10)

    def _last_order_is_done(self, time: int) -> bool:
        """Ask the order itself, so that a subclass is free to replace `notify_order`."""
        order = self._order
        if order is None:
            return True
        if order.alive():
            return False
        if order.status != order.Completed:
            logger.warning(
                "%s, %s: the broker refused an order for %g (%s). It will be planned again.",
                self._reader.symbol,
                show_time(time),
                order.created.size,
                order.getstatusname(),
            )
            self.planner.refused()
        self._order = None
        return True

    def clear(self) -> None:
        super().clear()
        # backtrader keeps every notification and trade, at some 7 KB an order, and reads only the last trade.
        if self._orders:
            self._orders.clear()
            for trades in self._trades[self.data].values():
                del trades[:-1]

    def _stop(self) -> None:
        self.forecaster.require_started()
        super()._stop()
        if any(hasattr(analyzer, "result") for analyzer in self.analyzers):
            return
        # Without the P&L analyzer's findings, the log is the only place to say why trading stopped.
        if self._stepper.halted:
            logger.warning("%s: equity fell to zero or below, so trading stopped.", self._reader.symbol)
        if self.planner.too_small:
            logger.warning(
                "%s: some targets were less than the lot size of %g.", self._reader.symbol, self.planner.lot or 1
            )

    def tables(self) -> ForecastTables:
        """Return the forecasts, refits, selection curves and coefficients so far."""
        return ForecastTables.of(self._stepper, {self._reader.symbol: self.bar_times()})

    def bar_times(self) -> pd.DatetimeIndex:
        """Return the time of every bar so far, the warm-up included."""
        return self._reader.times()

    def settings(self) -> dict[str, Any]:
        """Return the options in force, with the window that was settled on."""
        outset = self.forecaster.outset
        return self.options.pick(StrategyOptions) | {"window": outset and outset.window}


class ARStrategy(WalkForwardStrategy):
    """Trade on AR(p) forecasts, choosing p from `lags` at every refit."""

    params = (("model", "ar"),)


class ARIMAStrategy(WalkForwardStrategy):
    """Trade on ARIMA forecasts, choosing from `order` at every refit."""

    params = (("model", "arima"),)


class PolynomialStrategy(WalkForwardStrategy):
    """Trade on polynomial regression on `lags`, choosing the `degree` at every refit."""

    params = (("model", "poly"),)
