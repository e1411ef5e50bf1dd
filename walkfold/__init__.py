"""Backtest a trading idea, and learn whether the result is an edge or luck.

`backtest` runs a walk-forward model, target weights, forecasts or any backtrader strategy, and returns a `Result`.
`sweep` tries many settings, `evaluate` judges returns that were made elsewhere, and `PaperAccount` trades forward. For
your own Cerebro there are `WalkForwardStrategy`, `ForecastIndicator` and `PnLAnalyzer`.

Examples
--------
>>> import walkfold
>>> walkfold.backtest("demo", model="ar", refit="monthly").summary.conclusion
'inconclusive'
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

__version__ = "0.3.0"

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

# Each name is imported when it is first used, since a run needs only half of the package.
_NAMES_BY_MODULE = {
    "backtest": ("backtest",),
    "errors": ("ConfigError", "DataError", "FitError", "ModelError", "WalkfoldError"),
    "evaluation": ("evaluate",),
    "features": ("Sample",),
    "feeds": ("Bars", "inspect", "load_bars"),
    "paper": ("PaperAccount",),
    "portfolio": ("Outlook", "Rules", "View"),
    "predictors": ("Candidate", "Model", "Predictor", "check_predictor"),
    "research": ("audit", "compare", "cross_validate", "diagnose", "forecast_ahead"),
    "result": ("Result",),
    "strategies": (
        "ARIMAStrategy",
        "ARStrategy",
        "BarsFeed",
        "Broker",
        "ForecastIndicator",
        "PairsStrategy",
        "PnLAnalyzer",
        "PolynomialStrategy",
        "WalkForwardStrategy",
    ),
    "sweep": ("sweep",),
    "trials": ("forget_trials",),
    "utils.clock": ("Clock",),
    "validators": ("Schedule", "Status"),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'walkfold' has no attribute {name!r}")
        vars(self)[name] = getattr(importlib.import_module(f"walkfold.{_MODULES[name]}"), name)
        return vars(self)[name]

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the modules called backtest and sweep would otherwise hide the functions of those names.
        if not (name in _MODULES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _Package
