"""Numbers as people write them: with currency signs, grouped digits, decimal commas and K, M or B."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from walkfold.errors import DataError, Option
from walkfold.feeds.reading.table import PLACEHOLDERS, Table
from walkfold.utils.arrays import Floats

RATIO_MARK = r"(?<=\d)\s*(?:[:/]|-?for-?)\s*"
"""What stands between the two sides of a split ratio, as in 3:2 and 3-for-2."""
_MISSING_CODES = (-99.99, -999.0, -999.9, -999.99, -9999.0)
# Arrow reads every such spelling as missing, so text must be read alike.
_NAN = r"^[-+]?[nN][aA][nN](\(\w*\))?$"
_SPACE = "[ \u00a0\u202f\u2009]"
_CURRENCY_SIGN = "[$€£¥￥₹₩₽₺₪¢元円]"
_CURRENCY_CODES = "USD|EUR|GBP|GBX|GBp|CHF|JPY|CNY|HKD|CAD|AUD|BRL|PLN|SEK|NOK|DKK|INR|MXN"
_CURRENCY = rf"{_SPACE}*(?:[A-Z]{{0,2}}{_CURRENCY_SIGN}|{_CURRENCY_CODES}|zł|kr\.?|Rs\.?){_SPACE}*"
_GROUPING = rf"(?:{_SPACE}|['\u2019])(\d\d\d)".replace(r"\u2019", "\u2019")
_SCALES = {"[kK]": "e3", r"M|m|Mio\.?": "e6", r"B|bn|Mrd\.?": "e9", "T": "e12", "万": "e4", "亿": "e8"}
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_PLAIN = re.compile(rf"\s*[-+]?(\d+\.?\d*|\.\d+){_EXPONENT}\s*", re.ASCII)
_LOOSE = re.compile(
    rf"[-+\u2212(]?(?:{_CURRENCY})?-?[.,]?\d[\d.,'\u2019\s]*{_EXPONENT}(?:{_CURRENCY}|\s?[-%kKmMBT万亿)]|%\))?"
)
# A number such as 1.234, which may be about one or about a thousand.
_AMBIGUOUS = r"[-+]?\d+[.,]\d{3}"
_MOST_SAMPLED_COLUMNS = 50


def _number_pattern(mark: str, group: str) -> str:
    """Match a number with this decimal mark and thousands separator. India groups by two, as in 57,77,575."""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}"
    return rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"


_PATTERN_BY_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def looks_like_number(cell: str) -> bool:
    """Tell whether a cell could be a number, with either decimal mark."""
    return _LOOSE.fullmatch(cell.strip()) is not None


def is_plain(cell: str) -> bool:
    """Tell whether pandas can read a cell as it is: a placeholder, or a number without grouping or a decimal comma."""
    return cell in PLACEHOLDERS or _PLAIN.fullmatch(cell) is not None


def stripped(cells: pd.Series) -> pd.Series:
    """Strip text of everything but digits, points, commas, a sign and an exponent.

    Placeholders become empty, and a scale such as K becomes an exponent. What is not understood stays.
    """
    cells = cells.str.strip()
    cells = cells.where(~cells.isin(PLACEHOLDERS), "")
    if not cells.str.contains(r"[^-+.,0-9]|\d-$").any():
        return cells
    cells = cells.str.replace(_NAN, "", regex=True)
    cells = cells.str.normalize("NFKC").str.replace("\u2212", "-").str.replace(_CURRENCY, "", regex=True)
    # Accountants put a loss in brackets, or its minus last.
    cells = cells.str.replace(r"^\((\d[^()]*)\)$", r"-\1", regex=True)
    cells = cells.str.replace(r"^(\d[\d.,]*)-$", r"-\1", regex=True)
    cells = cells.str.replace(_GROUPING, r"\1", regex=True)
    for suffix, exponent in _SCALES.items():
        cells = cells.str.replace(rf"{_SPACE}?(?:{suffix})$", exponent, regex=True)
    return cells


def proven_mark(columns: Iterable[pd.Series]) -> str | None:
    """Return the decimal mark that more cells prove, or None for a tie. The columns must be `stripped`.

    A cell proves a mark if it is a number under that mark alone, as 12.5 and 1,234,567 are and 1.234 is not.
    """
    for_point = 0
    for_comma = 0
    for cells in columns:
        texts = cells.str.removesuffix("%")
        fits_point = texts.str.fullmatch(_PATTERN_BY_MARK["."])
        fits_comma = texts.str.fullmatch(_PATTERN_BY_MARK[","])
        for_point += int((fits_point & ~fits_comma).sum())
        for_comma += int((fits_comma & ~fits_point).sum())
    if for_point == for_comma:
        return None
    return "." if for_point > for_comma else ","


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
        if infinite.any():
            numbers = np.where(infinite, np.nan, numbers)
        return numbers, infinite
    cells = stripped(cells)
    units: Floats | float = 1.0
    if percent:
        units = np.where(cells.str.endswith("%"), percent, 1.0)
        cells = cells.str.removesuffix("%").str.rstrip()
    valid = cells.str.fullmatch(_PATTERN_BY_MARK[mark]).to_numpy(dtype=bool)
    digits = cells[valid].str.replace(_other_mark(mark), "", regex=False).str.replace(",", ".")
    numbers = np.full(len(cells), np.nan)
    numbers[valid] = digits.to_numpy(dtype=object).astype(np.float64)
    numbers[np.isinf(numbers)] = np.nan
    is_bad = np.isnan(numbers) & (cells != "").to_numpy(dtype=bool)
    return numbers * units, is_bad


def _other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def parse_ratios(cells: pd.Series, mark: str) -> tuple[Floats, np.ndarray]:
    """Return a column of splits such as ``3:2``, ``3/2``, ``3-for-2`` or ``1.5``, as `parse_numbers` does."""
    sides = cells.str.extract(rf"^(.*?)(?:{RATIO_MARK}(.+))?$")
    new_shares, is_bad_new = parse_numbers(sides[0].fillna(""), mark)
    old_shares, is_bad_old = parse_numbers(sides[1].fillna("1"), mark)
    return new_shares / np.where(old_shares > 0, old_shares, np.nan), is_bad_new | is_bad_old


def without_codes(numbers: Floats) -> Floats:
    """Blank the codes that stand for a missing value, such as -99.99, unless real values lie as low."""
    if not (numbers <= max(_MISSING_CODES)).any():
        return numbers
    is_code = np.isin(numbers, _MISSING_CODES)
    lowest = np.nanmin(numbers[~is_code], initial=np.inf)
    return np.where(is_code & (numbers < lowest), np.nan, numbers)


def sample_mark(table: Table, prices: list[int]) -> str | None:
    """Return the decimal mark that the prices in the sample prove, if they do."""
    cells = [row[i] for row in table.sample for i in prices[:_MOST_SAMPLED_COLUMNS]]
    # A shortcut for most files, which have only digits and points: one point that cannot group thousands is proof.
    text = ";".join([*cells, ""])
    has_only_points = re.fullmatch(r"(?:\d*(?:\.\d+)?;)*", text, re.ASCII)
    if has_only_points and re.search(r"\.(?!\d{3};)", text):
        return "."
    return proven_mark([stripped(pd.Series(cells, dtype=str))])


def settle_mark(table: Table, prices: list[pd.Series], others: list[int]) -> str:
    """Return the decimal mark, or raise DataError if nothing settles it.

    The evidence, from the strongest: numbers that fit one mark only, the reading that makes the prices smoother,
    and last the file's separator and quoting.

    Parameters
    ----------
    prices : list of pandas.Series
        The whole price columns.
    others : list of int
        The positions of further columns, whose first rows count where the prices leave doubt.
    """
    texts = [stripped(column) for column in prices if column.dtype.kind not in "fiu"]
    other_texts = []
    if table.separator:
        other_texts = [stripped(pd.Series(table.column(i), dtype=str)) for i in others]
    ambiguous_by_column = (column[column.str.fullmatch(_AMBIGUOUS)] for column in texts)
    ambiguous = next((cells for cells in ambiguous_by_column if len(cells)), None)
    if ambiguous is None:
        return proven_mark(texts) or "."
    if mark := proven_mark([*texts, *other_texts]):
        return mark

    # From here on, every number that has a mark is ambiguous.
    example = ambiguous.iloc[0]
    seen = "." if "." in example else ","
    unseen = _other_mark(seen)
    column = next(column for column in texts if (column == example).any())
    if column.str.fullmatch(r"\d+").any():
        return min((seen, unseen), key=lambda mark: _roughness(column, mark))
    # A file that writes a volume as 12345 does not group its digits.
    ungrouped = any(cells.str.fullmatch(r"[1-9]\d{3,7}").any() for cells in other_texts)
    if seen == "." and (ungrouped or not (table.quoted or table.separator == ";")):
        return seen
    if seen == "," and ungrouped and table.separator != ",":
        return seen
    raise DataError(
        f"{table.where(ambiguous.index[0])}: {example} could have a decimal mark or a thousands separator, and no "
        "other number settles it.\n"
        f"Pass {Option('decimal', seen)} if it is about {example.split(seen)[0]}, or {Option('decimal', unseen)} if it "
        f"is {example.replace(seen, '')}."
    )


def _roughness(column: pd.Series, mark: str) -> float:
    """Sum the absolute log returns. Where 998 is followed by 1.002, the wrong mark makes a thousandfold jump."""
    numbers, _ = parse_numbers(column, mark)
    return float(np.abs(np.diff(np.log(numbers[numbers > 0]))).sum())
