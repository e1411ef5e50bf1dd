"""Run market data through a Cerebro of walkfold's own."""

from collections.abc import Callable, Sequence
from typing import Any

from walkfold.config import Config, StrategyOptions
from walkfold.errors import ConfigError
from walkfold.feeds import Listing, MarketData
from walkfold.portfolio import Policy, make_policy
from walkfold.result import Result
from walkfold.strategies.analyzer import PnLAnalyzer
from walkfold.strategies.broker import COST_OPTIONS, Broker
from walkfold.strategies.feed import BarsFeed
from walkfold.strategies.internals import bt
from walkfold.strategies.strategy import WalkForwardStrategy
from walkfold.validators import Forecasts


def run_cerebro(
    config: Config,
    market: MarketData,
    forecasts: Sequence[Forecasts] = (),
    strategy: Any = None,
    watcher: Callable[[Any], object] | None = None,
) -> Result:
    """Trade in backtrader, and return what the P&L analyzer makes of it.

    Parameters
    ----------
    config : Config
        Gives the broker its cash and costs, and the strategy its params.
    market : MarketData
        Each of its symbols becomes a feed.
    forecasts : sequence of Forecasts
        Made in advance. Without them, the strategy makes its own bar by bar.
    strategy : type, optional
        A backtrader strategy to run in place of the one that `config` describes.
    watcher : callable, optional
        Called with the strategy after each bar.
    """
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker = Broker(**{name: getattr(config, name) for name in COST_OPTIONS})
    for bars in market.members:
        cerebro.adddata(BarsFeed(dataname=bars))
    if strategy is None:
        costs = {"threshold_bps": config.cost_bps} if config.threshold_bps is None else {}
        cerebro.addstrategy(_Strategy, forecasts=forecasts, **config.pick(StrategyOptions) | costs)
    elif isinstance(strategy, type) and issubclass(strategy, bt.Strategy):
        cerebro.addstrategy(strategy)
    else:
        raise ConfigError(
            f"--strategy {getattr(strategy, '__name__', strategy)} is not a subclass of backtrader's Strategy."
        )
    cerebro.addanalyzer(PnLAnalyzer, risk_free=config.risk_free)
    if watcher:
        cerebro.addanalyzer(_Watcher, watcher=watcher)
    result: Result = cerebro.run()[0].analyzers[0].result
    return result


class _Strategy(WalkForwardStrategy):
    params = (("forecasts", ()),)

    def _make_policy(self, listings: list[Listing]) -> Policy:
        return make_policy(self.options, listings, self.p.forecasts)


class _Watcher(bt.Analyzer):
    params = (("watcher", None),)

    def next(self) -> None:
        self.p.watcher(self.strategy)
