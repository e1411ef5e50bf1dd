"""From forecasts to target weights, and from those to orders."""

from walkfold.portfolio.allocation import FRESH, OUT, STALE
from walkfold.portfolio.policy import Stepper, make_stepper
from walkfold.portfolio.rebalancer import BPS, Planner
from walkfold.portfolio.signals import Outlook, Rules
from walkfold.portfolio.terms import Terms

__all__ = ["BPS", "FRESH", "OUT", "STALE", "Outlook", "Planner", "Rules", "Stepper", "Terms", "make_stepper"]
