"""Bookkeeping and metrics."""

from walkfold.stats.accuracy import Accuracy
from walkfold.stats.books import Books, Fill
from walkfold.stats.performance import Performance, drawdown
from walkfold.stats.summary import RESULT_FORMAT, Orders, Period, Refits, Summary
from walkfold.stats.trading import Profit, Trading

__all__ = [
    "RESULT_FORMAT",
    "Accuracy",
    "Books",
    "Fill",
    "Orders",
    "Performance",
    "Period",
    "Profit",
    "Refits",
    "Summary",
    "Trading",
    "drawdown",
]
