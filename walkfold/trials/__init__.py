"""The count of settings that have been tried on the same prices, by runs and sweeps alike."""

from walkfold.trials.attempts import Tally, trials_of
from walkfold.trials.log import count_runs, count_trials, forget_trials
from walkfold.trials.store import SHARED_STORE, Location, open_file

__all__ = [
    "SHARED_STORE",
    "Location",
    "Tally",
    "count_runs",
    "count_trials",
    "forget_trials",
    "open_file",
    "trials_of",
]
