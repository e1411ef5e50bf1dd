"""Tell the files that walkfold wrote, and that nobody has changed since, from the user's."""

import json
from collections.abc import Iterable
from pathlib import Path

from walkfold.utils.checksums import CHECKSUMS, SUMMARY, listed, unchanged


def foreign_files(folder: Path, kind: str, names: Iterable[str]) -> list[str]:
    """Return the files that exist, and are not as walkfold left them.

    Parameters
    ----------
    kind : str
        The command that is about to write. The files of any other command are foreign.
    """
    present = [name for name in names if (folder / name).is_symlink() or (folder / name).exists()]
    if not listed(folder) or _kind_of(folder) not in (kind, None):
        return present
    written = {CHECKSUMS, *unchanged(folder)}
    return [name for name in present if name not in written]


def _kind_of(folder: Path) -> str | None:
    """Return the command that filled a folder, if its summary says."""
    try:
        return str(json.loads((folder / SUMMARY).read_bytes())["kind"])
    except (OSError, ValueError, TypeError, KeyError):
        return None
