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
from walkfold.feeds.reading.layout import Layout, find_layout, is_data, split_line, starts_anew
from walkfold.feeds.reading.table import OVERFLOW, PLACEHOLDERS, NoTable, Table
from walkfold.utils.arrays import EXACT_FLOATS

_HEAD_LINES = 300
_LINES_BETWEEN = 12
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
_LINE = re.compile(rb"([^\r\n]*)(?:\r*\n|\r|$)")
_SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "spaces"}
logger = logging.getLogger("walkfold")
_QUIET_SECONDS = 3600


def read_text(
    content: bytes, name: str, symbol: str, encoding: str | None, unit: str = "line", growing: Path | None = None
) -> Table:
    """Find the table in a file's bytes.

    Parameters
    ----------
    growing : path, optional
        The file, if it is still being written.
    """
    content, encoding = _as_utf8(content, name, encoding)
    if growing:
        content = _whole_lines(content, growing)
    head, layout = _head_and_layout(content, name)
    findings: tuple[Finding, ...] = ()
    if other := _other_table(content, head, layout):
        line = content.count(b"\n", 0, other.start()) + 1
        message = f"Only the first table of {name} is read. Another begins at {unit} {line}: {_title(other)!r}."
        findings = (Finding("other_table", 1, message),)
        content = content[: other.start()]
        head, layout = _head_and_layout(content, name)
    facts = {
        "encoding": encoding.replace("_", "-"),
        "separator": _SEPARATOR_NAMES[layout.separator],
        "header": "none" if layout.header_line is None else f"{unit} {layout.header_line + 1}",
    }
    quoted = bool(re.search(rb'"[\d.,]+"', b"".join(line[1] for line in head[layout.first :])))
    load = partial(_load_cells, content, head[layout.first].start(), layout, name)
    return Table(name, symbol, layout.header, layout.sample, load, unit, layout.separator, quoted, facts, findings)


def _head_and_layout(content: bytes, name: str) -> tuple[list[re.Match[bytes]], Layout]:
    head = list(islice(_LINE.finditer(content), _HEAD_LINES))
    layout = find_layout([line[1].decode() for line in head])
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
    line_break = first_row[0].removeprefix(first_row[1])
    # A spreadsheet fills a blank line with separators.
    blanks = (b"", layout.separator.encode() * (len(layout.sample[0]) - 1))
    found = (content.find(line_break + blank + line_break, first_row.start(), _LONGEST_FIRST_TABLE) for blank in blanks)
    gaps = [gap for gap in found if gap >= 0]
    if not gaps or not line_break:
        return None
    headings: list[re.Match[bytes]] = []
    for line in islice(_LINE.finditer(content, min(gaps)), _LINES_BETWEEN):
        row = split_line(line[1].decode(), layout.separator)
        if is_data(row):
            return headings[0] if len(headings) > 1 and starts_anew(row, layout) else None
        if any(row):
            headings.append(line)
    return None


def _title(line: re.Match[bytes]) -> str:
    return line[1].decode().strip(",;\t ")[:60]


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
    return content if match.encoding == "ascii" else str(match).encode(), match.encoding


def _whole_lines(content: bytes, path: Path) -> bytes:
    """Leave out a last line that has no line break, unless its prices are surely whole."""
    end = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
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


def _load_cells(
    content: bytes, start: int, layout: Layout, name: str, texts: Collection[int], numbers: Collection[int]
) -> pd.DataFrame:
    """Load some columns of the UTF-8 rows that begin at byte `start`, indexed by line number."""
    cells = _load_clean(content, start, layout, texts, numbers)
    if cells is None:
        cells = _load_any(memoryview(content)[start:], layout, name, texts, numbers)
    cells.index += layout.first + 1
    return cells


def _load_clean(
    content: bytes, start: int, layout: Layout, texts: Collection[int], numbers: Collection[int]
) -> pd.DataFrame | None:
    """Let Arrow read numbers and ISO times in one pass. Returns None unless every row is whole and plain."""
    import pyarrow as pa
    from pyarrow import csv

    if layout.separator == " " or content.find(b'"', start) >= 0:
        return None
    types = {i: pa.timestamp("ns") if ISO.fullmatch(layout.sample[0][i]) else pa.string() for i in texts}
    types |= dict.fromkeys(numbers, pa.float64())
    tail = content[-1000:]
    end = len(content) - len(tail) + len(tail.rstrip(b"\r\n"))
    body = pa.py_buffer(content).slice(start, end - start)
    if body.size < _COPIED_BYTES:
        # An Arrow thread that lets go of Python's bytes while Python exits aborts the process.
        # Only the job of a small file ends so soon.
        copy = pa.allocate_buffer(body.size, pa.system_memory_pool())
        pa.FixedSizeBufferWriter(copy).write(body)
        body = copy
    try:
        table = csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=[str(i) for i in range(len(layout.sample[0]))]),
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


def _load_any(
    body: memoryview, layout: Layout, name: str, texts: Collection[int], numbers: Collection[int]
) -> pd.DataFrame:
    width = len(layout.sample[0])
    # A header of our own, one cell too long, lets short rows through and catches the overflow of long ones.
    header = layout.separator.join(map(str, range(width + 1))).encode() + b"\n"
    content = header + body
    if b"\r\r\n" in content[:4096]:
        content = content.replace(b"\r\r\n", b"\n")
    read = partial(
        pd.read_csv,
        sep=r"\s+" if layout.separator == " " else layout.separator,
        usecols=sorted({*texts, *numbers, width}),
        index_col=False,
        skipinitialspace=layout.separator != " ",
        skip_blank_lines=False,
        keep_default_na=False,
        **EXACT_FLOATS,
    )
    try:
        try:
            types = {str(i): float if i in numbers else str for i in range(width + 1)}
            cells = read(io.BytesIO(content), dtype=types, na_values={str(i): PLACEHOLDERS for i in numbers})
        except ValueError:
            # Some cell further down is not a plain number, and must be seen as text to be judged.
            cells = read(io.BytesIO(content), dtype=str)
    except pd.errors.ParserError as error:
        row = re.search(r"starting at row (\d+)", str(error))
        where = f"{name}, line {layout.first + int(row[1])}" if row else name
        raise DataError(f"{where}: a quotation mark is never closed. Close or remove it.") from error
    cells = cells.fillna({label: "" for label, kind in cells.dtypes.items() if kind.kind != "f"})
    cells.columns = [OVERFLOW if label == str(width) else int(label) for label in cells.columns]
    _refuse_cut_off(content, layout, f"{name}, line {layout.first + len(cells)}")
    return cells


def _refuse_cut_off(content: bytes, layout: Layout, where: str) -> None:
    """Refuse a last line that stops short, since its last number may have lost digits."""
    start = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
    end = start - 1 - content.endswith(b"\r\n", 0, start)
    before = max(content.rfind(b"\n", 0, end), content.rfind(b"\r", 0, end)) + 1
    cut, whole = (split_line(line.decode(), layout.separator) for line in (content[start:], content[before:end]))
    if 1 < len(cut) < len(whole) and re.sub(r"\d+", "0", cut[0]) == re.sub(r"\d+", "0", whole[0]):
        raise DataError(f"{where}: the file ends in the middle of a row. Remove that line, or export it again.")
