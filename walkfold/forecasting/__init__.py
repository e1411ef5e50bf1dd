"""The per-bar stepper that the command line and a user's own Cerebro share."""

from walkfold.forecasting.forecaster import Forecast, Forecaster
from walkfold.forecasting.stepper import Stepper
from walkfold.forecasting.tables import ForecastTables

__all__ = ["Forecast", "ForecastTables", "Forecaster", "Stepper"]
