"""Trade forward on bars as they close, through the stepper and the planner that a backtest uses."""

from walkfold.paper.account import PaperAccount

__all__ = ["PaperAccount"]
