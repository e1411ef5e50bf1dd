"""Pick a command, and turn errors into one message and an exit status."""

import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from walkfold import __version__
from walkfold.cli import audit, compare, completion, cv, diagnose, inspect, paper, run, sweep
from walkfold.errors import ConfigError, WalkfoldError, suggestion

COMMANDS = {
    "run": run,
    "inspect": inspect,
    "diagnose": diagnose,
    "cv": cv,
    "compare": compare,
    "audit": audit,
    "sweep": sweep,
    "paper": paper,
}
_NO_MEMORY = (
    "There is not enough memory for this job.\n"
    "Use fewer bars (--since, --resample), symbols (--symbols), cells or --jobs. What was saved earlier is whole."
)


def main(arguments: Sequence[str] | None = None, default: str | None = None) -> int:
    """Run the command line and return its exit status. `default` is the command where none is named."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if default and not (words and words[0] in (*COMMANDS, "completion", "--version")):
        words.insert(0, default)
    # `python -m walkfold` finds modules in the working folder, so the installed command must as well.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A symbol may hold letters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    # What the imports built lives until exit, so the collector need not walk it again and again.
    gc.freeze()
    logger, handler = logging.getLogger("walkfold"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        return _dispatch(words)
    except WalkfoldError as error:
        print(error, file=sys.stderr)
        return 2
    except MemoryError:
        print(_NO_MEMORY, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        logger.removeHandler(handler)


def _dispatch(words: list[str]) -> int:
    if not words or words[0] in ("-h", "--help"):
        lines = [f"  {name:12}{module.__doc__}" for name, module in (COMMANDS | {"completion": completion}).items()]
        print(
            "usage: walkfold COMMAND [options]\n",
            *lines,
            "\nSee walkfold COMMAND --help, or walkfold --version.",
            sep="\n",
        )
        return 0
    if words[0] == "--version":
        print(f"walkfold {__version__}")
        return 0
    if words[0] == "completion":
        print(completion.script(words[1:], COMMANDS))
        return 0
    if words[0] not in COMMANDS:
        raise ConfigError(
            f"There is no command {words[0]!r}.{suggestion(words[0], COMMANDS)} Choose from {', '.join(COMMANDS)}."
        )
    status: int = COMMANDS[words[0]].main(words[1:])
    return status
