"""From rows to a fitted model."""

from walkfold.predictors.base import Candidate, Model, Predictor, Scores, State, States
from walkfold.predictors.conformance import check_predictor
from walkfold.predictors.factory import make_predictor
from walkfold.predictors.folds import Folds, LeaveOneOutFolds

__all__ = [
    "Candidate",
    "Folds",
    "LeaveOneOutFolds",
    "Model",
    "Predictor",
    "Scores",
    "State",
    "States",
    "check_predictor",
    "make_predictor",
]
