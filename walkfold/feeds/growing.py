"""The last line of a file that is still being written."""

import logging
import re
import time
from pathlib import Path

logger = logging.getLogger("walkfold")

_QUIET_SECONDS = 3600


def whole_lines(content: bytes, path: Path) -> bytes:
    """Leave out a last line that has no line break, unless its prices are surely whole."""
    end = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
    # In UTF-16, a zero byte follows the break.
    end += content[end : end + 1] == b"\0" and end % 2
    if not content[end:].strip() or _is_whole(content, path):
        return content
    logger.info("%s: its last line may be half written, and is left until it ends with a line break.", path)
    return content[:end]


def _is_whole(content: bytes, path: Path) -> bool:
    """It must have every field. The last must be the volume, or look like those above in a file long left alone."""
    *above, last = (re.split(rb"[,;\t|]", line) for line in content[-4000:].splitlines()[-20:] if line)
    if not above or len(last) != len(above[-1]) or not last[-1]:
        return False
    if re.match(rb"(?i)[^\r\n]*[,;\t|]\W?volume\W?[\r\n]", content):
        return True
    quiet = time.time() - path.stat().st_mtime > _QUIET_SECONDS
    return quiet and len(last[-1]) >= min(len(fields[-1]) for fields in above)
