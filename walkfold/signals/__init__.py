"""Forecast to weight, and weight to orders."""

from walkfold.signals.factory import make_rules, make_signal
from walkfold.signals.orders import BPS, borrow_cost
from walkfold.signals.planner import Planner
from walkfold.signals.weights import Outlook, Rules, Signal, limit

__all__ = [
    "BPS",
    "Outlook",
    "Planner",
    "Rules",
    "Signal",
    "borrow_cost",
    "limit",
    "make_rules",
    "make_signal",
]
