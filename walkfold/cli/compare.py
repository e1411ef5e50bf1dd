"""Backtest several models over the same bars, beside no change."""

from walkfold.cli.arguments import Parser
from walkfold.cli.outcome import deliver
from walkfold.config import AccountOptions, CompareOptions, DataOptions, ForecastOptions, OutputOptions, SignalOptions
from walkfold.research import compare

GROUPS = (DataOptions, CompareOptions, ForecastOptions, SignalOptions, AccountOptions, OutputOptions)


def main(arguments: list[str]) -> int:
    deliver(compare, Parser("compare", __doc__, GROUPS), arguments, "bars")
    return 0
