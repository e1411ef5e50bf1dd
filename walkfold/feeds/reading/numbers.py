"""Numbers as people write them: with currency signs, grouped digits, decimal commas and K, M or B."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from walkfold.errors import DataError, Option
from walkfold.feeds.reading.table import PLACEHOLDERS, Table
from walkfold.utils.arrays import Floats

RATIO_MARK = r"(?<=\d)\s*(?:[:/]|-?for-?)\s*"
"""What stands between the two sides of a split."""
_MISSING_CODES = (-99.99, -999.0, -999.9, -999.99, -9999.0)
# Arrow reads every such spelling as missing, so text must be read alike.
_NAN = r"^[-+]?[nN][aA][nN](\(\w*\))?$"
_SPACE = "[ \u00a0\u202f\u2009]"
_SIGN = "[$€£¥￥₹₩₽₺₪¢元円]"
_CODES = "USD|EUR|GBP|GBX|GBp|CHF|JPY|CNY|HKD|CAD|AUD|BRL|PLN|SEK|NOK|DKK|INR|MXN"
_CURRENCY = rf"{_SPACE}*(?:[A-Z]{{0,2}}{_SIGN}|{_CODES}|zł|kr\.?|Rs\.?){_SPACE}*"
_GROUPING = rf"(?:{_SPACE}|['\u2019])(\d\d\d)".replace(r"\u2019", "\u2019")
_SCALES = {"[kK]": "e3", r"M|m|Mio\.?": "e6", r"B|bn|Mrd\.?": "e9", "T": "e12", "万": "e4", "亿": "e8"}
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_PLAIN = re.compile(rf"\s*[-+]?(\d+\.?\d*|\.\d+){_EXPONENT}\s*", re.ASCII)
_LOOSE = re.compile(
    rf"[-+\u2212(]?(?:{_CURRENCY})?-?[.,]?\d[\d.,'\u2019\s]*{_EXPONENT}(?:{_CURRENCY}|\s?[-%kKmMBT万亿)]|%\))?"
)


def _style(mark: str, group: str) -> str:
    """Match a number with this decimal mark. Groups of two, as in 57,77,575, are India's."""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}"
    return rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"


_STYLES = {".": _style(".", ","), ",": _style(",", ".")}


def looks_like_number(cell: str) -> bool:
    """Tell whether a cell could be a number, with either decimal mark."""
    return _LOOSE.fullmatch(cell.strip()) is not None


def is_plain(cell: str) -> bool:
    """Tell whether pandas can read a cell as it stands.

    Parameters
    ----------
    cell : str
        It passes if it is a placeholder, or a number without grouping or a decimal comma.
    """
    return cell in PLACEHOLDERS or _PLAIN.fullmatch(cell) is not None


def bare(cells: pd.Series) -> pd.Series:
    """Strip everything but digits, marks, a sign and an exponent. Placeholders become empty.

    Parameters
    ----------
    cells : pandas.Series
        Text. A scale such as K becomes an exponent, and what is not understood stays.
    """
    cells = cells.str.strip()
    cells = cells.where(~cells.isin(PLACEHOLDERS), "")
    if not cells.str.contains(r"[^-+.,0-9]|\d-$").any():
        return cells
    cells = cells.str.replace(_NAN, "", regex=True)
    cells = cells.str.normalize("NFKC").str.replace("\u2212", "-").str.replace(_CURRENCY, "", regex=True)
    # Accountants put a loss in brackets, or its minus last.
    cells = cells.str.replace(r"^\((\d[^()]*)\)$", r"-\1", regex=True).str.replace(
        r"^(\d[\d.,]*)-$", r"-\1", regex=True
    )
    cells = cells.str.replace(_GROUPING, r"\1", regex=True)
    for suffix, exponent in _SCALES.items():
        cells = cells.str.replace(rf"{_SPACE}?(?:{suffix})$", exponent, regex=True)
    return cells


