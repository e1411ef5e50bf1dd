"""From fills and forecasts to figures, and tests of whether they are luck."""

from walkfold.metrics.account import VALUATIONS, Account, Decisions, summarise
from walkfold.metrics.conclusion import Conclusion, Judgement
from walkfold.metrics.evidence import Confidence, Selection, Skill
from walkfold.metrics.forecasts import Accuracy
from walkfold.metrics.performance import Concentration, Performance, drawdown
from walkfold.metrics.relative import Relative
from walkfold.metrics.significance import LEVEL
from walkfold.metrics.summary import RESULT_FORMAT, Orders, Record, Refusal, Shift, Summary

__all__ = [
    "LEVEL",
    "RESULT_FORMAT",
    "VALUATIONS",
    "Account",
    "Accuracy",
    "Concentration",
    "Conclusion",
    "Confidence",
    "Decisions",
    "Judgement",
    "Orders",
    "Performance",
    "Record",
    "Refusal",
    "Relative",
    "Selection",
    "Shift",
    "Skill",
    "Summary",
    "drawdown",
    "summarise",
]
