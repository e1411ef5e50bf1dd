"""Result folders. Each holds one whole result, whatever fails, is killed or saves there at the same time."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import Any, NamedTuple

from walkfold.errors import ConfigError, Option
from walkfold.report.ownership import foreign_files
from walkfold.utils.checksums import CHECKSUMS, SUMMARY, unchanged, write_checksums

RESULTS = Path("results")
_LOCK = ".summary.lock"
_SCRATCH = ".walkfold-"


class Contents(NamedTuple):
    """What one folder holds.

    Attributes
    ----------
    kind : str
        The command that fills it.
    files : sequence of str
        Those that it may write besides summary.json and report.html.
    """

    kind: str
    files: Sequence[str]

    @property
    def names(self) -> list[str]:
        """All files, in the order that they move in. They move out in reverse, so summary.json marks a whole set."""
        return [CHECKSUMS, *self.files, "report.html", SUMMARY]


Layout = Mapping[str, Contents]
"""The contents of each subfolder, by its name. The folder itself comes last, under the empty name."""


def new_folder(name: str) -> Path:
    """Create a folder under ``results``, numbered so that no earlier one is replaced.

    Parameters
    ----------
    name : str
        Any text. The folder gets a safe form of it, cut to its last 80 characters.
    """
    name = re.sub(r"[^\w-]+", "_", name).strip("-_")[-80:]
    with _writing(RESULTS):
        RESULTS.mkdir(exist_ok=True)
        # Taking a folder's lock clears what a killed save left there, and no later save to these folders would.
        for scratch in list(RESULTS.glob(f"*/{_SCRATCH}*")):
            with suppress(OSError), _locked(scratch.parent, wait=False):
                pass
        for number in count(1):
            folder = RESULTS / (name if number == 1 else f"{name}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written in, and leave no trace of the attempt."""
    with _writing(folder):
        with suppress(FileNotFoundError, NotADirectoryError):
            # This finds a name that is too long.
            folder.lstat()
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise ConfigError(f"{Option('out', folder)}: {nearest} is a file. Name a folder.")
        TemporaryFile(dir=nearest).close()


def check_folder(folder: Path, layout: Layout, data: Any) -> None:
    """Refuse a folder that cannot be written, or where saving would harm the data or another file of the user's."""
    check_writable(folder)
    with _writing(folder), settled(folder):
        _check_files(folder, layout, data)


def _check_files(folder: Path, layout: Layout, data: Any) -> None:
    """Refuse to save into the data's folder, over the data, or over any file that is not as walkfold left it."""
    sources = _data_paths(data)
    for subfolder, contents in layout.items():
        place = folder / subfolder
        if place.is_file():
            raise ConfigError(f"{Option('out', folder)}: {place} is a file, where a folder is to be written. Move it.")
        if place.resolve() in sources:
            raise ConfigError(
                f"{Option('out', place)} is the folder of the data, where results could be taken for prices.\n"
                f"Name another, such as {place / 'results'}."
            )
        for name in contents.names:
            file = place / name
            if file.resolve() in sources:
                raise ConfigError(f"{file} is the data, and would be overwritten. Name another {Option('out')}.")
        foreign = foreign_files(place, contents.kind, contents.names)
        if foreign:
            shown = ", ".join(name for name in foreign if name != CHECKSUMS) or CHECKSUMS
            raise ConfigError(
                f"{Option('out', place)} holds what walkfold {contents.kind} has no record of writing, or what has "
                f"been changed since, and would be overwritten: {shown}.\n"
                "Choose another folder, or move that away."
            )


def _data_paths(data: Any) -> set[Path]:
    """Return the files and folders that the `data` option names, resolved."""
    items = data if isinstance(data, list | tuple) else [data]
    paths = [item for item in items if isinstance(item, str | Path) and item != "demo"]
    return {Path(path).expanduser().resolve() for path in paths}


