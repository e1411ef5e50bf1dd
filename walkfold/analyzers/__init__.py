"""The P&L analyzer, for any Cerebro and any strategy."""

from walkfold.analyzers.pnl import PnLAnalyzer

__all__ = ["PnLAnalyzer"]
