"""Walk-forward forecasting strategies for backtrader."""

from walkfold.backtest import backtest
from walkfold.errors import ConfigError, DataError, FitError, ModelError, WalkfoldError
from walkfold.evaluation import evaluate
from walkfold.features import Sample
from walkfold.feeds import Bars, inspect, load_bars
from walkfold.paper import PaperAccount
from walkfold.portfolio import Outlook, Rules, View
from walkfold.predictors import Candidate, Model, Predictor, check_predictor
from walkfold.research import audit, compare, cross_validate, diagnose, forecast_ahead
from walkfold.result import Result
from walkfold.strategies import (
    ARIMAStrategy,
    ARStrategy,
    BarsFeed,
    Broker,
    ForecastIndicator,
    PairsStrategy,
    PnLAnalyzer,
    PolynomialStrategy,
    WalkForwardStrategy,
)
from walkfold.sweep import sweep
from walkfold.trials import forget_trials
from walkfold.utils.clock import Clock
from walkfold.validators import Schedule, Status

__version__ = "0.2.0"

__all__ = [
    "ARIMAStrategy",
    "ARStrategy",
    "Bars",
    "BarsFeed",
    "Broker",
    "Candidate",
    "Clock",
    "ConfigError",
    "DataError",
    "FitError",
    "ForecastIndicator",
    "Model",
    "ModelError",
    "Outlook",
    "PairsStrategy",
    "PaperAccount",
    "PnLAnalyzer",
    "PolynomialStrategy",
    "Predictor",
    "Result",
    "Rules",
    "Sample",
    "Schedule",
    "Status",
    "View",
    "WalkForwardStrategy",
    "WalkfoldError",
    "audit",
    "backtest",
    "check_predictor",
    "compare",
    "cross_validate",
    "diagnose",
    "evaluate",
    "forecast_ahead",
    "forget_trials",
    "inspect",
    "load_bars",
    "sweep",
]
