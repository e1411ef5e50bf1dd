"""Open a path as tables: text, JSON, gzip, zip, xlsx, Parquet, Feather, or a folder of those."""

import csv
import gzip
import io
import os
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import pandas as pd

from walkfold.config import DataOptions
from walkfold.errors import DataError, Option, WalkfoldError, describe, some_of, suggestion
from walkfold.feeds.reading.documents import MEMORY_PER_BYTE, is_json, read_json
from walkfold.feeds.reading.limits import MAX_BYTES, Budget
from walkfold.feeds.reading.table import NoTable, Table, read_frame
from walkfold.feeds.reading.text import read_text
from walkfold.utils.checksums import unchanged

_SUFFIXES = re.compile(r"(?i)(\.(csv|tsv|txt|json|jsonl|ndjson|dat|prn|xlsx|xlsm|parquet|pq|feather|arrow|gz|zip))+$")
_MAX_DEPTH = 3
# The first bytes of each kind of file.
_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_PARQUET = b"PAR1"
_FEATHER = b"ARROW1"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_HEAD_BYTES = 400
# What a cell counts for against the limit on unpacked bytes.
_PARQUET_CELL_BYTES = 4
_EXCEL_CELL_BYTES = 8

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


class Member(NamedTuple):
    """A file on disk or in an archive. Its size in bytes is None where only reading it would tell."""

    name: str
    open: Opener
    size: int | None


def read_path(path: Path, options: DataOptions) -> Iterator[Table | NoTable]:
    """Yield each table in a file, pipe or folder. In a folder or archive, a file without one yields the reason.

    A folder's subfolders, and walkfold's own results in it, are skipped.
    """
    budget = Budget(str(path))
    try:
        if path.is_dir():
            results = unchanged(path)
            files = sorted(file for file in path.iterdir() if file.is_file() and file.name not in results)
            yield from _read_members(str(path), [_member(file) for file in files], budget, options, depth=0)
        elif path.exists():
            yield from _read_member(_member(path), budget, options, depth=0)
        else:
            near = suggestion(path.name, ["demo", *(file.name for file in path.parent.glob("*"))])
            raise DataError(f"{path}: there is no such file.{near or ' Check the path.'}")
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or describe(error)
        raise DataError(f"{path} cannot be read: {cause}. Check it, or download it again.") from error


def _member(path: Path) -> Member:
    if path.is_file():
        return Member(str(path), lambda: path.open("rb"), path.stat().st_size)
    # A pipe can be read only once.
    with path.open("rb") as pipe:
        content = Budget(str(path)).take(pipe)
    return Member(str(path), partial(io.BytesIO, content), None)


def _is_data_file(name: str) -> bool:
    """Tell whether a file has a known suffix, and is neither hidden nor a spreadsheet's lock file."""
    return _SUFFIXES.search(name) is not None and not PurePath(name).name.startswith((".", "~"))


def _read_members(
    name: str, members: Iterable[Member], budget: Budget, options: DataOptions, depth: int
) -> Iterator[Table | NoTable]:
    data_files = [member for member in members if _is_data_file(member.name)]
    if not data_files:
        raise NoTable(f"{name} holds no CSV, text, JSON, xlsx, Parquet or Feather file.")
    budget.expect(sum(member.size or 0 for member in data_files))
    for member in data_files:
        try:
            yield from _read_member(member, budget, options, depth)
        except NoTable as reason:
            yield reason


