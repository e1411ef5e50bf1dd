"""The result folder: written so that a failure leaves earlier results whole, and read back."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import tomli_w
from pydantic import TypeAdapter

from walkfold.errors import ConfigError, DataError, describe
from walkfold.report.chart import equity_chart, to_png
from walkfold.report.page import render_page
from walkfold.report.record import TABLES, Record
from walkfold.report.sections import model_name
from walkfold.report.tables import read_table, write_table
from walkfold.stats import RESULT_FORMAT, Summary

_SUMMARY = "summary.json"
# summary.json comes last: it is the last to arrive and the first to leave, so it marks a whole set.
_FILES = (*(f"{name}.csv" for name in TABLES), "config.toml", "equity.png", "report.html", _SUMMARY)


def summary_json(summary: Summary) -> str:
    return json.dumps(summary.to_dict(), indent=2, allow_nan=False)


def new_folder(summary: Summary, parent: Path = Path("results")) -> Path:
    """Create a folder named for the symbol and model, numbered so that no earlier run is replaced."""
    name = re.sub(r"[^\w-]+", "_", f"{summary.period.symbols[0][:40]}-{model_name(summary)[:40]}").strip("-_")
    with _writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            folder = parent / (name if number == 1 else f"{name}-{number}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
    return folder


def check_folder(folder: Path) -> None:
    """Refuse a folder in which saving would overwrite files that no walkfold run wrote."""
    with _writing(folder):
        if blocker := next((path for path in (folder, *folder.parents) if path.is_file()), None):
            raise ConfigError(f"--out {folder}: {blocker} is a file. Name a folder.")
        present = [name for name in _FILES if (folder / name).exists()]
    if present and not _is_result(folder):
        raise ConfigError(
            f"--out {folder} holds {present[0]}, which is not from a walkfold run and would be overwritten.\n"
            "Choose another folder, or move that file."
        )


def write_folder(record: Record, folder: Path, report: bool) -> None:
    check_folder(folder)
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".walkfold-", dir=folder) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            old.mkdir()
            _write_files(record, new, report)
            leaving = [(folder / name, old / name) for name in reversed(_FILES)]
            _move_all([*leaving, *((new / name, folder / name) for name in _FILES)])


def read_folder(folder: Path) -> dict[str, Any]:
    """Return the fields of the `Record` that a folder holds."""
    try:
        stored = json.loads((folder / _SUMMARY).read_bytes())
        if stored["format"] > RESULT_FORMAT:
            raise DataError(f"it has format {stored['format']}, which needs a newer walkfold")
        summary = TypeAdapter(Summary).validate_python(stored)
        wanted = TABLES if summary.refits else TABLES[:3]
        tables = {name: read_table(folder / f"{name}.csv", summary.period.zone) for name in wanted}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{folder} cannot be opened as a result folder: {describe(error)}.") from error
    return {"summary": summary, **{name: tables.get(name, pd.DataFrame()) for name in TABLES}}


def _is_result(folder: Path) -> bool:
    try:
        return {"format", "config", "performance"} <= set(json.loads((folder / _SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return False


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"Cannot write results to {folder}: {error.strerror or error}. Earlier results are untouched.\n"
            "Mend that, or name another folder with --out."
        ) from error


def _write_files(record: Record, folder: Path, report: bool) -> None:
    summary = record.summary
    for name in TABLES:
        table = getattr(record, name)
        if len(table.columns):
            write_table(table, folder / f"{name}.csv", summary.period.daily)
    (folder / _SUMMARY).write_text(summary_json(summary) + "\n", encoding="utf-8")
    if summary.config:
        (folder / "config.toml").write_text(tomli_w.dumps(summary.config), encoding="utf-8")
    if report:
        chart = to_png(equity_chart(record))
        (folder / "equity.png").write_bytes(chart)
        (folder / "report.html").write_text(render_page(summary, chart), encoding="utf-8")


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make the moves whose source exists, or undo them all if one fails."""
    done = []
    try:
        for source, target in moves:
            if source.exists():
                source.replace(target)
                done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise
