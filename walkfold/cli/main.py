"""Pick a command, and turn errors into one message and an exit status."""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from walkfold import __version__
from walkfold.cli.commands import COMMANDS
from walkfold.cli.paper import ACTIONS
from walkfold.errors import ConfigError, WalkfoldError, suggestion

_SUMMARIES = {name: command.summary for name, command in COMMANDS.items()} | {
    "paper": "Trade forward on paper: step, run, status, export, diff, close, deposit or resume.",
    "completion": "Print a script that completes commands and options in bash, zsh or tcsh.",
}
# Exit statuses. The last two follow the shell: 128 plus the number of SIGINT or SIGPIPE.
_FAILED = 2
_INTERRUPTED = 130
_BROKEN_PIPE = 141
_NO_MEMORY = (
    "There is not enough memory for this job.\n"
    "Use fewer bars (--since, --resample), symbols (--symbols), cells or --jobs. What was saved earlier is whole."
)


def main(arguments: Sequence[str] | None = None, default: str | None = None) -> int:
    """Run the command line and return its exit status.

    Parameters
    ----------
    default : str, optional
        The command to run where none is named. Without it, no arguments show the help.
    """
    words = list(sys.argv[1:] if arguments is None else arguments)
    names_command = len(words) > 0 and words[0] in (*_SUMMARIES, "--version")
    if default and not names_command:
        words.insert(0, default)
    _prepare_process()
    logger = logging.getLogger("walkfold")
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        return _dispatch(words)
    except WalkfoldError as error:
        print(error.with_flags, file=sys.stderr)
        return _FAILED
    except MemoryError:
        print(_NO_MEMORY, file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    finally:
        logger.removeHandler(handler)


def _prepare_process() -> None:
    # `python -m walkfold` finds modules in the working folder, so the installed command must as well.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A symbol may hold letters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    # What the imports built lives until exit, so the collector need not walk it again and again.
    gc.freeze()


def _dispatch(words: list[str]) -> int:
    """Run the command that the first word names, and return its exit status."""
    name, *rest = words or ["--help"]
    if name in COMMANDS:
        return COMMANDS[name].run(name, rest)
    if name == "paper":
        return _paper(*rest)
    if name in ("-h", "--help"):
        _print_commands("walkfold COMMAND [options]", _SUMMARIES, "See walkfold COMMAND --help, or walkfold --version.")
    elif name == "--version":
        print(f"walkfold {__version__}")
    elif name == "completion":
        print(_completion(rest))
    else:
        choices = [*COMMANDS, "paper"]
        raise ConfigError(f"There is no command {name!r}.{suggestion(name, choices)} Choose from {', '.join(choices)}.")
    return 0


def _paper(name: str = "--help", *rest: str) -> int:
    if name in ACTIONS:
        return ACTIONS[name].run(f"paper {name}", list(rest))
    if name not in ("-h", "--help"):
        raise ConfigError(f"paper has no action {name!r}.{suggestion(name, ACTIONS)} Choose from {', '.join(ACTIONS)}.")
    summaries = {name: action.summary for name, action in ACTIONS.items()}
    _print_commands("walkfold paper ACTION --state DIR [options]", summaries, "See walkfold paper ACTION --help.")
    return 0


def _print_commands(usage: str, summaries: dict[str, str], footer: str) -> None:
    width = max(map(len, summaries)) + 2
    print(f"usage: {usage}\n")
    for name, summary in summaries.items():
        print(f"  {name:{width}}{summary}")
    print(f"\n{footer}")


def _completion(arguments: list[str]) -> str:
    """Return a shell's completion script. shtab needs one tree of parsers, so the commands' are joined into one."""
    import shtab

    if len(arguments) != 1 or arguments[0] not in shtab.SUPPORTED_SHELLS:
        raise ConfigError(f"Name the shell, as in walkfold completion bash: {', '.join(shtab.SUPPORTED_SHELLS)}.")
    root = argparse.ArgumentParser("walkfold")
    root.add_argument("--version", action="store_true", help="Print the version.")
    top = root.add_subparsers()
    paper = top.add_parser("paper", help=_SUMMARIES["paper"]).add_subparsers()
    for subparsers, commands in ((top, COMMANDS), (paper, ACTIONS)):
        for name, command in commands.items():
            parser = subparsers.add_parser(name, help=command.summary, parents=[command.parser(name)], add_help=False)
            for action in parser._actions:
                if action.metavar in ("DATA", "FILE", "DIR"):
                    cast(Any, action).complete = shtab.FILE
    return str(shtab.complete(root, arguments[0]))
