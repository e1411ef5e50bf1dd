"""From bars to the rows that a model learns from."""

from walkfold.features.cross import CrossReturns
from walkfold.features.dataset import Dataset, Exogenous, Features, PeerReturns, RowSet, Sample, Scorer, take
from walkfold.features.history import History, NewBars

__all__ = [
    "CrossReturns",
    "Dataset",
    "Exogenous",
    "Features",
    "History",
    "NewBars",
    "PeerReturns",
    "RowSet",
    "Sample",
    "Scorer",
    "take",
]
