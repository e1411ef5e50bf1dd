"""Dates and times, as files write them."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, date, timedelta, timezone
from functools import cache, lru_cache
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd

from walkfold.errors import Option
from walkfold.feeds.times import DAY, HOUR, is_daily, market_zone
from walkfold.utils.arrays import Ints

_MONTHS = (
    "january januar jänner janvier enero janeiro gennaio styczeń stycznia",
    "february februar février febrero fevereiro febbraio luty lutego",
    "march märz mrz maerz mars marzo março marzec marca",
    "april avril abril aprile kwiecień kwietnia",
    "may mai mayo maio maggio maj maja",
    "june juni juin junio junho giugno czerwiec czerwca",
    "july juli juillet julio julho luglio lipiec lipca",
    "august août agosto sierpień sierpnia",
    "september septembre septiembre setembro settembre wrzesień września",
    "october oktober octobre octubre outubro ottobre październik października",
    "november novembre noviembre novembro listopad listopada",
    "december dezember décembre diciembre dezembro dicembre grudzień grudnia",
)
_FILLER = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+|(?<=\d)(st|nd|rd|th|er)\b|\bde\b")
_PARTS = re.compile(r"(\d{4}(?!\d)|\d{1,2}(?!\d)|[^\W\d_]{3,})([-/.,\s年月]*)")
_QUARTER = re.compile(r"(?i)(\d{4})[-/: ]?Q([1-4])|Q([1-4])[-/ ]?(\d{4})")
_MONTH_MARK = re.compile(r"^(\d{4})[- ]?[Mm](?=\d\d?$)")
_REPUBLIC = re.compile(r"^(?:民[國国]\s*|(?=1\d\d[-/.年]))(\d{2,3})")
# Taiwan counts years from 1912, the first of the Republic of China.
_REPUBLIC_EPOCH = 1911
ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
_EPOCH = date(1970, 1, 1).toordinal()
# Spreadsheets count days from 1899-12-30, so this is their number for 1970-01-01.
_SPREADSHEET_EPOCH = 25_569
# pandas counts nanoseconds, which reach only this far.
YEARS = range(1678, 2262)
_MOST_NANOSECONDS = 9e18
_SECOND = 10**9
_SECONDS_A_DAY = 86_400
_CLOCK = re.compile(
    r"(?i)(?:(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d))?|(?P<hh>\d\d)(?P<mm>\d\d)(?P<ss>\d\d)?)"
    r"(?:[.,](?P<fraction>\d{1,9}))?\s*(?:(?P<am_pm>[ap])\.?m\.?)?"
    r"\s*(?:(?P<utc>Z|UTC|GMT)?\s*(?:(?P<sign>[-+])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?)?"
    r"|(?P<zone>[ECMP][SD]T|CES?T))"
)
_ZONE_HOURS = {
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "CET": 1,
    "CEST": 2,
}
_TIME_SUFFIX = r"(?:T|,?\s+)(?:\d{1,2}:\d\d|\d{6}).*$"
ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_EPOCH_UNITS = {"seconds": _SECOND, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Marks a naive time among UTC offsets in nanoseconds, since no real offset is so small.
_NO_OFFSET = 1


class DateProblem(Exception):
    """A column of dates cannot be read.

    Parameters
    ----------
    position : int
        The position of the offending text in the column, from 0.
    cause : str
        The rest of a sentence that begins with that text, without the last full stop.
    """

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


@dataclass(frozen=True)
class _Written:
    """A date whose order of day, month and year may still be unknown.

    Attributes
    ----------
    numbers : tuple of int
        Its three numbers, in the order in which they were written.
    orders : tuple of str
        The values of `ORDERS` that it could be in.
    form : str
        A key that is equal for dates that are written alike.
    """

    numbers: tuple[int, ...]
    orders: tuple[str, ...]
    form: str


def _unaccented(word: str) -> str:
    return unicodedata.normalize("NFKD", word.lower()).encode("ascii", "ignore").decode()


@cache
def month_of(word: str) -> int | None:
    """Return the month that a name or its beginning stands for, in any known language."""
    start = _unaccented(word)
    months = set()
    for month, names in enumerate(_MONTHS, 1):
        if any(_unaccented(name).startswith(start) for name in names.split()):
            months.add(month)
    return months.pop() if len(months) == 1 else None


def _from_republic(year: re.Match[str]) -> str:
    return str(int(year[1]) + _REPUBLIC_EPOCH)


def _split_date(text: str) -> _Written | None:
    """Split a date into its numbers, or return None if it is no date. A month or a quarter gives its first day."""
    text = _FILLER.sub("", text.strip()).strip().removesuffix("日")
    text = _REPUBLIC.sub(_from_republic, text)
    if match := _QUARTER.fullmatch(text):
        quarter, year = sorted(int(group) for group in match.groups() if group)
        first_month = 3 * quarter - 2
        return _Written((year, first_month, 1), ("ymd",), "quarter")
    text = _MONTH_MARK.sub(r"\1-", text)
    if re.fullmatch(r"(1[89]|20)\d{6}(\.0+)?", text):
        return _Written((int(text[:4]), int(text[4:6]), int(text[6:8])), ("ymd",), "yyyymmdd")
    parts = _PARTS.findall(text)
    has_nothing_else = "".join(map("".join, parts)) == text
    if not has_nothing_else or len(parts) not in (2, 3):
        return None
    _, first_gap = parts[0]
    return _from_words([word for word, _ in parts], first_gap.strip())


def _from_words(words: list[str], separator: str) -> _Written | None:
    """Read the two or three words of a date. A month's name and a four-digit year each rule out some orders."""
    numbers = [int(word) if word.isdecimal() else month_of(word) or 0 for word in words]
    months_at = [i for i, word in enumerate(words) if not word.isdecimal()]
    years_at = [i for i, word in enumerate(words) if word.isdecimal() and len(word) > 2]
    has_unknown_word = 0 in (numbers[i] for i in months_at)
    if has_unknown_word or len(years_at) > 1 or len(months_at) > 1 or not (months_at or separator):
        return None
    if len(words) == 2:
        is_decimal_number = separator in (".", ",", ".,") and not months_at
        if not years_at or is_decimal_number:
            return None
        year = numbers.pop(years_at[0])
        [month] = numbers
        return _Written((year, month, 1), ("ymd",), "month and year") if 1900 <= year < 2100 else None
    orders = [
        order
        for order in ORDERS.values()
        if all(order[i] == "y" for i in years_at) and all(order[i] == "m" for i in months_at)
    ]
    if not orders:
        return None
    style = "name" if months_at else separator
    return _Written(tuple(numbers), tuple(orders), form=f"{style}{years_at}{months_at}")


