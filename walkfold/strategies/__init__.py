"""Everything that imports backtrader: strategies, indicator, analyzer, feed and broker."""

from walkfold.strategies.analyzer import PnLAnalyzer
from walkfold.strategies.broker import Broker
from walkfold.strategies.cerebro import run_cerebro
from walkfold.strategies.feed import BarsFeed
from walkfold.strategies.strategy import (
    ARIMAStrategy,
    ARStrategy,
    ForecastIndicator,
    PairsStrategy,
    PolynomialStrategy,
    WalkForwardStrategy,
)

__all__ = [
    "ARIMAStrategy",
    "ARStrategy",
    "BarsFeed",
    "Broker",
    "ForecastIndicator",
    "PairsStrategy",
    "PnLAnalyzer",
    "PolynomialStrategy",
    "WalkForwardStrategy",
    "run_cerebro",
]
