"""The sheets of an xlsx workbook as CSV, so that one reader finds every table."""

import csv
import io
import warnings
from typing import IO, Any

from walkfold.errors import DataError, WalkfoldError, describe
from walkfold.feeds.limits import Budget


def sheets_as_csv(name: str, stream: IO[bytes], budget: Budget) -> dict[str, bytes]:
    """Return each visible sheet by its title. A formula gives the value that was saved with it."""
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings():
            # openpyxl warns of styles and extensions, which have no bearing on values.
            warnings.simplefilter("ignore")
            workbook = load_workbook(stream, read_only=True, data_only=True)
            return {one.title: _as_csv(one, budget) for one in workbook.worksheets if one.sheet_state == "visible"}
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
    return text.getvalue().encode("utf-8-sig")