def _looks_like_day(text: str) -> bool:
    written = _split_date(text)
    return written is not None and any(_day(written, order, pivot=50) is not None for order in written.orders)


def _day(written: _Written, order: str, pivot: int) -> int | None:
    """Return days since 1970, or None for an invalid date. A two-digit year from `pivot` on lies in the 1900s."""
    year, month, day = (written.numbers[order.index(part)] for part in "ymd")
    if year < 100:
        year += 1900 if year >= pivot else 2000
    if year not in YEARS:
        return None
    try:
        return date(year, month, day).toordinal() - _EPOCH
    except ValueError:
        return None


def _pivot(dates: list[_Written], order: str) -> int:
    """Return the first two-digit year that lies in the 1900s.

    On a circle of a hundred years, the data start after the widest gap between their years. If they then do not
    cross a century, they all lie in the 2000s, unless that would put one past 2049.
    """
    years = sorted({written.numbers[order.index("y")] % 100 for written in dates})
    gaps = [(later - earlier, later) for earlier, later in pairwise(years)]
    gaps.append((years[0] + 100 - years[-1], years[0]))
    _, first_year = max(gaps)
    if first_year > years[0]:
        return first_year
    return 0 if years[-1] >= 50 else 100


def _parse_days(texts: list[str], order: str | None) -> tuple[list[int], str]:
    """Read distinct dates as days since 1970, and name the order of day, month and year that fits them all.

    `order` is a key of `ORDERS`, if the user gave one. Where two orders fit and disagree, the user is asked.
    """
    if any(map(_REPUBLIC.match, texts)):
        # Years before 2011 have two digits, and only the later ones show what they are.
        days, _ = _parse_days([re.sub(r"^\D*(\d{2,3})(?!\d)", _from_republic, text) for text in texts], None)
        return days, "years of the Republic of China"
    dates = _split_dates(texts)
    orders = dates[0].orders
    if order and ORDERS[order] in orders:
        orders = (ORDERS[order],)
    fitting = _days_by_order(dates, orders)
    if "ymd" in fitting and len(fitting) > 1:
        # With two-digit years, the wrong end for the year scatters the dates over decades.
        tidiest = min(fitting, key=lambda candidate: _scatter(fitting[candidate]))
        if tidiest == "ymd":
            fitting = {"ymd": fitting["ymd"]}
        else:
            del fitting["ymd"]
    chosen, *rivals = fitting
    days = fitting[chosen]
    if rivals and fitting[rivals[0]] != days:
        rival_days = fitting[rivals[0]]
        position = next(i for i, day in enumerate(days) if day != rival_days[i])
        raise DateProblem(
            position,
            "could have the day or the month first, and no date in the column settles it.\n"
            f"Pass {Option('date_format', 'day-first')} or {Option('date_format', 'month-first')}",
        )
    return days, _order_name(chosen)


