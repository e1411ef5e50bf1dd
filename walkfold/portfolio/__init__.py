"""From forecasts to target weights, and from those to orders."""

from walkfold.portfolio.allocation import FRESH, OUT, STALE
from walkfold.portfolio.params import TradingParams
from walkfold.portfolio.policy import Policy, make_policy
from walkfold.portfolio.rebalancer import BPS, Rebalancer
from walkfold.portfolio.signals import Outlook, Rules

__all__ = ["BPS", "FRESH", "OUT", "STALE", "Outlook", "Policy", "Rebalancer", "Rules", "TradingParams", "make_policy"]
