"""Show a model's test error against its flexibility."""

from walkfold.cli.arguments import Parser
from walkfold.cli.outcome import deliver
from walkfold.config import CurveOptions, DataOptions, ForecastOptions, OutputOptions
from walkfold.research import cross_validate

GROUPS = (DataOptions, ForecastOptions, CurveOptions, OutputOptions)
WITHOUT = ("refit", "refit_shift", "expanding", "bars_per_year", "delay")


def main(arguments: list[str]) -> int:
    deliver(cross_validate, Parser("cv", __doc__, GROUPS, without=WITHOUT), arguments)
    return 0
