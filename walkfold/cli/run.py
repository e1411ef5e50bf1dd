"""Run a walk-forward backtest, print its results and write its files."""

import sys

from walkfold.backtest import run
from walkfold.cli.arguments import Parser
from walkfold.cli.progress import progress_bar
from walkfold.config import AccountOptions, Config, DataOptions, ForecastOptions, OutputOptions, SignalOptions
from walkfold.report import summary_json

GROUPS = (DataOptions, ForecastOptions, SignalOptions, AccountOptions, OutputOptions)


def main(arguments: list[str]) -> int:
    config = Parser("run", __doc__, GROUPS).read(arguments, Config)
    with progress_bar("Backtest", "bars") as progress:
        result = run(config, progress)
    folder = result.save(config.out, report=not config.no_report)
    if config.json_:
        print(summary_json(result.summary))
        for finding in result.summary.findings:
            print(finding, file=sys.stderr)
    else:
        print(result, end="\n\n")
    sys.stdout.flush()
    print(f"Results are in {folder}", file=sys.stderr)
    return 0
