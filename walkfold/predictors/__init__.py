"""Models that forecast the next value of a series."""

from walkfold.predictors.base import Candidate, Model, Predictor, Scores, State
from walkfold.predictors.conformance import check_predictor
from walkfold.predictors.factory import make_predictor
from walkfold.predictors.folds import Folds, LeaveOneOutFolds
from walkfold.predictors.sample import Frictions, Others, RowSet, Sample

__all__ = [
    "Candidate",
    "Folds",
    "Frictions",
    "LeaveOneOutFolds",
    "Model",
    "Others",
    "Predictor",
    "RowSet",
    "Sample",
    "Scores",
    "State",
    "check_predictor",
    "make_predictor",
]
