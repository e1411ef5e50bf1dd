"""Result folders, written so that a failure leaves earlier results whole."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from walkfold.errors import ConfigError


def new_folder(name: str, parent: Path = Path("results")) -> Path:
    """Create a folder with a safe form of this name, numbered so that no earlier one is replaced."""
    name = re.sub(r"[^\w-]+", "_", name).strip("-_")[-80:]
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


def _with_standard(files: Sequence[str]) -> list[str]:
    # summary.json is the last to arrive and the first to leave, so it marks a whole set.
    return [*files, "report.html", "summary.json"]


def check_folder(folder: Path, kind: str, files: Sequence[str]) -> None:
    """Refuse a folder in which saving would overwrite files that the same command did not write."""
    with _writing(folder):
        if blocker := next((path for path in (folder, *folder.parents) if path.is_file()), None):
            raise ConfigError(f"--out {folder}: {blocker} is a file. Name a folder.")
        present = [name for name in _with_standard(files) if (folder / name).exists()]
    if present and _kind_of(folder) != kind:
        raise ConfigError(
            f"--out {folder} holds {present[0]}, which is not from walkfold {kind} and would be overwritten.\n"
            "Choose another folder, or move that file."
        )


@contextmanager
def replacing(folder: Path, kind: str, files: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder. Once the block ends well, what it holds replaces the earlier set."""
    check_folder(folder, kind, files)
    names = _with_standard(files)
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".walkfold-", dir=folder) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            old.mkdir()
            yield new
            leaving = [(folder / name, old / name) for name in reversed(names)]
            _move_all([*leaving, *((new / name, folder / name) for name in names)])


def _kind_of(folder: Path) -> object:
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        return summary["format"] and summary["kind"]
    except (OSError, ValueError, TypeError, KeyError):
        return None


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"Cannot write results to {folder}: {error.strerror or error}. Earlier results are untouched.\n"
            "Mend that, or name another folder with --out."
        ) from error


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
