"""Run a walk-forward backtest, print its results and write its files."""

from walkfold.backtest import backtest
from walkfold.cli.arguments import Parser
from walkfold.cli.outcome import deliver
from walkfold.config import AccountOptions, DataOptions, ForecastOptions, OutputOptions, ShiftOptions, SignalOptions

GROUPS = (DataOptions, ForecastOptions, SignalOptions, AccountOptions, ShiftOptions, OutputOptions)


def main(arguments: list[str]) -> int:
    deliver(backtest, Parser("run", __doc__, GROUPS), arguments, "bars")
    return 0
