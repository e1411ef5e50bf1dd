"""Run a walk-forward backtest, print its results and write its files."""

import sys

from walkfold.backtest import gather, run
from walkfold.cli.arguments import Parser
from walkfold.cli.progress import progress_bar
from walkfold.config import AccountOptions, DataOptions, ForecastOptions, OutputOptions, SignalOptions
from walkfold.report import summary_json

GROUPS = (DataOptions, ForecastOptions, SignalOptions, AccountOptions, OutputOptions)


def main(arguments: list[str]) -> int:
    parser = Parser("walkfold run", __doc__)
    parser.usage = "walkfold run [DATA] [options]"
    parser.add_argument("--config", metavar="FILE", help="A TOML file of options. The command line overrides it.")
    parser.add_options(GROUPS)
    options = parser.read(arguments)
    config = gather(options.pop("config", None), options)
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
