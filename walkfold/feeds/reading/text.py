"""A delimited text file as a table."""

import io
import logging
import re
import time
from collections.abc import Collection
from functools import partial
from itertools import islice
from pathlib import Path

import pandas as pd

from walkfold.errors import DataError, Option
from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.dates import ISO
from walkfold.feeds.reading.layout import Layout, find_layout, headed_layout, is_data, split_line, starts_new_table
from walkfold.feeds.reading.table import OVERFLOW, PLACEHOLDERS, NoTable, Table
from walkfold.utils.arrays import EXACT_FLOATS

_HEAD_LINES = 300
_LINES_BETWEEN_TABLES = 12
# In bytes. Searching all of a large export would slow its reading by a tenth.
_LONGEST_FIRST_TABLE = 1 << 25
_COPIED_BYTES = 1 << 23
_ENCODINGS = [
    "ascii",
    "utf_8",
    "utf_16",
    "utf_16_le",
    "cp1252",
    "cp1250",
    "cp1251",
    "gb18030",
    "cp932",
    "cp949",
    "cp950",
]
_LINE = re.compile(rb"(?P<text>[^\r\n]*)(?:\r*\n|\r|$)")
_SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "spaces"}
# A file that has not changed for this long is no longer being written.
_QUIET_SECONDS = 3600

logger = logging.getLogger("walkfold")


def read_text(
    content: bytes,
    name: str,
    symbol: str,
    encoding: str | None,
    unit: str = "line",
    growing: Path | None = None,
    headed: bool = False,
) -> Table:
    """Find the table in a file's bytes.

    Parameters
    ----------
    growing : path, optional
        The file, if it is still being written.
    headed : bool
        Whether the table begins with its header, and so need not be searched for.
    """
    content, encoding = _as_utf8(content, name, encoding)
    if growing:
        content = _whole_lines(content, growing)
    head, layout = _head_and_layout(content, name, headed)
    findings: tuple[Finding, ...] = ()
    if other := _other_table(content, head, layout):
        line = content.count(b"\n", 0, other.start()) + 1
        message = f"Only the first table of {name} is read. Another begins at {unit} {line}: {_title(other)!r}."
        findings = (Finding("other_table", 1, message),)
        content = content[: other.start()]
        head, layout = _head_and_layout(content, name, headed)
    header_place = "none" if layout.header_line is None else f"{unit} {layout.header_line + 1}"
    facts = {
        "encoding": encoding.replace("_", "-"),
        "separator": _SEPARATOR_NAMES[layout.separator],
        "header": header_place,
    }
    first_rows = b"".join(line["text"] for line in head[layout.first :])
    quoted = re.search(rb'"[\d.,]+"', first_rows) is not None
    load = partial(_load_cells, content, head[layout.first].start(), layout, name)
    return Table(name, symbol, layout.header, layout.sample, load, unit, layout.separator, quoted, facts, findings)


def _head_and_layout(content: bytes, name: str, headed: bool) -> tuple[list[re.Match[bytes]], Layout]:
    head = list(islice(_LINE.finditer(content), _HEAD_LINES))
    lines = [line["text"].decode() for line in head]
    layout = headed_layout(lines) if headed else find_layout(lines)
    if layout is None:
        raise NoTable(
            f"{name} has no rows with a date and a price in its first {_HEAD_LINES} lines.\n"
            "Check that the export worked; a file needs at least a column of dates and one of closes."
        )
    return head, layout