def _days_by_order(dates: list[_Written], orders: tuple[str, ...]) -> dict[str, list[int]]:
    """Read the dates in each order that makes them all valid. If none does, blame a date of the best order."""
    readings = {}
    fitting = {}
    for order in orders:
        pivot = _pivot(dates, order)
        days = [_day(written, order, pivot) for written in dates]
        readings[order] = days
        if None not in days:
            fitting[order] = [day for day in days if day is not None]
    if not fitting:
        best = min(readings, key=lambda order: readings[order].count(None))
        raise DateProblem(
            readings[best].index(None), f"is not a valid date, read {_order_name(best)} as the others are"
        )
    return fitting


def _split_dates(texts: list[str]) -> list[_Written]:
    """Split each date into its numbers, and refuse a column whose dates are not all written alike."""
    attempts = [_split_date(text) for text in texts]
    dates = [written for written in attempts if written]
    if len(dates) < len(attempts):
        raise DateProblem(
            attempts.index(None), f"is not a date.\nCorrect it, or give its pattern with {Option('date_format')}"
        )
    forms = [written.form for written in dates]
    usual = mode(forms)
    for position, form in enumerate(forms):
        if form != usual:
            example = texts[forms.index(usual)]
            raise DateProblem(position, f"is not written like {example!r}.\nOne date format must fit the whole column")
    return dates


def _scatter(days: list[int]) -> int:
    return sum(abs(later - earlier) for earlier, later in pairwise(days))


def _order_name(order: str) -> str:
    return next(name for name, letters in ORDERS.items() if letters == order)


class Stamps(NamedTuple):
    """A parsed column of times.

    Attributes
    ----------
    times : pandas.DatetimeIndex
        In the order of the rows, and with a zone if the source gave offsets.
    written : pandas.DatetimeIndex or None
        The wall-clock times as the source wrote them, if its UTC offset changes.
    """

    times: pd.DatetimeIndex
    written: pd.DatetimeIndex | None = None


@lru_cache(maxsize=1 << 12)
def looks_like_time(cell: str) -> bool:
    """Tell whether a cell could be a date, with or without a time, or an epoch."""
    cell = cell.strip()
    if re.fullmatch(r"-?\d{9,19}(\.0+)?", cell):
        return True
    day = re.sub(_TIME_SUFFIX, "", cell)
    clock = cell[len(day) :].lstrip("T, ")
    return _looks_like_day(day) and (day == cell or looks_like_clock(clock))


def looks_like_month(cell: str) -> bool:
    """Tell whether a number could be a year and a month, as 202103 and 2021.03 are."""
    return re.fullmatch(r"(1[89]|20)\d\d([.,]\d\d?|(0[1-9]|1[0-2])(\.0)?)", cell) is not None


def looks_like_clock(cell: str) -> bool:
    """Tell whether a cell could be a time of day, with or without an offset.

    Without a colon it needs six characters, so that a number such as 0930 is not taken for one.
    """
    return (":" in cell or len(cell) >= 6) and _CLOCK.fullmatch(cell.strip()) is not None


