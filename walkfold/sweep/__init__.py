"""Many settings of one backtest, and a verdict on whether the best is luck."""

from walkfold.sweep.job import sweep
from walkfold.sweep.outcome import Sweep

__all__ = ["Sweep", "sweep"]
