"""A delimited text file as a table."""

import re
from functools import partial

from walkfold.feeds.cells import load_cells
from walkfold.feeds.layout import find_layout
from walkfold.feeds.table import NoTable, Table

_HEAD_LINES = 300
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "cp1252", "cp1250", "cp1251", "gb18030"]
_LINE = re.compile(rb"([^\r\n]*)(?:\r*\n|\r|$)")
_SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "spaces"}


def read_text(content: bytes, name: str, symbol: str, unit: str = "line") -> Table:
    """Find the table in a file's bytes."""
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise NoTable(f"{name} is not text. Give a CSV, xlsx or Parquet file of prices.")
    content = content if match.encoding == "ascii" else str(match).encode()
    lines, ends = [], [0]
    for line in _LINE.finditer(content):
        lines.append(line[1].decode())
        ends.append(line.end())
        if len(lines) == _HEAD_LINES:
            break
    layout = find_layout(lines)
    if layout is None:
        raise NoTable(
            f"{name} has no rows with a date and a price in its first {_HEAD_LINES} lines.\n"
            "Check that the export worked; a file needs at least a column of dates and one of closes."
        )
    facts = {
        "encoding": match.encoding.replace("_", "-"),
        "separator": _SEPARATOR_NAMES[layout.separator],
        "header": "none" if layout.header_line is None else f"{unit} {layout.header_line + 1}",
    }
    quoted = bool(re.search(r'"[\d.,]+"', "".join(lines[layout.first :])))
    load = partial(load_cells, content, ends[layout.first], layout, name)
    return Table(name, symbol, layout.header, layout.sample, load, unit, layout.separator, quoted, facts)
