"""The commands. Each calls the Python function of the same name, and prints or saves what that returns."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, NamedTuple

from walkfold.backtest import backtest
from walkfold.cli.arguments import Parser
from walkfold.config import DataOptions, JsonOption, Options, OutputOptions, StoreOption, collect
from walkfold.evaluation import evaluate
from walkfold.feeds import inspect
from walkfold.report import Report
from walkfold.report.folder import RESULTS, check_writable
from walkfold.research import audit, compare, cross_validate, diagnose
from walkfold.sweep import sweep
from walkfold.trials import SHARED_STORE
from walkfold.utils.parallel import Progress


class Command(NamedTuple):
    """A subcommand of the command line, or an action of ``paper``.

    Attributes
    ----------
    summary : str
        Its line in the list of commands, which also opens its help.
    groups : tuple
        Its groups of options.
    act : callable
        Takes the options that were typed, and the same merged with those of ``--config``. Returns the exit status.
    without : tuple of str
        The names of options in those groups that it does not take.
    """

    summary: str
    groups: tuple[type[Options], ...]
    act: Callable[[dict[str, Any], dict[str, Any]], int]
    without: tuple[str, ...] = ()

    def parser(self, name: str) -> Parser:
        """Make the parser of its options."""
        return Parser(name, self.summary, self.groups, self.without)

    def run(self, name: str, arguments: list[str]) -> int:
        """Parse the arguments, act on them and return the exit status."""
        typed = self.parser(name).read(arguments)
        merged = collect(self.groups, typed.get("config"), typed)
        merged.pop("config", None)
        return self.act(typed, merged)


def _reporting(function: Any, summary: str, unit: str | None = None, without: tuple[str, ...] = ()) -> Command:
    """Make the command for a function that returns a report. `unit` is what its progress counts."""

    def act(typed: dict[str, Any], merged: dict[str, Any]) -> int:
        output = output_options(merged)
        keep = function is not audit
        if keep and not output.out:
            check_writable(RESULTS)
            if StoreOption in function.option_groups and not merged.get("store"):
                # The command always saves its results, so it keeps its trials too.
                typed["store"] = SHARED_STORE
        # What the user's own code prints must not spoil the JSON.
        user_prints = sys.stderr if output.json_ else sys.stdout
        with _progress_bar(unit) as progress, redirect_stdout(user_prints):
            report = function(**typed, **progress)
        present(report, output, keep)
        passed = getattr(report, "passed", True)
        return 0 if passed else 1

    return Command(summary, function.option_groups, act, without)


def _inspect(_: dict[str, Any], merged: dict[str, Any]) -> int:
    as_json = merged.pop("json", False)
    reading = inspect(**merged)
    if as_json:
        print(json.dumps(reading.to_dict(), indent=2))
    else:
        print(reading)
    return 0


def output_options(merged: dict[str, Any]) -> OutputOptions:
    """Pick out and validate the options that say where results go."""
    return OutputOptions.parse({name: merged.get(name) for name in OutputOptions.declared()})


def present(report: Report, output: OutputOptions, keep: bool) -> None:
    """Print a report, and say where it is saved.

    Parameters
    ----------
    keep : bool
        Whether to save it in a new folder if `output` names none.
    """
    folder = output.out
    if keep and not folder:
        folder = report.save(report=not output.no_report)
    if output.json_:
        print(report.to_json())
        for finding in report.to_dict()["findings"]:
            print(finding, file=sys.stderr)
    elif folder:
        print(report, end="\n\n")
    else:
        print(report)
    sys.stdout.flush()
    if folder:
        print(f"Results are in {folder}", file=sys.stderr)


@contextmanager
def _progress_bar(unit: str | None) -> Iterator[dict[str, Progress]]:
    """Yield the keyword argument that shows a progress bar on stderr, or none if that is a file or a pipe."""
    if unit is None or not sys.stderr.isatty():
        yield {}
        return
    from tqdm import tqdm

    with tqdm(desc="walkfold", unit=f" {unit}", leave=False, miniters=1, smoothing=0.05) as bar:

        def advance(done: int, total: int) -> None:
            if total != bar.total:
                bar.reset(total)
            bar.update(done - bar.n)

        yield {"progress": advance}


COMMANDS = {
    "run": _reporting(backtest, "Run a walk-forward backtest, print its results and write its files.", "bars"),
    "inspect": Command(
        "Show how price data is understood, and what is odd in it.", (DataOptions, JsonOption), _inspect
    ),
    "diagnose": _reporting(diagnose, "Show a series' season, unit root and autocorrelation, and suggest orders."),
    "cv": _reporting(
        cross_validate,
        "Show a model's test error against its flexibility.",
        without=("refit", "refit_shift", "expanding", "bars_per_year", "volatility", "pool"),
    ),
    "compare": _reporting(compare, "Backtest several models over the same bars, beside no change.", "bars"),
    "audit": _reporting(
        audit, "Check a configuration for look-ahead and non-determinism; exit 1 if it fails.", "checks"
    ),
    "sweep": _reporting(sweep, "Backtest a grid of settings, and test whether the best is luck.", "tasks"),
    "evaluate": _reporting(evaluate, "Judge returns made elsewhere, and test whether the best of several is luck."),
}