def parse_times(dates: pd.Series, clocks: pd.Series | None, form: str | None) -> tuple[Stamps, str]:
    """Read a column of dates, and perhaps one of times of day. Returns the times and how they were read.

    Parameters
    ----------
    form : str or None
        A key of `ORDERS` or a strptime pattern. With None, the dates must show their own form.
    """
    written = None
    if dates.dtype.kind == "M":
        times = pd.DatetimeIndex(dates)
        description = "ISO 8601, or typed"
    else:
        dates = dates.astype(str).str.strip()
        if form == "republic":
            dates = "民國" + dates.str.replace(r"^民[國国]", "", regex=True)
            form = None
        if form and form not in ORDERS:
            if clocks is not None and "%H" in form:
                dates = dates + " " + clocks.astype(str)
                clocks = None
            times, written = _by_pattern(dates, form)
            description = form
        elif re.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", dates.iloc[0]):
            times, description = _from_numbers(dates)
        else:
            (times, written), description = _from_text(dates, form)
    _refuse_invalid(times)
    times = times.as_unit("ns")
    if clocks is None or times.tz is not None:
        return Stamps(times, written), description
    times_of_day, offsets = _parse_clocks(_normalized_clocks(clocks))
    return _combine(times.normalize().asi8, times_of_day, offsets), description


def _refuse_invalid(times: pd.DatetimeIndex) -> None:
    if times.hasnans:
        raise DateProblem(int(np.argmax(times.isna())), "is not a date.\nFill it in, or remove the row")
    out_of_range = "lies outside the years 1678 to 2261.\nCorrect it"
    if times.min().year < YEARS[0]:
        raise DateProblem(int(times.argmin()), out_of_range)
    if times.max().year > YEARS[-1]:
        raise DateProblem(int(times.argmax()), out_of_range)


def _by_pattern(texts: pd.Series, pattern: str) -> Stamps:
    """Parse with a strptime pattern. With ``%z``, a second pass without it recovers each row's UTC offset."""
    try:
        times = pd.DatetimeIndex(pd.to_datetime(texts, format=pattern, errors="coerce", utc="%z" in pattern))
    except ValueError as error:
        raise DateProblem(0, f"cannot be read with {Option('date_format', pattern)}: {error}") from None
    if times.hasnans:
        raise DateProblem(
            int(np.argmax(times.isna())), f"does not fit {Option('date_format', pattern)}.\nCorrect one of them"
        )
    if "%z" not in pattern:
        return Stamps(times)
    local = _by_pattern(texts.str.replace(r"(Z|[-+]\d\d:?\d\d)$", "", regex=True), pattern.replace("%z", ""))
    wall = local.times.as_unit("ns").asi8
    offsets = wall - times.as_unit("ns").asi8
    return _combine(wall, np.zeros_like(wall), offsets)


