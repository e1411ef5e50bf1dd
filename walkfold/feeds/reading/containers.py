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
from typing import IO, Any

import pandas as pd

from walkfold.config import DataOptions
from walkfold.errors import DataError, Option, WalkfoldError, describe, some_of, suggestion
from walkfold.feeds.reading.documents import MEMORY_A_BYTE, is_json, read_json
from walkfold.feeds.reading.limits import MAX_BYTES, Budget
from walkfold.feeds.reading.table import NoTable, Table, read_frame
from walkfold.feeds.reading.text import read_text
from walkfold.utils.checksums import unchanged

_SUFFIXES = re.compile(r"(?i)(\.(csv|tsv|txt|json|jsonl|ndjson|dat|prn|xlsx|xlsm|parquet|pq|feather|arrow|gz|zip))+$")
_MAX_DEPTH = 3
Opener = Callable[[], AbstractContextManager[IO[bytes]]]
Member = tuple[str, Opener, int | None]


def read_path(path: Path, options: DataOptions) -> Iterator[Table | NoTable]:
    """Yield each table under a path. In a folder or archive, a file without one yields the reason instead.

    Parameters
    ----------
    path : pathlib.Path
        A file, pipe or folder. A folder's subfolders, and walkfold's own results in it, are passed over.
    """
    budget = Budget(str(path))
    try:
        if path.is_dir():
            results = unchanged(path)
            files = sorted(file for file in path.iterdir() if file.is_file() and file.name not in results)
            yield from _members(str(path), [_member(file) for file in files], budget, options, 0)
        elif path.exists():
            yield from _read(*_member(path), budget, options, 0)
        else:
            near = suggestion(path.name, ["demo", *(file.name for file in path.parent.glob("*"))])
            raise DataError(f"{path}: there is no such file.{near or ' Check the path.'}")
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or describe(error)
        raise DataError(f"{path} cannot be read: {cause}. Check it, or download it again.") from error


def _member(path: Path) -> Member:
    if path.is_file():
        return str(path), lambda: path.open("rb"), path.stat().st_size
    # A pipe can be read only once.
    with path.open("rb") as pipe:
        return str(path), partial(io.BytesIO, Budget(str(path)).take(pipe)), None


def _members(
    name: str, members: Iterable[Member], budget: Budget, options: DataOptions, depth: int
) -> Iterator[Table | NoTable]:
    wanted = [member for member in members if _SUFFIXES.search(member[0]) and PurePath(member[0]).name[0] not in ".~"]
    if not wanted:
        raise NoTable(f"{name} holds no CSV, text, JSON, xlsx, Parquet or Feather file.")
    budget.expect(sum(size or 0 for _, _, size in wanted))
    for member in wanted:
        try:
            yield from _read(*member, budget, options, depth)
        except NoTable as reason:
            yield reason


def _read(
    name: str, opener: Opener, size: int | None, budget: Budget, options: DataOptions, depth: int
) -> Iterator[Table | NoTable]:
    if depth > _MAX_DEPTH:
        raise DataError(f"{name}: archives are nested more than {_MAX_DEPTH} deep. Unpack it first.")
    budget.expect(size or 0)
    # Bytes of a file's name that are not text in the system's encoding could be written nowhere.
    path, name = Path(name), os.fsencode(name).decode(sys.getfilesystemencoding(), "backslashreplace")
    symbol = _SUFFIXES.sub("", PurePath(name).name) or "data"
    with opener() as stream:
        head = stream.read(400)
    magic = head[:4]
    if magic[:2] == b"\x1f\x8b":
        yield from _read(name, partial(_gunzip, opener), None, budget, options, depth + 1)
    elif magic == b"PK\x03\x04":
        with opener() as stream:
            yield from _read_zip(name, symbol, stream, budget, options, depth + 1)
    elif head.startswith((b"PAR1", b"ARROW1")):
        read_columns = _read_parquet if magic == b"PAR1" else _read_feather
        with opener() as stream:
            yield read_frame(read_columns(name, stream, budget), name, symbol)
    elif magic == b"\xd0\xcf\x11\xe0":
        raise DataError(f"{name} is an old or password-protected Excel workbook. Save it as plain xlsx or CSV.")
    elif is_json(head):
        with opener() as stream:
            content = stream.read(MAX_BYTES // MEMORY_A_BYTE + 1)
        budget.spend(0, MEMORY_A_BYTE * len(content))
        yield from read_json(content, name, symbol, options.encoding)
    else:
        with opener() as stream:
            budget.measure(stream)
        with opener() as stream:
            yield read_text(
                stream.read(), name, symbol, options.encoding, growing=path if options.growing and not depth else None
            )


@contextmanager
def _gunzip(opener: Opener) -> Iterator[IO[bytes]]:
    with opener() as packed, io.BufferedReader(gzip.GzipFile(fileobj=packed, mode="rb")) as stream:
        yield stream


def _read_zip(
    name: str, symbol: str, stream: IO[bytes], budget: Budget, options: DataOptions, depth: int
) -> Iterator[Table | NoTable]:
    with zipfile.ZipFile(stream) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        budget.expect(sum(entry.file_size for entry in entries))
        if "xl/workbook.xml" not in archive.namelist():
            members = [(f"{name}/{entry.filename}", partial(archive.open, entry), entry.file_size) for entry in entries]
            yield from _members(name, members, budget, options, depth)
            return
    found: dict[str, Table | NoTable] = {}
    sheets = _sheets_as_csv(name, stream, budget)
    for title, content in _picked(sheets, name, options.sheet).items():
        try:
            found[title] = read_text(content, f"{name}[{title}]" if len(sheets) > 1 else name, title, "utf-8", "row")
        except NoTable as reason:
            found[title] = reason
    alone = not options.sheet and sum(isinstance(table, Table) for table in found.values()) == 1
    for title, table in found.items():
        if isinstance(table, Table):
            facts = {"sheet": title, "header": table.facts["header"]}
            table = replace(table, symbol=symbol if alone else title, facts=facts)
        yield table


def _picked(sheets: dict[str, bytes], name: str, wanted: str | None) -> dict[str, bytes]:
    if wanted is None:
        return sheets
    picked = {title: content for title, content in sheets.items() if title.casefold() == wanted.casefold()}
    if not picked:
        raise DataError(
            f"{Option('sheet')}: {name} has no {wanted}.{suggestion(wanted, sheets)} It has {some_of(list(sheets))}."
        )
    return picked


def _read_parquet(name: str, stream: IO[bytes], budget: Budget) -> pd.DataFrame:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(stream)
        budget.spend(rows=file.metadata.num_rows, size=4 * file.metadata.num_rows * file.metadata.num_columns)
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
            batches.append(file.get_batch(number))
            budget.spend(rows=batches[-1].num_rows, size=batches[-1].nbytes)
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
        budget.spend(1, 8 * len(row))
    width = max(map(len, rows), default=0)
    budget.expect(width * len(rows))
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().encode()