@contextmanager
def replacing(folder: Path, layout: Layout, data: Any) -> Iterator[Path]:
    """Yield a scratch folder. If the block succeeds, what it holds replaces the earlier result.

    The earlier files are moved aside before the new ones move in, so `_clear` can undo a save that stops halfway.

    Parameters
    ----------
    folder : Path
        Where the result ends up. It is made if need be, and locked throughout.
    layout : Layout
        The files that may be written. Any other is dropped with the scratch folder.
    """
    check_folder(folder, layout, data)
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            scratch = Path(mkdtemp(prefix=_SCRATCH, dir=folder))
            try:
                new = scratch / "new"
                old = scratch / "old"
                for subfolder in layout:
                    (new / subfolder).mkdir(parents=True, exist_ok=True)
                yield new
                for subfolder, contents in layout.items():
                    write_checksums(new / subfolder, contents.names)
                # The user may have saved a file meanwhile.
                _check_files(folder, layout, data)
                for subfolder in layout:
                    (old / subfolder).mkdir(parents=True, exist_ok=True)
                    (folder / subfolder).mkdir(exist_ok=True)
                paths = [Path(subfolder, name) for subfolder, contents in layout.items() for name in contents.names]
                _move(paths[::-1], folder, old)
                _move(paths, new, folder)
            finally:
                _clear(scratch)


@contextmanager
def settled(folder: Path) -> Iterator[None]:
    """Keep a result from being replaced while it is read. The folder above may hold it as part of its own.

    Parameters
    ----------
    folder : Path
        It is read without a lock if it has no lock file, or cannot be written.
    """
    with ExitStack() as stack:
        for place in (folder.parent, folder):
            if os.access(place, os.W_OK) and os.access(place / _LOCK, os.W_OK):
                stack.enter_context(_locked(place))
        yield


@contextmanager
def _locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Lock a folder, and clear up after any save to it that was killed.

    A save holds the lock throughout, so a scratch folder that is there once the lock is taken belongs to no live one.
    """
    from filelock import FileLock

    with FileLock(folder / _LOCK, timeout=-1 if wait else 0):
        for scratch in folder.glob(f"{_SCRATCH}*"):
            if scratch.is_dir() and {part.name for part in scratch.iterdir()} <= {"new", "old"}:
                _clear(scratch)
        yield


def _move(paths: Sequence[Path], source: Path, target: Path) -> None:
    for path in paths:
        if (source / path).exists():
            (source / path).replace(target / path)


def _clear(scratch: Path) -> None:
    """Remove a scratch folder. If its result had begun to move in and has not finished, put the earlier one back."""
    new_summary = scratch / "new" / SUMMARY
    # "old" is made just before the first move, and the new summary is the last file to move.
    if (scratch / "old").is_dir() and new_summary.exists():
        _roll_back(scratch)
    # While this is there, the save counts as unfinished.
    new_summary.unlink(missing_ok=True)
    shutil.rmtree(scratch, ignore_errors=True)


def _roll_back(scratch: Path) -> None:
    """Take out the new files that have moved in, and put back the old ones that had moved out."""
    folder = scratch.parent
    new = scratch / "new"
    old = scratch / "old"
    subfolders = [path.name for path in old.iterdir() if path.is_dir()]
    for subfolder in ("", *subfolders):
        # The checksums move in first, and then tell which files are the new result's.
        if not (new / subfolder / CHECKSUMS).exists():
            arrived = [*unchanged(folder / subfolder), CHECKSUMS]
            _move([Path(subfolder, name) for name in arrived], folder, new)
    for subfolder in (*subfolders, ""):
        names = [file.name for file in (old / subfolder).iterdir() if file.is_file()]
        # The summary goes last, since it marks a whole set.
        names.sort(key=lambda name: name == SUMMARY)
        vacant = [Path(subfolder, name) for name in names if not (folder / subfolder / name).exists()]
        _move(vacant, old, folder)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    """Turn a failure of the file system into an error that says what to do."""

    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"Cannot write results to {folder}: {error.strerror or error}. Earlier results are untouched.\n"
            f"Mend that, or name another folder with {Option('out')}."
        ) from error
