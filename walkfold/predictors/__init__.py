"""From rows to a fitted model."""

from walkfold.predictors.base import Candidate, Model, Predictor, Scores, State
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
    "check_predictor",
    "make_predictor",
]
