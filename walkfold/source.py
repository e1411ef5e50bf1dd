"""The identity of the installed walkfold, which keys everything that is kept of its work."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent


@cache
def own_digest() -> str:
    """Return a digest of walkfold's own source."""
    sources = sorted(PACKAGE.rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256(b"".join(file.read_bytes().replace(b"\r", b"") for file in sources)).hexdigest()
