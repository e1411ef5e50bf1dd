"""The strategies and the indicator: thin adapters between a Cerebro and the stages before it."""

import logging
from collections.abc import Mapping
from typing import Any, TypeVar

import pandas as pd

from walkfold.config import ForecastOptions, Options, SignalOptions, StrategyOptions, takes
from walkfold.config.values import parse_symbols
from walkfold.errors import ConfigError, suggestion
from walkfold.feeds import Listing
from walkfold.portfolio import BPS, Policy, Rebalancer, TradingParams, make_policy
from walkfold.portfolio.params import limits_of
from walkfold.strategies.broker import COST_OPTIONS, Broker
from walkfold.strategies.internals import (
    ModelIndicator,
    Strategy,
    replace_opens,
    restore_opens,
    symbol_of,
    timeframe_of,
)
from walkfold.strategies.reader import FeedReader, mend_opens, share_periods
from walkfold.strategies.router import OrderRouter
from walkfold.validators import Forecaster, ForecastTables

_Group = TypeVar("_Group", bound=Options)
logger = logging.getLogger("walkfold")
_STOCK_BROKER_BUFFER = 0.02


def _as_params(group: type[Options]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, field.default) for name, field in group.declared().items())


def _from_params(group: type[_Group], params: Any, leftovers: Mapping[str, Any]) -> _Group:
    """Validate an object's params. `leftovers` are the arguments that backtrader did not know."""
    for name in leftovers:
        if name in COST_OPTIONS:
            raise ConfigError(
                f"{name} belongs to the broker, which walkfold leaves as it is. Set it there, or use "
                f"cerebro.broker = walkfold.Broker({name}=...)."
            )
    return group.parse({name: getattr(params, name) for name in group.declared()} | dict(leftovers))


@takes(ForecastOptions, SignalOptions)
class WalkForwardStrategy(Strategy):
    """Trade every data feed on walk-forward forecasts, from one account.

    It decides at each close and sends market orders, which fill at the next open unless `fill` says otherwise.
    `threshold_bps` defaults to what the broker charges for a fill, commission and slippage together.

    Parameters
    ----------
    symbols : str or list, optional
        The names of the feeds to trade. A feed without a name is ``data``, ``data1`` and so on.
    cash_buffer : float, optional
        The share of equity left uninvested, so that a gap seldom makes an order unaffordable. Default: 0.02, or 0
        with `walkfold.Broker`, which lends instead.
    **leftovers
        Anything that is not listed here is refused.

    Attributes
    ----------
    weights : list of float
        The target weight of each traded feed, as of the latest close.
    """

    params = (*_as_params(StrategyOptions), ("symbols", None), ("cash_buffer", None))

    _leftovers: dict[str, Any] = {}

    def __init__(self, **leftovers: Any) -> None:
        self._leftovers = leftovers

    def _before_start(self) -> None:
        self.options = _from_params(StrategyOptions, self.p, self._leftovers)
        self.readers = [FeedReader(self.datas[position], position, self.options.fill) for position in self._traded()]
        for reader in self.readers:
            mend_opens(reader.data)
            if reader.changes_opens:
                replace_opens(self.broker, reader.data, reader.open)
        self._restamped = self.options.stamps != "own" and share_periods(self.readers)
        self._policy = self._make_policy([reader.listing for reader in self.readers])
        self.rebalancer = Rebalancer(limits_of(TradingParams.of(self.options), self._cash_buffer()), len(self.readers))
        self.router = OrderRouter(self, self.readers, self.rebalancer)
        self.weights = [0.0] * len(self.readers)
        self.warming_up = True

    def _make_policy(self, listings: list[Listing]) -> Policy:
        return make_policy(self.options, listings)

    def _traded(self) -> list[int]:
        names = [symbol_of(data, position) for position, data in enumerate(self.datas)]
        wanted = parse_symbols(self.p.symbols) if self.p.symbols else names
        for name in wanted:
            if names.count(name) != 1:
                raise ConfigError(
                    f"{names.count(name)} feeds are named {name}.{suggestion(name, set(names) - {name})} "
                    "Give each its own name in adddata, and list those to trade in symbols."
                )
        feeds = [self.datas[names.index(name)] for name in wanted]
        if any(data.resampling for data in feeds) and len(set(map(timeframe_of, feeds))) > 1:
            raise ConfigError(
                f"The feeds {', '.join(wanted)} have bars of different lengths. List those to trade in symbols."
            )
        return [names.index(name) for name in wanted]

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
        today = max(reader.reached() for reader in self.readers) if self._restamped else None
        bars = [reader.read(today) for reader in self.readers]
        first = next((i for i, bar in enumerate(bars) if bar), None)
        if first is None:
            return
        equity, policy = self.broker.getvalue(), self._policy
        halted = self.rebalancer.watch(equity)
        if self.options.threshold_bps is None and equity > 0:
            cost = self.router.cost_bps(first, equity, self.readers[first].data.close[0])
            policy.rules = policy.rules._replace(threshold=cost * BPS)
        self.weights = policy.step(bars, halted)
        self.warming_up = not policy.started
        self.router.trade(bars, policy.status, self.weights, equity)

    def _before_stop(self) -> None:
        restore_opens(self.broker)
        self._policy.require_forecasts()

    def _after_stop(self) -> None:
        if any(hasattr(analyzer, "result") for analyzer in self.analyzers):
            return
        # Without the P&L analyzer's findings, the log is the only place to say why trading stopped.
        if self.rebalancer.halted:
            logger.warning("Equity fell to zero or to the drawdown stop, so trading stopped.")
        if self.rebalancer.too_small:
            logger.warning("Some targets were less than the lot size of %g.", self.rebalancer.limits.lot or 1)

    def tables(self) -> ForecastTables:
        """Return the forecasts, refits, selection curves and coefficients so far."""
        return self._policy.tables(self.bar_times())

    def bar_times(self) -> list[pd.DatetimeIndex]:
        """Return the times of each traded feed's bars so far, the warm-up included."""
        return [reader.times() for reader in self.readers]

    def settings(self) -> dict[str, Any]:
        """Return the options in force, with the window and schedule that were settled on."""
        return self.options.pick(StrategyOptions) | self._policy.settled