def _other_table(content: bytes, head: list[re.Match[bytes]], layout: Layout) -> re.Match[bytes] | None:
    """Find the title of a table that stands below the first, after a blank line, as in Kenneth French's files.

    Exports that were pasted together have their titles and headers too, but they go on with further dates.
    """
    first_row = head[layout.first]
    line_break = first_row.group().removeprefix(first_row["text"])
    # A spreadsheet fills a blank line with separators.
    blanks = (b"", layout.separator.encode() * (len(layout.sample[0]) - 1))
    searches = [
        content.find(line_break + blank + line_break, first_row.start(), _LONGEST_FIRST_TABLE) for blank in blanks
    ]
    gaps = [offset for offset in searches if offset >= 0]
    if not gaps or not line_break:
        return None
    headings: list[re.Match[bytes]] = []
    for line in islice(_LINE.finditer(content, min(gaps)), _LINES_BETWEEN_TABLES):
        row = split_line(line["text"].decode(), layout.separator)
        if is_data(row):
            has_title_and_header = len(headings) > 1
            if has_title_and_header and starts_new_table(row, layout):
                return headings[0]
            return None
        if any(row):
            headings.append(line)
    return None


def _title(line: re.Match[bytes]) -> str:
    return line["text"].decode().strip(",;\t ")[:60]


def _as_utf8(content: bytes, name: str, encoding: str | None) -> tuple[bytes, str]:
    """Return the text, and the encoding in which it was read."""
    from charset_normalizer import from_bytes

    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff").encode(), encoding
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise DataError(
                f"{name}, line {line} is not {encoding}. Give another {Option('encoding')}, or none."
            ) from error
    match = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise NoTable(
            f"{name} is not text. Give a CSV, JSON, xlsx or Parquet file of prices, or name its {Option('encoding')}."
        )
    if match.encoding != "ascii":
        content = str(match).encode()
    return content, match.encoding


def _line_start(content: bytes, end: int) -> int:
    """Return the offset just after the last line break before `end`."""
    return max(content.rfind(b"\n", 0, end), content.rfind(b"\r", 0, end)) + 1


def _whole_lines(content: bytes, path: Path) -> bytes:
    """Leave out a last line that has no line break, unless its prices are surely whole."""
    end = _line_start(content, len(content))
    if not content[end:].strip() or _last_line_is_whole(content, path):
        return content
    logger.info("%s: its last line may be half written, and is left until it ends with a line break.", path)
    return content[:end]


def _last_line_is_whole(content: bytes, path: Path) -> bool:
    """Tell whether the prices on a last line without a line break are surely complete.

    The line must have every field. Its last field must then be the volume or, in a file that is no longer being
    written, be no shorter than the shortest of those above it.
    """
    last_lines = content[-4000:].splitlines()[-20:]
    *above, last = (re.split(rb"[,;\t|]", line) for line in last_lines if line)
    if not above or len(last) != len(above[-1]) or not last[-1]:
        return False
    header_ends_with_volume = re.match(rb"(?i)[^\r\n]*[,;\t|]\W?volume\W?[\r\n]", content)
    if header_ends_with_volume:
        return True
    is_quiet = time.time() - path.stat().st_mtime > _QUIET_SECONDS
    return is_quiet and len(last[-1]) >= min(len(fields[-1]) for fields in above)


def _load_cells(
    content: bytes, start: int, layout: Layout, name: str, texts: Collection[int], numbers: Collection[int]
) -> pd.DataFrame:
    """Load some columns of the UTF-8 rows that begin at byte `start`, indexed by line number."""
    cells = _load_with_arrow(content, start, layout, texts, numbers)
    if cells is None:
        cells = _load_with_pandas(memoryview(content)[start:], layout, name, texts, numbers)
    cells.index += layout.first + 1
    return cells


