"""When a model is refitted, how its rows are split, and how its flexibility is chosen."""

from walkfold.validators.schedules import Schedule, Status, make_schedule
from walkfold.validators.selection import Curve, Selector
from walkfold.validators.splitters import (
    Forward,
    Holdout,
    KFold,
    LeaveOneOut,
    RandomHalves,
    Splitter,
    make_splitter,
)

__all__ = [
    "Curve",
    "Forward",
    "Holdout",
    "KFold",
    "LeaveOneOut",
    "RandomHalves",
    "Schedule",
    "Selector",
    "Splitter",
    "Status",
    "make_schedule",
    "make_splitter",
]
