"""The walk forward: when to refit, how rows are split, which candidate is chosen, and the forecasts that follow."""

from walkfold.validators.forecaster import Forecast, Forecaster, make_forecasters
from walkfold.validators.forecasts import Forecasts, Playback
from walkfold.validators.refit import Refit
from walkfold.validators.schedules import Schedule, Status, refit_cycle
from walkfold.validators.selection import Curve, Selector
from walkfold.validators.splitters import Forward, Holdout, KFold, LeaveOneOut, RandomHalves
from walkfold.validators.tables import ForecastTables
from walkfold.validators.walk import forecast_all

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
    "Playback",
    "RandomHalves",
    "Refit",
    "Schedule",
    "Selector",
    "Status",
    "forecast_all",
    "make_forecasters",
    "refit_cycle",
]
