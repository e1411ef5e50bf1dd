"""Forecast to weight, weight to orders, and orders to fills."""

from walkfold.signals.allocation import FRESH, OUT, STALE, Book, allocate
from walkfold.signals.factory import make_signal
from walkfold.signals.ledger import Holdings, execute, fill_terms, worth
from walkfold.signals.orders import BPS, borrow_cost
from walkfold.signals.planner import Planner
from walkfold.signals.terms import Terms, costs_of, limits_of, rules_of, sharing_of
from walkfold.signals.weights import Outlook, Rules, Signal, limit

__all__ = [
    "BPS",
    "FRESH",
    "OUT",
    "STALE",
    "Book",
    "Holdings",
    "Outlook",
    "Planner",
    "Rules",
    "Signal",
    "Terms",
    "allocate",
    "borrow_cost",
    "costs_of",
    "execute",
    "fill_terms",
    "limit",
    "limits_of",
    "make_signal",
    "rules_of",
    "sharing_of",
    "worth",
]
