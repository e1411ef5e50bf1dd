"""Show a series' season, unit root and autocorrelation, and suggest orders."""

from walkfold.cli.arguments import Parser
from walkfold.cli.outcome import deliver
from walkfold.config import DataOptions, DiagnoseOptions, OutputOptions
from walkfold.research import diagnose

GROUPS = (DataOptions, DiagnoseOptions, OutputOptions)


def main(arguments: list[str]) -> int:
    deliver(diagnose, Parser("diagnose", __doc__, GROUPS), arguments)
    return 0
