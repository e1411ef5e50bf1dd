"""The walk forward: when to refit, how rows are split, which candidate is chosen, and the forecasts that follow."""

from walkfold.validators.forecaster import Forecaster
from walkfold.validators.forecasts import Forecast, Forecasts, SymbolForecasts
from walkfold.validators.refit import Refit
from walkfold.validators.schedules import Schedule, Status, refit_cycle
from walkfold.validators.selection import Curve, Selector
from walkfold.validators.splitters import Forward, Holdout, KFold, LeaveOneOut, RandomHalves
from walkfold.validators.tables import ForecastTables

__all__ = [
    "Curve",
    "Forecast",
    "ForecastTables",
    "Forecaster",
    "Forecasts",
    "Forward",
    "Holdout",
    "KFold",
    "LeaveOneOut",
    "RandomHalves",
    "Refit",
    "Schedule",
    "Selector",
    "Status",
    "SymbolForecasts",
    "refit_cycle",
]
