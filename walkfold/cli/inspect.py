"""Show how price data is understood, and what is odd in it."""

import json

from walkfold.cli.arguments import Parser
from walkfold.config import DataOptions, JsonOption
from walkfold.feeds import read

GROUPS = (DataOptions, JsonOption)


class InspectOptions(JsonOption, DataOptions):
    pass


def main(arguments: list[str]) -> int:
    options = Parser("inspect", __doc__, GROUPS).read(arguments, InspectOptions)
    reading = read(options)
    print(json.dumps(reading.to_dict(), indent=2) if options.json_ else reading)
    return 0
