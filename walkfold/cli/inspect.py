"""Show how price data is understood, and what is odd in it."""

import json

from walkfold.cli.arguments import Parser
from walkfold.config import DataOptions, JsonOption, collect
from walkfold.feeds import inspect

GROUPS = (DataOptions, JsonOption)


def main(arguments: list[str]) -> int:
    given = Parser("inspect", __doc__, GROUPS).read(arguments)
    options = collect(GROUPS, given.pop("config", None), given)
    as_json = options.pop("json", False)
    reading = inspect(**options)
    print(json.dumps(reading.to_dict(), indent=2) if as_json else reading)
    return 0
