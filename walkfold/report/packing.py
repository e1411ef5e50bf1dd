"""Pack JSON that holds long arrays of numbers into little text, for page.js to unpack."""

import base64
import gzip
import json
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

# JavaScript adds whole numbers of this many digits exactly.
_MOST_DIGITS = 15


@dataclass(frozen=True, eq=False)
class Numbers:
    """An array that is kept to some decimal places. Whatever is not finite becomes NaN."""

    values: Any
    decimals: int = 0

    @classmethod
    def significant(cls, values: Any, digits: int) -> Self:
        """Keep enough places for the smallest value to have some significant digits."""
        sizes = np.abs(values[np.isfinite(values) & (values != 0)])
        if not len(sizes):
            return cls(values)
        return cls(values, digits - _digits_before_point(sizes.min()))


def pack(content: Any) -> str:
    """Return base64, which holds no markup, of the gzipped JSON, a zero byte, and the bytes of its `Numbers`."""
    arrays = bytearray()

    def set_aside(numbers: Numbers) -> dict[str, Any]:
        description, encoded = _encode(numbers)
        description["offset"] = len(arrays)
        arrays.extend(encoded)
        return description

    text = json.dumps(content, separators=(",", ":"), allow_nan=False, default=set_aside)
    # Higher levels take several times as long on such bytes, and save little.
    packed = gzip.compress(text.encode() + b"\0" + arrays, compresslevel=4, mtime=0)
    return base64.b64encode(packed).decode("ascii")


def _digits_before_point(size: float) -> int:
    return math.floor(math.log10(size)) + 1


def _encode(numbers: Numbers) -> tuple[dict[str, Any], bytes]:
    """Turn an array into bytes that compress well, and return what is needed to read them too.

    Each value becomes its step from the one before, in the largest unit that divides every step, such as a day or a
    cent. Steps of 0, -1, 1, -2 get the codes 1, 2, 3, 4, and NaN gets 0. The lowest bytes of all codes come first,
    then the next, so that the mostly empty high bytes stand together.
    """
    values = np.asarray(numbers.values, float)
    is_finite = np.isfinite(values)
    finite = values[is_finite]
    decimals = numbers.decimals
    if finite.any():
        decimals = min(decimals, _MOST_DIGITS - _digits_before_point(np.abs(finite).max()), 300)
    wholes = np.rint(finite * 10.0**decimals).astype(np.int64)
    first = int(wholes[0]) if len(wholes) else 0
    steps = np.diff(wholes, prepend=first)
    unit = int(np.gcd.reduce(steps)) or 1
    steps //= unit

    codes = np.zeros(len(values), "<u8")
    codes[is_finite] = 2 * np.abs(steps) + (steps >= 0)
    width = math.ceil(int(codes.max(initial=0)).bit_length() / 8)
    by_byte = codes.view(np.uint8).reshape(-1, 8)[:, :width].T
    description = {"count": len(values), "width": width, "first": first, "unit": unit, "decimals": decimals}
    return description, by_byte.tobytes()
