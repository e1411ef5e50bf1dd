"""From forecasts to target weights, and from those to orders. `batch` is left out, since it imports Numba."""

from walkfold.portfolio.costs import BPS
from walkfold.portfolio.instrument import Instrument
from walkfold.portfolio.own import View
from walkfold.portfolio.params import TradingParams
from walkfold.portfolio.policy import Policy, make_forecaster, make_forecasts, make_rebalancer
from walkfold.portfolio.rebalancer import Rebalancer
from walkfold.portfolio.signals import Outlook, Rules
from walkfold.portfolio.status import FRESH, OUT, STALE

__all__ = [
    "BPS",
    "FRESH",
    "OUT",
    "STALE",
    "Instrument",
    "Outlook",
    "Policy",
    "Rebalancer",
    "Rules",
    "TradingParams",
    "View",
    "make_forecaster",
    "make_forecasts",
    "make_rebalancer",
]
