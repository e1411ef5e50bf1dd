"""From bars to the rows that a model learns from."""

from walkfold.features.columns import Exogenous, Features, PeerReturns, RowSet, take
from walkfold.features.cross import CrossReturns
from walkfold.features.dataset import Dataset, Sample, Scorer
from walkfold.features.history import History, NewBars
from walkfold.features.targets import Labels, Target, make_target

__all__ = [
    "CrossReturns",
    "Dataset",
    "Exogenous",
    "Features",
    "History",
    "Labels",
    "NewBars",
    "PeerReturns",
    "RowSet",
    "Sample",
    "Scorer",
    "Target",
    "make_target",
    "take",
]
