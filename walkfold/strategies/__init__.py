"""Everything that imports backtrader: strategies, indicator, analyzer, feed and broker."""

from walkfold.strategies.analyzer import PnLAnalyzer
from walkfold.strategies.broker import Broker
from walkfold.strategies.cerebro import first_traded, run_cerebro
from walkfold.strategies.feed import BarsFeed
from walkfold.strategies.indicator import ForecastIndicator
from walkfold.strategies.strategy import (
    ARIMAStrategy,
    ARStrategy,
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
    "first_traded",
    "run_cerebro",
]
