"""When a model is refitted, how its rows are split, and how its flexibility is chosen."""

from walkfold.validators.drift import Drift
from walkfold.validators.ensemble import predictor_for
from walkfold.validators.schedules import Never, Schedule, Status, make_schedule, refit_cycle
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
    "Drift",
    "Forward",
    "Holdout",
    "KFold",
    "LeaveOneOut",
    "Never",
    "RandomHalves",
    "Schedule",
    "Selector",
    "Splitter",
    "Status",
    "make_schedule",
    "make_splitter",
    "predictor_for",
    "refit_cycle",
]
