"""Command-line arguments, generated from the declarations of the options."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from pydantic.fields import FieldInfo

from walkfold.config import Config, Options, flag
from walkfold.config.base import describe_option, is_repeatable
from walkfold.config.commands import POSITIONAL
from walkfold.errors import ConfigError, suggestion

# What --help shows of a command that has many options.
_COMMON = {
    *("data", "since", "until", "model", "weights", "features", "inputs", "window", "refit", "strategy", "long_only"),
    *("commission_bps", "benchmark", "out", "grid", "models", "state", "broker", "on_event", "cuts"),
}
# A command with no more options than this shows them all.
_MOST_SHOWN = 24


class _Help(argparse.Action):
    """Print the help, with only the common options if there are many."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        if len(parser._actions) > _MOST_SHOWN:
            rare = [action for action in parser._actions if action.dest not in _COMMON]
            for action in rare:
                action.help = argparse.SUPPRESS
            hidden_options = [action for action in rare if not action.dest.startswith("help")]
            parser.epilog = f"{parser.prog} --help-all shows these and {len(hidden_options)} more options."
        parser.print_help()
        parser.exit()


def _add_option(section: argparse._ArgumentGroup, name: str, field: FieldInfo) -> None:
    """Add one option. A field's title is its metavar, and a field without one is a switch."""
    text = describe_option(field).replace("%", "%%")
    if name in POSITIONAL:
        section.add_argument(name, nargs=POSITIONAL[name], metavar=field.title, help=text)
    elif not field.title:
        section.add_argument(flag(name), action="store_true", help=text)
    elif is_repeatable(field):
        section.add_argument(flag(name), action="append", metavar=field.title, help=text)
    else:
        section.add_argument(flag(name), metavar=field.title, help=text)


class Parser(argparse.ArgumentParser):
    """A parser that raises one short message, and leaves unset options out of its result.

    Parameters
    ----------
    groups : sequence of type
        The groups of options that it takes. Those with the same docstring share a section of the help.
    """

    def __init__(
        self, command: str, description: str | None, groups: Sequence[type[Options]], without: Sequence[str] = ()
    ) -> None:
        fields = {name: field for group in groups for name, field in group.declared().items()}
        forms = {"*": "[{} ...]", "?": "[{}]"}
        words = [forms[count].format(fields[name].title) for name, count in POSITIONAL.items() if name in fields]
        usage = " ".join(["%(prog)s", *words, "[options]"])
        super().__init__(
            f"walkfold {command}",
            usage,
            description,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
            add_help=False,
        )
        self.add_argument("-h", "--help", action=_Help, nargs=0, help="Show the options that most people need.")
        self.add_argument("--help-all", action="help", help="Show every option.")
        self.add_argument("--config", metavar="FILE", help="A TOML file of options. The command line overrides it.")
        titles = dict.fromkeys(group.__doc__ for group in groups)
        sections = {title: self.add_argument_group(title) for title in titles}
        for group in groups:
            for name, field in group.declared().items():
                if name not in without:
                    _add_option(sections[group.__doc__], name, field)

    def error(self, message: str) -> NoReturn:
        """Raise a `ConfigError`, where argparse would print the usage and exit."""
        raise ConfigError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def read(self, arguments: list[str]) -> dict[str, Any]:
        """Return the options that were typed, by name and not yet validated."""
        values, unknown = self.parse_known_args(arguments)
        # A word such as -1,000 is a number that argparse does not know for one.
        unknown_flags = [word for word in unknown if word.startswith("-") and not word[1:2].isdigit()]
        if unknown_flags:
            stray, _, _ = unknown_flags[0].partition("=")
            name = stray[len("--") :].replace("-", "_")
            if name in Config.declared():
                self.error(f"this command does not take {stray}")
            raise ConfigError(f"There is no option {stray}.{suggestion(stray, self._option_string_actions)}")
        if unknown:
            self.error(f"unexpected argument {unknown[0]}: {self._advice_on_stray(unknown[0], values)}")
        options = vars(values)
        if len(options.get("data", ())) == 1:
            [options["data"]] = options["data"]
        return options

    def _advice_on_stray(self, word: str, values: argparse.Namespace) -> str:
        """Guess what was meant by a word that no option has taken."""
        names = {action.dest for action in self._actions}
        if word.startswith("-"):
            return "write a negative number plainly, as in -1000"
        if word.lower() in ("true", "false"):
            return "a switch takes no value, so give it alone or leave it out"
        if "state" in names and "state" not in values:
            return "name the account's folder with --state DIR"
        if "data" in names:
            return "put all DATA together, and quote values that hold spaces"
        return "leave it out"
