"""From the records of an account, backtested or on paper, to a Result."""

from walkfold.accounts.outcome import build_result
from walkfold.accounts.records import MARKS, Account, Decisions

__all__ = ["MARKS", "Account", "Decisions", "build_result"]
