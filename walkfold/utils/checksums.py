"""Digests: of walkfold's own source, and of the files in a result folder, listed as ``sha256sum`` does."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import CodeType

PACKAGE = Path(__file__).parent.parent
CHECKSUMS = "checksums.sha256"
SUMMARY = "summary.json"


@cache
def own_digest() -> str:
    """Return a digest of walkfold's own source."""
    sources = sorted(PACKAGE.rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256(b"".join(file.read_bytes().replace(b"\r", b"") for file in sources)).hexdigest()


def names_in(code: CodeType) -> set[str]:
    """Return the globals and attributes that some code names, that of its inner functions included."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= names_in(constant)
    return names


def write_checksums(folder: Path, names: Iterable[str]) -> None:
    """Write the list of a folder's checksums, in place of any earlier one."""
    lines = [f"{_checksum(folder / name)}  {name}\n" for name in sorted(names) if (folder / name).is_file()]
    (folder / CHECKSUMS).write_bytes("".join(lines).encode())


def listed(folder: Path) -> dict[str, str]:
    """Return the checksum that a folder lists for each result file. A list without summary.json is not ours."""
    file = folder / CHECKSUMS
    if not file.is_file():
        return {}
    lines = re.findall(rb"(?m)^([0-9a-f]{64})  (\w+\.\w+)\r?$", file.read_bytes())
    checksums = {name.decode(): checksum.decode() for checksum, name in lines}
    if SUMMARY not in checksums:
        return {}
    return checksums


def unchanged(folder: Path) -> set[str]:
    """Return the names of the files that still have the checksum that was written for them."""
    checksums = listed(folder).items()
    return {name for name, old in checksums if (folder / name).is_file() and _checksum(folder / name) == old}


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