def proven_mark(columns: Iterable[pd.Series]) -> str | None:
    """Return the decimal mark that more bare cells prove, as 12.5 and 1,234,567 do and 1.234 does not.

    Parameters
    ----------
    columns : iterable of pandas.Series
        Each as `bare` returns it. A tie among all their cells gives None.
    """
    votes = dict.fromkeys(_STYLES, 0)
    for cells in columns:
        point, comma = (cells.str.removesuffix("%").str.fullmatch(style) for style in _STYLES.values())
        votes["."] += int((point & ~comma).sum())
        votes[","] += int((comma & ~point).sum())
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def parse_numbers(cells: pd.Series, mark: str, percent: float | None = None) -> tuple[Floats, np.ndarray]:
    """Return a column's numbers, NaN where there is none, and which cells hold something else.

    Parameters
    ----------
    mark : str
        The decimal mark of text: a point or a comma. The other one groups digits.
    percent : float, optional
        What ``1%`` is read as. By default it is no number.
    """
    if cells.dtype.kind in "fiu":
        numbers = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        infinite = np.isinf(numbers)
        return np.where(infinite, np.nan, numbers) if infinite.any() else numbers, infinite
    cells = bare(cells)
    units: Floats | float = 1.0
    if percent:
        units = np.where(cells.str.endswith("%"), percent, 1.0)
        cells = cells.str.removesuffix("%").str.rstrip()
    valid = cells.str.fullmatch(_STYLES[mark]).to_numpy(dtype=bool)
    digits = cells[valid].str.replace("," if mark == "." else ".", "", regex=False).str.replace(",", ".")
    numbers = np.full(len(cells), np.nan)
    numbers[valid] = digits.to_numpy(dtype=object).astype(np.float64)
    numbers[np.isinf(numbers)] = np.nan
    return numbers * units, np.isnan(numbers) & (cells != "").to_numpy(dtype=bool)


def parse_ratios(cells: pd.Series, mark: str) -> tuple[Floats, np.ndarray]:
    """Return a column of splits such as ``3:2``, ``3/2``, ``3-for-2`` or ``1.5``, as `parse_numbers` does."""
    sides = cells.str.extract(rf"^(.*?)(?:{RATIO_MARK}(.+))?$")
    new, is_bad = parse_numbers(sides[0].fillna(""), mark)
    old, is_bad_old = parse_numbers(sides[1].fillna("1"), mark)
    return new / np.where(old > 0, old, np.nan), is_bad | is_bad_old


def without_codes(numbers: Floats) -> Floats:
    """Blank the codes that stand for a missing value, such as -99.99, unless real values lie as low."""
    if not (numbers <= max(_MISSING_CODES)).any():
        return numbers
    is_code = np.isin(numbers, _MISSING_CODES)
    lowest = np.nanmin(numbers[~is_code], initial=np.inf)
    return np.where(is_code & (numbers < lowest), np.nan, numbers)


def sample_mark(table: Table, prices: list[int]) -> str | None:
    """Return the mark that the first rows' prices prove, if they do."""
    cells = [row[i] for row in table.sample for i in prices[:50]]
    # Most files have nothing but digits and points, and then one that no group of three follows is proof enough.
    if re.fullmatch(r"(?:\d*(?:\.\d+)?;)*", text := ";".join([*cells, ""]), re.ASCII) and re.search(
        r"\.(?!\d{3};)", text
    ):
        return "."
    return proven_mark([bare(pd.Series(cells, dtype=str))])


def settle_mark(table: Table, prices: list[pd.Series], others: list[int]) -> str:
    """Return the decimal mark, or raise DataError if nothing settles it.

    Parameters
    ----------
    table : Table
        Its separator and quoting are the last evidence.
    prices : list of pandas.Series
        The whole price columns, which are judged first.
    others : list of int
        The positions of further columns, whose first rows count where the prices leave doubt.
    """
    texts = [bare(column) for column in prices if column.dtype.kind not in "fiu"]
    rest = [bare(pd.Series(table.column(i), dtype=str)) for i in others] if table.separator else []
    doubtful = [found for column in texts if len(found := column[column.str.fullmatch(r"[-+]?\d+[.,]\d{3}")])]
    if not doubtful:
        return proven_mark(texts) or "."
    if mark := proven_mark([*texts, *rest]):
        return mark
    # Every number that has a mark is of the kind 1.234, which may be either one or a thousand.
    example = doubtful[0].iloc[0]
    seen, unseen = (".", ",") if "." in example else (",", ".")
    column = next(column for column in texts if (column == example).any())
    if column.str.fullmatch(r"\d+").any():
        return min((seen, unseen), key=lambda mark: _roughness(column, mark))
    ungrouped = any(cells.str.fullmatch(r"[1-9]\d{3,7}").any() for cells in rest)
    if seen == "." and (ungrouped or not (table.quoted or table.separator == ";")):
        return seen
    if seen == "," and ungrouped and table.separator != ",":
        return seen
    raise DataError(
        f"{table.where(doubtful[0].index[0])}: {example} could have a decimal mark or a thousands separator, and no "
        "other number settles it.\n"
        f"Pass {Option('decimal', seen)} if it is about {example.split(seen)[0]}, or {Option('decimal', unseen)} if it "
        f"is {example.replace(seen, '')}."
    )


def _roughness(column: pd.Series, mark: str) -> float:
    """Measure jumps between neighbours, which the wrong reading makes a thousandfold where 998 meets 1.002."""
    numbers = parse_numbers(column, mark)[0]
    return float(np.abs(np.diff(np.log(numbers[numbers > 0]))).sum())