@takes(ForecastOptions, SignalOptions)
class ARStrategy(WalkForwardStrategy):
    """Trade on AR(p) forecasts, choosing p from `lags` at every refit.

    It is a `WalkForwardStrategy`, whose `symbols` and `cash_buffer` it takes too.
    """

    params = (("model", "ar"),)


@takes(ForecastOptions, SignalOptions)
class ARIMAStrategy(WalkForwardStrategy):
    """Trade on ARIMA forecasts, choosing from `order` at every refit.

    It is a `WalkForwardStrategy`, whose `symbols` and `cash_buffer` it takes too.
    """

    params = (("model", "arima"),)


@takes(ForecastOptions, SignalOptions)
class PolynomialStrategy(WalkForwardStrategy):
    """Trade on polynomial regression on `lags`, choosing the `degree` at every refit.

    It is a `WalkForwardStrategy`, whose `symbols` and `cash_buffer` it takes too.
    """

    params = (("model", "poly"),)


@takes(ForecastOptions, SignalOptions)
class PairsStrategy(WalkForwardStrategy):
    """Trade the spread between two feeds, choosing the `hedge` at every refit.

    It is a `WalkForwardStrategy`, whose `symbols` and `cash_buffer` it takes too.
    """

    params = (("model", "pairs"),)


@takes(ForecastOptions)
class ForecastIndicator(ModelIndicator):
    """The forecast made at each close, for use in your own strategy.

    Everything that it knows is in its lines: under ``runonce`` an indicator's attributes would hold the state at the
    end of the data.

    Parameters
    ----------
    **leftovers
        Anything that is not listed here is refused.

    Attributes
    ----------
    lines
        ``forecast`` (the next bar's log return), ``traded`` (the log return that an order sent now would hold)
        and ``std``.
    """

    lines: Any = ("forecast", "traded", "std")
    params = _as_params(ForecastOptions)
    plotlines = {"traded": {"_plotskip": True}, "std": {"_plotskip": True}}

    def __init__(self, **leftovers: Any) -> None:
        self._reader = FeedReader(self.data)
        options = _from_params(ForecastOptions, self.p, leftovers)
        self._forecaster = Forecaster(options, self._reader.listing)
        if warmup := self._forecaster.warmup:
            self.addminperiod(self._forecaster.bar_of(warmup.rows))

    def prenext(self) -> None:
        self.next()

    def next(self) -> None:
        bar = self._reader.read()
        forecast = bar and self._forecaster.step(*bar)
        if forecast:
            self.lines.forecast[0], self.lines.traded[0], self.lines.std[0] = forecast[:3]
