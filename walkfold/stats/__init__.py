"""Bookkeeping and metrics."""

from walkfold.stats.accuracy import Accuracy
from walkfold.stats.books import Books, Fill
from walkfold.stats.evidence import Confidence, Selection, Skill
from walkfold.stats.performance import Performance, drawdown
from walkfold.stats.relative import Concentration, Relative
from walkfold.stats.significance import LEVEL
from walkfold.stats.summary import RESULT_FORMAT, Orders, Period, Refits, Shift, Summary
from walkfold.stats.trading import Attribution, Profit, Trading

__all__ = [
    "LEVEL",
    "RESULT_FORMAT",
    "Accuracy",
    "Attribution",
    "Books",
    "Concentration",
    "Confidence",
    "Fill",
    "Orders",
    "Performance",
    "Period",
    "Profit",
    "Refits",
    "Relative",
    "Selection",
    "Shift",
    "Skill",
    "Summary",
    "Trading",
    "drawdown",
]
