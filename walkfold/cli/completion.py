"""Print a script that completes commands and options in bash, zsh or tcsh."""

import argparse
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from walkfold.cli.arguments import Parser
from walkfold.errors import ConfigError


def script(arguments: list[str], commands: Mapping[str, ModuleType]) -> str:
    import shtab

    if len(arguments) != 1 or arguments[0] not in shtab.SUPPORTED_SHELLS:
        raise ConfigError(f"Name the shell, as in walkfold completion bash: {', '.join(shtab.SUPPORTED_SHELLS)}.")
    root = argparse.ArgumentParser("walkfold")
    root.add_argument("--version", action="store_true", help="Print the version.")
    branches = root.add_subparsers()
    for name, module in commands.items():
        if hasattr(module, "ACTIONS"):
            actions = branches.add_parser(name, help=module.__doc__).add_subparsers()
            for action, (text, groups) in module.ACTIONS.items():
                _add(actions, action, Parser(action, text, groups), shtab.FILE)
        else:
            _add(
                branches, name, Parser(name, module.__doc__, module.GROUPS, getattr(module, "WITHOUT", ())), shtab.FILE
            )
    return str(shtab.complete(root, arguments[0]))


def _add(branches: Any, name: str, parser: Parser, files: Any) -> None:
    for action in branches.add_parser(name, help=parser.description, parents=[parser], add_help=False)._actions:
        if action.metavar in ("DATA", "FILE", "DIR"):
            action.complete = files
