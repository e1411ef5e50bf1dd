"""Run a command that ends in a report: read its options, save its folder and print it."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from walkfold.cli.arguments import Parser
from walkfold.cli.progress import progress_bar
from walkfold.config import OutputOptions, collect
from walkfold.report import Report
from walkfold.report.folder import RESULTS, check_writable

_Report = TypeVar("_Report", bound=Report)


def deliver(
    job: Callable[..., _Report], parser: Parser, arguments: list[str], unit: str | None = None, keep: bool = True
) -> _Report:
    """Call the Python function behind a command. `unit` is what its progress counts; `keep` saves by default."""
    options: dict[str, Any] = parser.read(arguments)
    known = collect(parser.groups, options.get("config"), {name: v for name, v in options.items() if name != "config"})
    output = OutputOptions.parse({name: known.get(name) for name in OutputOptions.declared()})
    if keep and not output.out:
        check_writable(RESULTS)
    with progress_bar(parser.prog, unit) as progress:
        report = job(**options, **({"progress": progress} if progress else {}))
    present(report, output, keep)
    return report


def present(report: Report, output: OutputOptions, keep: bool) -> None:
    """Print an outcome, and say where it is. Without `out`, `keep` saves it in a new folder."""
    folder = output.out or (report.save(report=not output.no_report) if keep else None)
    if output.json_:
        print(report.to_json())
        for finding in report.to_dict()["findings"]:
            print(finding, file=sys.stderr)
    else:
        print(report, end="\n\n" if folder else "\n")
    sys.stdout.flush()
    if folder:
        print(f"Results are in {folder}", file=sys.stderr)
