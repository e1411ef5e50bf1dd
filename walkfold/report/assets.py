"""The scripts and the data that a page carries within itself."""

import base64
import gzip
import json
from importlib.resources import files
from typing import Any


def script(name: str) -> str:
    """Return the text of one of this package's scripts."""
    return files("walkfold.report").joinpath(name).read_text("utf-8")


def packed(content: Any) -> str:
    """Return gzipped JSON in base64, which holds no markup. page.js has the function that unpacks it."""
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    compressed = gzip.compress(text.encode(), compresslevel=6, mtime=0)
    return base64.b64encode(compressed).decode("ascii")
