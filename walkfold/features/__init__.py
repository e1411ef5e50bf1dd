"""From bars to the rows that a model learns from."""

from walkfold.features.cross import CrossReturns
from walkfold.features.dataset import Dataset, Features, Known, Others, RowSet, Sample, Scorer, take
from walkfold.features.history import History, NewBars

__all__ = [
    "CrossReturns",
    "Dataset",
    "Features",
    "History",
    "Known",
    "NewBars",
    "Others",
    "RowSet",
    "Sample",
    "Scorer",
    "take",
]