def _read_member(member: Member, budget: Budget, options: DataOptions, depth: int) -> Iterator[Table | NoTable]:
    """Read one file, whose first bytes tell its format, whatever its suffix. `depth` counts the archives around it."""
    if depth > _MAX_DEPTH:
        raise DataError(f"{member.name}: archives are nested more than {_MAX_DEPTH} deep. Unpack it first.")
    budget.expect(member.size or 0)
    # Bytes of the name that are invalid in the system's encoding are escaped, so that it can be printed and saved.
    name = os.fsencode(member.name).decode(sys.getfilesystemencoding(), "backslashreplace")
    symbol = _SUFFIXES.sub("", PurePath(name).name) or "data"
    with member.open() as stream:
        head = stream.read(_HEAD_BYTES)
    if head.startswith(_GZIP):
        unpacked = Member(name, partial(_gunzip, member.open), None)
        yield from _read_member(unpacked, budget, options, depth + 1)
    elif head.startswith(_ZIP):
        with member.open() as stream:
            yield from _read_zip(name, symbol, stream, budget, options, depth + 1)
    elif head.startswith((_PARQUET, _FEATHER)):
        read_columns = _read_parquet if head.startswith(_PARQUET) else _read_feather
        with member.open() as stream:
            yield read_frame(read_columns(name, stream, budget), name, symbol)
    elif head.startswith(_OLD_EXCEL):
        raise DataError(f"{name} is an old or password-protected Excel workbook. Save it as plain xlsx or CSV.")
    elif is_json(head):
        with member.open() as stream:
            content = stream.read(MAX_BYTES // MEMORY_PER_BYTE + 1)
        budget.spend(rows=0, size=MEMORY_PER_BYTE * len(content))
        yield from read_json(content, name, symbol, options.encoding)
    else:
        with member.open() as stream:
            budget.measure(stream)
        growing = Path(member.name) if options.growing and depth == 0 else None
        with member.open() as stream:
            yield read_text(stream.read(), name, symbol, options.encoding, growing=growing, headed=options.headed)


@contextmanager
def _gunzip(opener: Opener) -> Iterator[IO[bytes]]:
    with opener() as packed, io.BufferedReader(gzip.GzipFile(fileobj=packed, mode="rb")) as stream:
        yield stream


def _read_zip(
    name: str, symbol: str, stream: IO[bytes], budget: Budget, options: DataOptions, depth: int
) -> Iterator[Table | NoTable]:
    """Read the files in a zip archive, or the sheets of an xlsx workbook, which is a zip archive too."""
    with zipfile.ZipFile(stream) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        budget.expect(sum(entry.file_size for entry in entries))
        if "xl/workbook.xml" not in archive.namelist():
            members = [
                Member(f"{name}/{entry.filename}", partial(archive.open, entry), entry.file_size) for entry in entries
            ]
            yield from _read_members(name, members, budget, options, depth)
            return
    yield from _read_workbook(name, symbol, stream, budget, options)


def _read_workbook(
    name: str, symbol: str, stream: IO[bytes], budget: Budget, options: DataOptions
) -> Iterator[Table | NoTable]:
    """Read each sheet as text. Its title is its symbol, unless it is the only table and was not asked for by title."""
    sheets = _sheets_as_csv(name, stream, budget)
    tables: dict[str, Table | NoTable] = {}
    for title, content in _chosen_sheets(sheets, name, options.sheet).items():
        sheet_name = f"{name}[{title}]" if len(sheets) > 1 else name
        try:
            tables[title] = read_text(content, sheet_name, title, "utf-8", unit="row", headed=options.headed)
        except NoTable as reason:
            tables[title] = reason
    table_count = sum(isinstance(table, Table) for table in tables.values())
    is_named_after_file = table_count == 1 and not options.sheet
    for title, table in tables.items():
        if isinstance(table, Table):
            facts = {"sheet": title, "header": table.facts["header"]}
            table = replace(table, symbol=symbol if is_named_after_file else title, facts=facts)
        yield table


def _chosen_sheets(sheets: dict[str, bytes], name: str, wanted: str | None) -> dict[str, bytes]:
    if wanted is None:
        return sheets
    chosen = {title: content for title, content in sheets.items() if title.casefold() == wanted.casefold()}
    if not chosen:
        raise DataError(
            f"{Option('sheet')}: {name} has no {wanted}.{suggestion(wanted, sheets)} It has {some_of(list(sheets))}."
        )
    return chosen


def _read_parquet(name: str, stream: IO[bytes], budget: Budget) -> pd.DataFrame:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(stream)
        rows = file.metadata.num_rows
        budget.spend(rows=rows, size=_PARQUET_CELL_BYTES * rows * file.metadata.num_columns)
        return file.read(use_pandas_metadata=True).to_pandas()
    except pa.ArrowException as error:
        raise DataError(f"{name} is a damaged Parquet file ({describe(error)}). Export it again.") from error


def _read_feather(name: str, stream: IO[bytes], budget: Budget) -> pd.DataFrame:
    import pyarrow as pa

    try:
        file = pa.ipc.open_file(stream)
        # The format does not state its length, so each batch is counted as it is unpacked.
        batches = []
        for number in range(file.num_record_batches):
            batch = file.get_batch(number)
            budget.spend(rows=batch.num_rows, size=batch.nbytes)
            batches.append(batch)
        return pa.Table.from_batches(batches, file.schema).to_pandas()
    except pa.ArrowException as error:
        raise DataError(f"{name} is a damaged Feather file ({describe(error)}). Export it again.") from error


def _sheets_as_csv(name: str, stream: IO[bytes], budget: Budget) -> dict[str, bytes]:
    """Return each visible sheet by its title. A formula gives the value that was saved with it."""
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings():
            # openpyxl warns of styles and extensions, which have no bearing on values.
            warnings.simplefilter("ignore")
            workbook = load_workbook(stream, read_only=True, data_only=True)
            return {
                sheet.title: _as_csv(sheet, budget) for sheet in workbook.worksheets if sheet.sheet_state == "visible"
            }
    except WalkfoldError:
        raise
    except Exception as error:
        raise DataError(f"{name} is a damaged workbook ({describe(error)}). Save it again.") from error


def _as_csv(sheet: Any, budget: Budget) -> bytes:
    # The size that a sheet declares is often wrong.
    sheet.reset_dimensions()
    rows = []
    for row in sheet.iter_rows(values_only=True):
        rows.append(["" if cell is None else " ".join(str(cell).split()) for cell in row])
        budget.spend(rows=1, size=_EXCEL_CELL_BYTES * len(row))
    width = max(map(len, rows), default=0)
    budget.expect(width * len(rows))
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().encode()
