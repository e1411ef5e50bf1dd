"""Command-line arguments, made from the options' one declaration."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from walkfold.config import Config, DataOptions, Options, flag
from walkfold.config.base import describe_option, is_repeatable
from walkfold.errors import ConfigError, suggestion


class Parser(argparse.ArgumentParser):
    """A parser that raises one short message, and leaves unset options out of its result."""

    def __init__(
        self, command: str, description: str | None, groups: Sequence[type[Options]], without: Sequence[str] = ()
    ) -> None:
        usage = f"walkfold {command}{' [DATA ...]' * (DataOptions in groups)} [options]"
        super().__init__(
            f"walkfold {command}", usage, description, allow_abbrev=False, argument_default=argparse.SUPPRESS
        )
        self.add_argument("--config", metavar="FILE", help="A TOML file of options. The command line overrides it.")
        self.groups = groups
        self._add_options(without)

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def _add_options(self, without: Sequence[str]) -> None:
        sections = {
            title: self.add_argument_group(title) for title in dict.fromkeys(group.__doc__ for group in self.groups)
        }
        for group in self.groups:
            section = sections[group.__doc__]
            for name, field in group.declared().items():
                if name in without:
                    continue
                text = describe_option(field).replace("%", "%%")
                if name == "data":
                    section.add_argument(name, nargs="*", metavar=field.title, help=text)
                elif not field.title:
                    section.add_argument(flag(name), action="store_true", help=text)
                else:
                    action = "append" if is_repeatable(field) else "store"
                    section.add_argument(flag(name), action=action, metavar=field.title, help=text)

    def read(self, arguments: list[str]) -> dict[str, Any]:
        values, unknown = self.parse_known_args(arguments)
        if stray := next((word.partition("=")[0] for word in unknown if word.startswith("-")), None):
            if stray[2:].replace("-", "_") in Config.declared():
                self.error(f"this command does not take {stray}")
            raise ConfigError(f"There is no option {stray}.{suggestion(stray, self._option_string_actions)}")
        if unknown:
            self.error(f"unexpected argument {unknown[0]}: put all DATA together, and quote values that hold spaces")
        options = vars(values)
        if len(options.get("data", ())) == 1:
            [options["data"]] = options["data"]
        return options
