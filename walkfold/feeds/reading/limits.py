"""The most data that walkfold reads from one source. Past it, a source is refused before it is parsed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from walkfold.errors import DataError

MAX_ROWS = 30_000_000
MAX_BYTES = 4 * 2**30
_CHUNK = 2**22


@dataclass
class Budget:
    """The rows and the unpacked bytes that have been read so far from one named source."""

    name: str
    rows: int = 0
    size: int = 0

    def expect(self, size: int) -> None:
        """Refuse the source now if `size` more bytes would pass the limit, without counting them as read."""
        Budget(self.name, self.rows, self.size).spend(0, size)

    def spend(self, rows: int, size: int) -> None:
        """Count what has been read, and refuse the source once it is past a limit."""
        self.rows += rows
        self.size += size
        if self.rows > MAX_ROWS or self.size > MAX_BYTES:
            raise DataError(
                f"{self.name} is past the limit of {MAX_ROWS:,} rows or {MAX_BYTES / 2**30:g} GiB unpacked.\n"
                "Split it, or export fewer or coarser bars."
            )

    def measure(self, stream: IO[bytes]) -> None:
        """Count a stream without keeping it, since a compressed file does not tell its true size."""
        for _ in self._chunks(stream):
            pass

    def take(self, stream: IO[bytes]) -> bytes:
        """Count a stream that cannot be read twice, and return it."""
        return b"".join(self._chunks(stream))

    def _chunks(self, stream: IO[bytes]) -> Iterator[bytes]:
        while chunk := stream.read(_CHUNK):
            lines = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
            if not lines:
                # Some files end their lines with a carriage return alone.
                lines = chunk.count(b"\r")
            if not lines and len(chunk) == _CHUNK:
                raise DataError(f"{self.name} has a line of over {_CHUNK >> 20} MiB, so it is not a table of prices.")
            self.spend(lines, len(chunk))
            yield chunk