def _days_and_clocks(texts: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Cut each text into its date and its time of day.

    A regular expression on every row is slow, so Arrow first cuts at the first space. Only the distinct halves
    then need checking, and the regular expression is the fallback.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    parts = pc.split_pattern(pa.array(texts, pa.large_string()), " ", max_splits=1)
    if pc.min(pc.list_value_length(parts)).as_py() == 2:
        days, clocks = (pc.dictionary_encode(pc.list_element(parts, side)).to_pandas() for side in (0, 1))
        are_clocks = all(re.match(r"\d{1,2}:\d\d|\d{6}", clock) for clock in clocks.cat.categories)
        if are_clocks and not any(re.search(f"{_TIME_SUFFIX}|[,\\s]$", day) for day in days.cat.categories):
            return days, clocks
    clock = r"^.*?(?:(?:T|,?\s+)((?:\d{1,2}:\d\d|\d{6}).*))?$"
    return texts.str.replace(_TIME_SUFFIX, "", regex=True), texts.str.replace(clock, r"\1", regex=True)


def _from_text(texts: pd.Series, order: str | None) -> tuple[Stamps, str]:
    """Parse each distinct date and time of day once, since intraday rows repeat both."""
    dates, clocks = _days_and_clocks(texts)
    codes, distinct = dates.factorize()
    try:
        days, description = _parse_days(distinct.tolist(), order)
    except DateProblem as problem:
        raise DateProblem(int(np.argmax(codes == problem.position)), str(problem)) from None
    midnights = np.array(days, dtype=np.int64)[codes] * DAY
    times_of_day, offsets = _parse_clocks(clocks)
    return _combine(midnights, times_of_day, offsets), description


def _from_numbers(texts: pd.Series) -> tuple[pd.DatetimeIndex, str]:
    """Read dates that are plain numbers, and tell their kind by how many digits the median has.

    They may be compact dates (20210104), years or months (2021, 202101), Taiwanese dates (1100104), spreadsheet
    day numbers (44200) or Unix times (1609718400).
    """
    rounded = texts.str.fullmatch(r"\d([.,]\d{1,6})?[eE]\+?\d+").to_numpy(dtype=bool)
    if rounded.any():
        raise DateProblem(int(rounded.argmax()), "is a time that a spreadsheet has rounded.\nExport the data again")
    digits = texts.str.replace(r"[.,]0+$", "", regex=True)
    numbers = pd.to_numeric(digits.str.replace(",", "."), errors="coerce")
    if numbers.hasnans:
        raise DateProblem(int(numbers.isna().argmax()), "is not a number, as the other dates are.\nCorrect it")
    values = numbers.to_numpy()
    typical = float(np.median(np.abs(values)))
    typical_digits = str(int(typical))
    width = len(typical_digits)

    if width in _COMPACT and typical_digits.startswith(("18", "19", "20")):
        times = pd.DatetimeIndex(pd.to_datetime(digits, format=_COMPACT[width], errors="coerce"))
        # Longer numbers that are not all valid dates may be Unix times.
        if width == len("20210104") or not times.hasnans:
            return times.where(digits.str.len().to_numpy() == width), "year-first"
    if width in (4, 6) and int(typical_digits[:4]) in YEARS:
        has_decimal_months = width == 4 and digits.str.len().max() != 4
        return _from_periods(texts if has_decimal_months else digits)
    if width in (6, 7) and 1_000_000 < values.max() < 1_400_000:
        gregorian = (numbers.astype(np.int64) + _REPUBLIC_EPOCH * 10_000).astype(str)
        times = pd.DatetimeIndex(pd.to_datetime(gregorian, format="%Y%m%d", errors="coerce"))
        return times, "years of the Republic of China"
    if width == 5:
        # The fraction is the time of day.
        days = np.where(values < 1e5, values, np.nan) - _SPREADSHEET_EPOCH
        seconds = np.round(days * _SECONDS_A_DAY)
        return pd.DatetimeIndex(pd.to_datetime(seconds, unit="s")), "spreadsheet day numbers"
    if width < 9:
        raise DateProblem(0, f"is not a date.\nName the date column with {Option('columns', 'date=NAME')}")
    return _from_epochs(values, typical)


def _from_epochs(values: np.ndarray, typical: float) -> tuple[pd.DatetimeIndex, str]:
    """Read Unix times in the coarsest unit that keeps the typical one within the range of pandas."""
    unit = next((unit for unit, size in _EPOCH_UNITS.items() if typical * size < _MOST_NANOSECONDS), "")
    unit_size = _EPOCH_UNITS.get(unit, 1)
    is_wrong = np.abs(values) >= _MOST_NANOSECONDS / unit_size
    if unit_size < _SECOND and values.min() > 0:
        # A time in a coarser unit is a thousand times smaller. Times that pass through 1970 are small by right.
        is_wrong |= np.abs(values) < typical / 500
    if is_wrong.any():
        raise DateProblem(int(is_wrong.argmax()), f"is not in {unit or 'range'}, as the other times are.\nCorrect it")
    if values.dtype.kind in "iu":
        nanoseconds = values * unit_size
    else:
        # A float holds such a time only to the microsecond.
        nanoseconds = np.round(values * (unit_size / 1000)).astype(np.int64) * 1000
    return pd.DatetimeIndex(nanoseconds.astype("M8[ns]"), tz=UTC), f"{unit} since 1970"


def _from_periods(texts: pd.Series) -> tuple[pd.DatetimeIndex, str]:
    if texts.str.len().max() == len("2021"):
        return pd.DatetimeIndex(pd.to_datetime(texts, format="%Y", errors="coerce")), "years"
    return _from_months(texts), "year and month"


def _from_months(texts: pd.Series) -> pd.DatetimeIndex:
    """Read 202103 or 2021.03. A spreadsheet writes October as 2021.1, which elsewhere is January, or a quarter."""
    years = texts.str[:4]
    months = texts.str[4:].str.lstrip(".,")
    if months.str.startswith("0").any():
        months = months.str.ljust(2, "0")
    elif (months == "1").any():
        is_january = months.isin(list("56789")).any() and (months == "10").any()
        if not is_january:
            raise DateProblem(
                int((months == "1").argmax()),
                f"could be January, October or a quarter.\nWrite the dates as 2021-01, or give {Option('date_format')}",
            )
    times = pd.DatetimeIndex(pd.to_datetime(years + "-" + months, format="%Y-%m", errors="coerce"))
    if times.hasnans:
        raise DateProblem(int(times.isna().argmax()), "is not a year and a month.\nWrite the dates as 2021-01-31")
    return times


def _normalized_clocks(clocks: pd.Series) -> pd.Series:
    """Drop a date in front of each time of day, and put back the zeros that 093000 loses when stored as a number."""
    clocks = clocks.astype(str).str.strip()
    if not clocks.str.isdecimal().all():
        return clocks.str.replace(r"^(?:\d{4}-\d\d-\d\d[T ]|0 days )", "", regex=True)
    longest = int(clocks.str.len().max())
    if longest <= len("HH"):
        return clocks.str.zfill(2) + "00"
    if longest <= len("HHMM"):
        return clocks.str.zfill(4)
    return clocks.str.zfill(6)


def _parse_clocks(clocks: pd.Series) -> tuple[Ints, Ints]:
    """Return each time of day and its offset from UTC, in nanoseconds."""
    codes, distinct = clocks.factorize()
    parsed = [_parse_clock(text) for text in distinct]
    if None in parsed:
        raise DateProblem(int(np.argmax(codes == parsed.index(None))), "has no valid time of day.\nCorrect it")
    times_of_day, offsets = np.array(parsed, dtype=np.int64).T
    return times_of_day[codes], offsets[codes]


def _parse_clock(text: str) -> tuple[int, int] | None:
    """Return a time of day and its offset from UTC in nanoseconds, or None if it is invalid. No text is midnight."""
    match = _CLOCK.fullmatch(text or "00:00")
    if match is None:
        return None
    hour = int(match["hour"] or match["hh"])
    minute = int(match["minute"] or match["mm"])
    second = int(match["second"] or match["ss"] or 0)
    if match["am_pm"]:
        hour %= 12
        if match["am_pm"].lower() == "p":
            hour += 12
    seconds = hour * 3600 + minute * 60 + second
    if minute > 59 or second > 59 or seconds > _SECONDS_A_DAY:
        return None
    nanoseconds = int(match["fraction"].ljust(9, "0")) if match["fraction"] else 0
    return seconds * _SECOND + nanoseconds, _utc_offset(match)


def _utc_offset(clock: re.Match[str]) -> int:
    """Return the offset that follows a time of day, in nanoseconds, or `_NO_OFFSET`."""
    if clock["sign"]:
        minutes = int(clock["offset_hours"]) * 60 + int(clock["offset_minutes"] or 0)
        offset = minutes * 60 * _SECOND
        return -offset if clock["sign"] == "-" else offset
    if clock["utc"]:
        return 0
    zone = (clock["zone"] or "").upper()
    if zone in _ZONE_HOURS:
        return _ZONE_HOURS[zone] * HOUR
    return _NO_OFFSET


def _combine(days: Ints, clocks: Ints, offsets: Ints) -> Stamps:
    """Join days, times of day and UTC offsets, all in nanoseconds. Daily bars keep the date that was written."""
    wall = days + clocks
    written = pd.DatetimeIndex(wall.astype("M8[ns]"))
    naive = offsets == _NO_OFFSET
    if naive.all():
        return Stamps(written)
    offsets_change = np.ptp(offsets) != 0
    if offsets_change and is_daily(np.unique(wall)):
        if naive.any():
            return Stamps(written)
        return Stamps(written.tz_localize(market_zone(offsets.min() / HOUR)))
    if naive.any():
        odd = int(np.argmax(naive != naive[0]))
        raise DateProblem(odd, "differs from the times above in having a UTC offset or not.\nWrite them all alike")
    # Offsets do not name a zone. That of the earliest bar serves, so that appending data changes nothing.
    zone = timezone(timedelta(microseconds=int(offsets[np.argmin(wall)]) // 1000))
    times = pd.DatetimeIndex((wall - offsets).astype("M8[ns]"), tz=UTC).tz_convert(zone)
    return Stamps(times, written if offsets_change else None)
