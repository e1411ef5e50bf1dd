"""Forecast to weight, and weight to orders."""

from walkfold.signals.allocation import FRESH, OUT, STALE, Book, allocate
from walkfold.signals.factory import make_limits, make_rules, make_sharing, make_signal
from walkfold.signals.orders import BPS, borrow_cost
from walkfold.signals.planner import Planner
from walkfold.signals.weights import Outlook, Rules, Signal, limit

__all__ = [
    "BPS",
    "FRESH",
    "OUT",
    "STALE",
    "Book",
    "Outlook",
    "Planner",
    "Rules",
    "Signal",
    "allocate",
    "borrow_cost",
    "limit",
    "make_limits",
    "make_rules",
    "make_sharing",
    "make_signal",
]
