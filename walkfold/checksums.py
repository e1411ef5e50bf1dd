"""The list of the files that walkfold wrote in a result folder, in the format of ``sha256sum``."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

CHECKSUMS = "checksums.sha256"
SUMMARY = "summary.json"


def write_checksums(folder: Path, names: Iterable[str]) -> None:
    lines = [f"{_checksum(folder / name)}  {name}\n" for name in sorted(names) if (folder / name).is_file()]
    (folder / CHECKSUMS).write_bytes("".join(lines).encode())


def listed(folder: Path) -> dict[str, str]:
    """Return each result file's checksum. A list without summary.json is someone else's."""
    file = folder / CHECKSUMS
    lines = re.findall(rb"(?m)^([0-9a-f]{64})  (\w+\.\w+)\r?$", file.read_bytes()) if file.is_file() else []
    checksums = {name.decode(): checksum.decode() for checksum, name in lines}
    return checksums if SUMMARY in checksums else {}


def unchanged(folder: Path) -> set[str]:
    """Return the names of the files that still have the checksum that was written for them."""
    checksums = listed(folder).items()
    return {name for name, old in checksums if (folder / name).is_file() and _checksum(folder / name) == old}


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
