"""The figures, verdict and report for returns that were made elsewhere."""

from walkfold.evaluation.job import evaluate
from walkfold.evaluation.outcome import Evaluation

__all__ = ["Evaluation", "evaluate"]
