"""From bars to the rows that a model learns from."""

from walkfold.features.cross import Board
from walkfold.features.dataset import Frictions, Others, RowSet, Sample, take
from walkfold.features.history import History

__all__ = ["Board", "Frictions", "History", "Others", "RowSet", "Sample", "take"]
