"""The per-bar stepper that the command line, a user's own Cerebro and paper trading share."""

from walkfold.forecasting.batch import Playback, Recording, record_all
from walkfold.forecasting.board import delay_findings
from walkfold.forecasting.factory import make_forecasters, make_stepper
from walkfold.forecasting.forecaster import Forecast, Forecaster
from walkfold.forecasting.pair import PairStepper
from walkfold.forecasting.portfolio import PortfolioStepper
from walkfold.forecasting.stepper import Stepper
from walkfold.forecasting.tables import ForecastTables

__all__ = [
    "Forecast",
    "ForecastTables",
    "Forecaster",
    "PairStepper",
    "Playback",
    "PortfolioStepper",
    "Recording",
    "Stepper",
    "delay_findings",
    "make_forecasters",
    "make_stepper",
    "record_all",
]
