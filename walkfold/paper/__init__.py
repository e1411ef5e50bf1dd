"""Trade forward on bars as they close, through the policy and the rebalancer that a backtest uses."""

from walkfold.paper.account import PaperAccount

__all__ = ["PaperAccount"]