def _load_with_arrow(
    content: bytes, start: int, layout: Layout, texts: Collection[int], numbers: Collection[int]
) -> pd.DataFrame | None:
    """The fast path: parse numbers and ISO times in one pass. Returns None unless every row is whole and plain."""
    import pyarrow as pa
    from pyarrow import csv

    if layout.separator == " " or content.find(b'"', start) >= 0:
        return None
    first_row = layout.sample[0]
    types = {i: pa.timestamp("ns") if ISO.fullmatch(first_row[i]) else pa.string() for i in texts}
    types |= dict.fromkeys(numbers, pa.float64())
    # Leave out the final line breaks. Stripping the whole content would copy it.
    tail = content[-1000:]
    end = len(content) - len(tail) + len(tail.rstrip(b"\r\n"))
    body = pa.py_buffer(content).slice(start, end - start)
    if body.size < _COPIED_BYTES:
        # An Arrow thread that releases Python's bytes while Python exits aborts the process, so Arrow gets a copy.
        # Only a run on a small file ends soon enough for that.
        copy = pa.allocate_buffer(body.size, pa.system_memory_pool())
        pa.FixedSizeBufferWriter(copy).write(body)
        body = copy
    try:
        table = csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=[str(i) for i in range(len(first_row))]),
            csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types={str(i): kind for i, kind in types.items()},
                include_columns=[str(i) for i in types],
                null_values=list(PLACEHOLDERS),
            ),
            # Arrow's own pool would hold on to this memory for the rest of the run.
            memory_pool=pa.system_memory_pool(),
        )
    except pa.ArrowInvalid:
        return None
    if any(column.null_count for column in table.columns if pa.types.is_timestamp(column.type)):
        return None
    return table.to_pandas(memory_pool=pa.system_memory_pool(), split_blocks=True).set_axis(list(types), axis=1)


def _load_with_pandas(
    body: memoryview, layout: Layout, name: str, texts: Collection[int], numbers: Collection[int]
) -> pd.DataFrame:
    """The slow path, which copes with quotes, ragged rows, runs of spaces and text among the numbers."""
    width = len(layout.sample[0])
    # A header of our own, one cell too long, lets short rows through and catches the overflow of long ones.
    header = layout.separator.join(map(str, range(width + 1))).encode() + b"\n"
    content = header + body
    if b"\r\r\n" in content[:4096]:
        content = content.replace(b"\r\r\n", b"\n")
    is_spaced = layout.separator == " "
    read = partial(
        pd.read_csv,
        sep=r"\s+" if is_spaced else layout.separator,
        usecols=sorted({*texts, *numbers, width}),
        index_col=False,
        skipinitialspace=not is_spaced,
        skip_blank_lines=False,
        keep_default_na=False,
        **EXACT_FLOATS,
    )
    try:
        try:
            types = {str(i): float if i in numbers else str for i in range(width + 1)}
            cells = read(io.BytesIO(content), dtype=types, na_values={str(i): PLACEHOLDERS for i in numbers})
        except ValueError:
            # Some cell further down is not a plain number, and is loaded as text so that it can be parsed or reported.
            cells = read(io.BytesIO(content), dtype=str)
    except pd.errors.ParserError as error:
        where = name
        if row := re.search(r"starting at row (\d+)", str(error)):
            where += f", line {layout.first + int(row[1])}"
        raise DataError(f"{where}: a quotation mark is never closed. Close or remove it.") from error
    cells = cells.fillna({label: "" for label, dtype in cells.dtypes.items() if dtype.kind != "f"})
    cells.columns = [OVERFLOW if label == str(width) else int(label) for label in cells.columns]
    _refuse_cut_off(content, layout, f"{name}, line {layout.first + len(cells)}")
    return cells


def _refuse_cut_off(content: bytes, layout: Layout, where: str) -> None:
    """Refuse a last line that stops short, since its last number may have lost digits."""
    last_start = _line_start(content, len(content))
    line_break = b"\r\n" if content.endswith(b"\r\n", 0, last_start) else b"\n"
    previous_end = last_start - len(line_break)
    previous_start = _line_start(content, previous_end)
    last = split_line(content[last_start:].decode(), layout.separator)
    previous = split_line(content[previous_start:previous_end].decode(), layout.separator)
    # A footer is short too, but it does not begin as the rows do.
    if 1 < len(last) < len(previous) and re.sub(r"\d+", "0", last[0]) == re.sub(r"\d+", "0", previous[0]):
        raise DataError(f"{where}: the file ends in the middle of a row. Remove that line, or export it again.")
