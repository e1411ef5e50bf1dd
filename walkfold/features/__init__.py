"""From bars to the rows that a model learns from."""

from walkfold.features.cross import CrossReturns
from walkfold.features.dataset import Frictions, Others, RowSet, Sample, take
from walkfold.features.history import History

__all__ = ["CrossReturns", "Frictions", "History", "Others", "RowSet", "Sample", "take"]
