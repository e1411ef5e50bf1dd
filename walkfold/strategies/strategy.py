"""The strategies: thin adapters between a Cerebro and the stages before it."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from walkfold.config import ForecastOptions, SignalOptions, SourceOptions, StrategyOptions, takes
from walkfold.config.values import parse_symbols
from walkfold.errors import ConfigError, ModelError, Option, suggestion
from walkfold.features.cross import outside_findings
from walkfold.feeds import Bar
from walkfold.feeds.times import show_time
from walkfold.metrics import Decisions
from walkfold.portfolio import Policy, make_forecaster, make_rebalancer
from walkfold.portfolio.checks import check_symbols
from walkfold.portfolio.policy import spread_scorer
from walkfold.portfolio.rebalancer import note_rebalance_dates
from walkfold.portfolio.weights import within_caps
from walkfold.strategies.broker import Broker
from walkfold.strategies.features import feed_features
from walkfold.strategies.funds import Deposits
from walkfold.strategies.guard import has_bars_to_come
from walkfold.strategies.internals import (
    Strategy,
    is_backfilling,
    position_feed,
    replace_opens,
    restore_fills,
    symbol_of,
    timeframe_of,
)
from walkfold.strategies.params import as_params, from_params
from walkfold.strategies.reader import FeedReader, mend_opens, share_periods, whole_block
from walkfold.strategies.router import OrderRouter, shared_feed
from walkfold.strategies.sizer import Stakes, refuse_other_sizing
from walkfold.validators import Forecasts

logger = logging.getLogger("walkfold")
# The default `cash_buffer` with a broker that lends nothing, such as backtrader's own.
_STOCK_BROKER_BUFFER = 0.02


@takes(SourceOptions, ForecastOptions, SignalOptions)
class WalkForwardStrategy(Strategy):
    """Trade every data feed on walk-forward forecasts, from one account.

    It decides at each close and sends market orders, which fill at the next open unless `fill` says otherwise.
    Each symbol's `threshold_bps` defaults to what the broker charges for a fill, commission and slippage together.

    The model sees every bar. It trades on those where a subclass's ``next`` calls ``super().next()``, once that
    ``next`` has returned. Override `adjust_weights` to filter or resize what it holds.

    Parameters
    ----------
    symbols : str or list, optional
        The names of the feeds to trade. A feed without a name is ``data``, ``data1`` and so on.
    cash_buffer : float, optional
        The share of equity left uninvested, so that a gap seldom makes an order unaffordable. Default: 0.02, or 0 with
        `walkfold.Broker`, which lends instead.
    **leftovers
        Anything that is not listed here is refused.

    Attributes
    ----------
    traded_feeds : list
        The feeds that it trades, in the order of the next two lists.
    forecasts : list of float
        For each feed, the expected log return from the next fill on, as of its latest close. NaN in the warm-up.
    weights : list of float
        The target weight of each feed, as of the latest close.
    """

    # `max_exposure` is left unset, since its default does not hold for a sizer.
    params = (*as_params(StrategyOptions), ("max_exposure", None), ("symbols", None), ("cash_buffer", None))

    _leftovers: dict[str, Any] = {}

    def __init__(self, **leftovers: Any) -> None:
        self._leftovers = leftovers

    def adjust_weights(self, weights: list[float]) -> Sequence[float]:
        """Return the weights to trade. `max_exposure`, `max_weight` and `long_only` apply to what it returns.

        Parameters
        ----------
        weights : list of float
            What the signal and the allocation call for: the value to hold of each of `traded_feeds`, over equity.

        Returns
        -------
        sequence of float
            A finite weight for each of `traded_feeds`, negative for a short. By default they are unchanged.
        """
        return weights

    def prenext(self) -> None:
        # backtrader withholds `next` until every feed and indicator has begun. Only a subclass's code needs them.
        if not self._waits_for_next:
            self.next()

    def next(self) -> None:
        self._may_order = True
        if self._policy.started:
            self.weights = self.adjust_weights(list(self._model_weights))

    def buy(self, *args: Any, **kwargs: Any) -> Any:
        """Send a buy order, which the strategy then allows for in its own.

        Parameters
        ----------
        *args, **kwargs
            As for any backtrader strategy.
        """
        return self._noted(super().buy(*args, **kwargs))

    def sell(self, *args: Any, **kwargs: Any) -> Any:
        """Send a sell order, which the strategy then allows for in its own.

        Parameters
        ----------
        *args, **kwargs
            As for any backtrader strategy.
        """
        return self._noted(super().sell(*args, **kwargs))

    def _noted(self, order: Any) -> Any:
        if order is not None:
            self._router.note(order)
        return order

    def _before_start(self) -> None:
        """Validate the params and build the stages, from the feeds' readers to the order router.

        This is not done in ``__init__``, which a subclass may replace without calling it.
        """
        options = from_params(StrategyOptions, self, WalkForwardStrategy, self._leftovers)
        self._options = options
        self._prepare_feeds()
        self._attach_features()
        symbols = [reader.symbol for reader in self._readers]

        self._precomputed = self._precomputed_forecasts()
        self._needs_bars = self._precomputed is None
        self._forecaster: Any = None
        if self._needs_bars:
            listings = [reader.listing for reader in self._readers]
            self._forecaster = make_forecaster(options, listings, opens_at_end=has_bars_to_come(self.traded_feeds[0]))
        forecast_source = self._precomputed or self._forecaster
        self._policy = Policy(options, symbols, forecast_source.by_symbol)
        check_symbols(options, symbols)
        self._rebalancer = make_rebalancer(options, symbols, self._cash_buffer())
        self._router = OrderRouter(self, self._readers, self._rebalancer)
        self._stakes: Stakes | None = None

        self._model_weights = [0.0] * len(self._readers)
        self.weights = list(self._model_weights)
        self.forecasts = list(self._policy.forecasts)
        # The symbols without a `threshold_bps`, whose threshold follows the broker's costs.
        self._threshold_from_costs = [
            i
            for i, symbol in enumerate(symbols)
            if options.uses_threshold and options.for_symbol("threshold_bps", symbol) is None
        ]
        self._bars: list[Bar | None] = []
        self._may_order = False
        self._warming_up = True
        overridable = ("next", "nextstart", "adjust_weights")
        self._waits_for_next = any(
            getattr(type(self), name) is not getattr(WalkForwardStrategy, name) for name in overridable
        )

    def _prepare_feeds(self) -> None:
        """Make a reader for each traded feed, and have the broker use the same opens and dates as the readers."""
        fill = self._options.fill
        self._readers = [FeedReader(self.datas[position], position, fill) for position in self._traded_positions()]
        self.traded_feeds = [reader.data for reader in self._readers]
        self._refuse_untradable_feeds()
        for reader in self._readers:
            mend_opens(reader.data)
            if reader.changes_opens:
                replace_opens(self.broker, reader.data, reader.open)
        self._restamped = share_periods(self._readers)
        if self._restamped and isinstance(self.broker, Broker):
            for reader in self._readers:
                self.broker.terms_of(reader.data).stamps = reader.all_stamps()

    def _attach_features(self) -> None:
        for reader, features in zip(self._readers, feed_features(self._options, self._readers), strict=True):
            reader.listing = replace(reader.listing, features=features)

    def _precomputed_forecasts(self) -> Forecasts | None:
        """Return the forecasts, where a run has made them in advance."""
        return None

    def _traded_positions(self) -> list[int]:
        """Return the position in ``datas`` of each feed to trade, in the order of `symbols`."""
        names = [symbol_of(data, position) for position, data in enumerate(self.datas)]
        wanted = parse_symbols(self.p.symbols) if self.p.symbols else names
        for name in wanted:
            if names.count(name) != 1:
                raise ConfigError(
                    f"{names.count(name)} feeds are named {name}.{suggestion(name, set(names) - {name})} "
                    "Give each its own name in adddata, and list those to trade in symbols."
                )
        positions = [names.index(name) for name in wanted]
        feeds = [self.datas[position] for position in positions]
        if any(data.resampling for data in feeds) and len(set(map(timeframe_of, feeds))) > 1:
            raise ConfigError(
                f"The feeds {', '.join(wanted)} have bars of different lengths. List those to trade in symbols."
            )
        return positions

    def _refuse_untradable_feeds(self) -> None:
        """Raise for a feed that has no close, has no position of its own, or is traded by another strategy."""
        for reader in self._readers:
            if not hasattr(reader.data.lines, "close"):
                raise ConfigError(f"{reader.symbol} has no close. List the feeds to trade in symbols.")
            if position_feed(reader.data) is not reader.data:
                raise ConfigError(
                    f"{reader.symbol} compensates another feed, so it has no position. Leave it out of symbols."
                )
            for other in self.cerebro.runningstrats:
                other_feeds = vars(other).get("traded_feeds", ())
                if other is not self and any(feed is reader.data for feed in other_feeds):
                    raise shared_feed(self, other, reader.symbol)

    def _cash_buffer(self) -> float:
        buffer = self.p.cash_buffer
        if buffer is None:
            return 0.0 if isinstance(self.broker, Broker) else _STOCK_BROKER_BUFFER
        if not isinstance(buffer, int | float) or not 0 <= buffer < 1:
            raise ConfigError(f"cash_buffer cannot be {buffer!r}: give a fraction from 0 up to 1, such as 0.02.")
        return float(buffer)

    def _after_start(self) -> None:
        """Read the sizer and the broker's costs, which a subclass may set as late as ``start``."""
        if self._has_own_sizer():
            self._stakes = Stakes(self, self._router, self._rebalancer)
            refuse_other_sizing(self._options, self.getsizer())
            self._rebalancer.limits = self._rebalancer.limits._replace(band=math.inf)
            if self.p.max_exposure is None:
                self._rebalancer.limits = self._rebalancer.limits._replace(gross=math.inf)
        if self._options.fill in ("next-open", "next-close") and getattr(self.broker.p, "coc", False):
            raise ConfigError(
                f"The broker's cheat-on-close would overrule {Option('fill', self._options.fill)}. "
                "Leave one of them out."
            )
        self._router.read_schemes()
        if self._stakes:
            self._router.cash.counts_traded_shares = [False] * len(self._readers)
        self._deposits = Deposits(self.broker)

    def _before_next(self) -> None:
        """Show the model the bars that have just closed, and work out its weights for a subclass's ``next``."""
        today = None
        if self._restamped:
            today = max(reader.reached() for reader in self._readers)
        bars = [reader.read(today) for reader in self._readers]
        if not any(bars):
            return
        self._bars = bars
        equity, deposit = self._deposits.update()
        self._equity = equity
        if deposit:
            self._rebalancer.note_deposit(deposit, equity)
        if equity > 0:
            self._update_thresholds(bars, equity)
        policy = self._policy
        policy.idle = [reader.activity.is_idle for reader in self._readers]
        if self._needs_bars:
            self._forecast(bars)
        self._model_weights = policy.step(bars, self._rebalancer.watch(equity))
        note_rebalance_dates(self._rebalancer.holdings, policy.due)
        self.weights = list(self._model_weights)
        self.forecasts = list(policy.forecasts)
        self._router.observe(bars)

    def _update_thresholds(self, bars: list[Bar | None], equity: float) -> None:
        for i in self._threshold_from_costs:
            if bar := bars[i]:
                _, _, close = bar
                self._policy.thresholds[i] = self._router.cost(i, equity, close)

    def _forecast(self, bars: list[Bar | None]) -> None:
        """Hand the models a block: all of the bars where they are preloaded, and otherwise those of this close."""
        self._forecaster.set_scorer(spread_scorer(self._options, self._policy.thresholds))
        block = None if self._policy.has_stepped else whole_block(self._readers)
        self._needs_bars = block is None
        if block is None:
            block = [reader.as_block(bar) for reader, bar in zip(self._readers, bars, strict=True)]
        self._forecaster.advance(block)

    def _after_next(self, reached_next: bool) -> None:
        """Trade, now that the subclass has had its say."""
        if self._bars:
            if self._warming_up and self._policy.started and (reached_next or self._may_order):
                self._warming_up = all(map(is_backfilling, self.traded_feeds))
            if self._may_order:
                self._router.trade(self._policy.status, self._targets(), self._equity)
            self._router.finish(self._bars, self._may_order)
        self._bars = []
        self._may_order = False

    def _targets(self) -> Sequence[float]:
        """Return the weights to trade: the model's or a subclass's within the caps, resized by any sizer."""
        weights = self._model_weights
        is_unchanged = isinstance(self.weights, list) and self.weights == weights
        if not (is_unchanged or self._rebalancer.halted):
            weights = within_caps(self._checked(self.weights), self._policy.rules, self._rebalancer.limits.weight)
            self._policy.amend(weights)
        self.weights = list(weights)
        if self._stakes:
            return self._stakes.weights(self._policy, weights, self._equity)
        return weights

    def _checked(self, weights: Any) -> list[float]:
        """Return a subclass's weights as floats, or raise unless there is a finite one for each feed."""
        numbers: list[float] = []
        if not isinstance(weights, Mapping):
            with suppress(TypeError, ValueError):
                numbers = [float(weight) for weight in weights]
        if len(numbers) != len(self._readers) or not all(map(math.isfinite, numbers)):
            time, _, _ = next(bar for bar in self._bars if bar)
            raise ModelError(
                f"On {show_time(time)}, {type(self).__name__} made the weights {weights!r}. They must be a list with a "
                f"finite number for each of {', '.join(self._policy.symbols)}."
            )
        return numbers

    def _before_stop(self) -> None:
        restore_fills(self.broker)
        if self._forecaster:
            self._forecaster.require_forecasts()

    def _after_stop(self) -> None:
        if any(getattr(analyzer, "keeps_books", False) for analyzer in self.analyzers):
            return
        # Without the P&L analyzer's findings, the log is the only place to say why trading stopped.
        if self._rebalancer.halted:
            logger.warning("Equity fell to zero or to the drawdown stop, so trading stopped.")
        if self._rebalancer.too_small:
            largest_lot = max(self._router.cash.lots) or 1
            logger.warning(
                "Some targets were less than the lot size of %g. Give more cash, or a smaller lot.", largest_lot
            )

    def _decisions(self) -> Decisions:
        """Return what it has decided so far, under the options in force."""
        times = [reader.times() for reader in self._readers]
        forecasts = self._precomputed or self._forecaster.forecasts()
        settings = self._options.pick(StrategyOptions) | forecasts.settled
        notes = outside_findings(self._options, [reader.listing for reader in self._readers])
        tables = self._policy.tables(times, forecasts.refits)
        given = [symbol.given for symbol in forecasts.by_symbol]
        if self._precomputed:
            features = [reader.listing.features for reader in self._readers]
        else:
            features = self._forecaster.feature_tables()
        return Decisions(settings, tables, self._rebalancer, times, notes, given, features)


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
