"""Strategies and an indicator for any Cerebro."""

from walkfold.strategies.base import ARIMAStrategy, ARStrategy, PairsStrategy, PolynomialStrategy, WalkForwardStrategy
from walkfold.strategies.indicator import ForecastIndicator

__all__ = [
    "ARIMAStrategy",
    "ARStrategy",
    "ForecastIndicator",
    "PairsStrategy",
    "PolynomialStrategy",
    "WalkForwardStrategy",
]
