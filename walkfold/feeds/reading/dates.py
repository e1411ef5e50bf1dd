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
from walkfold.feeds.times import DAY, is_daily, market_zone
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
# Taiwan counts years from 1912, the first of the Republic of China.
_REPUBLIC, _REPUBLIC_EPOCH = re.compile(r"^(?:民[國国]\s*|(?=1\d\d[-/.年]))(\d{2,3})"), 1911
ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
_EPOCH = date(1970, 1, 1).toordinal()
# pandas counts nanoseconds, which reach only this far.
_YEARS = range(1678, 2262)
_SECOND = 10**9
_CLOCK = re.compile(
    r"(?i)(?:(\d{1,2}):(\d\d)(?::(\d\d))?|(\d\d)(\d\d)(\d\d)?)(?:[.,](\d{1,9}))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:(Z|UTC|GMT)?\s*(?:([-+])(\d\d?):?(\d\d)?)?|([ECMP][SD]T|CES?T))"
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
_DAY_PART = r"(?:T|,?\s+)(?:\d{1,2}:\d\d|\d{6}).*$"
ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_EPOCH_UNITS = {"seconds": _SECOND, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_NO_OFFSET = 1


class DateProblem(Exception):
    """A column of dates cannot be read.

    Parameters
    ----------
    position : int
        That of the text to blame, from 0.
    cause : str
        The rest of a sentence that begins with that text, without the last full stop.
    """

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


@dataclass(frozen=True)
class _Written:
    """A date's three numbers as they were written, the orders that its form allows, and that form."""

    numbers: tuple[int, ...]
    orders: tuple[str, ...]
    form: str


def _unaccented(word: str) -> str:
    return unicodedata.normalize("NFKD", word.lower()).encode("ascii", "ignore").decode()


@cache
def month_of(word: str) -> int | None:
    """Return the month that a name or its beginning stands for, in any known language."""
    start = _unaccented(word)
    found = {n for n, names in enumerate(_MONTHS, 1) for name in names.split() if _unaccented(name).startswith(start)}
    return found.pop() if len(found) == 1 else None


def _from_republic(year: re.Match[str]) -> str:
    return str(int(year[1]) + _REPUBLIC_EPOCH)


def _written(text: str) -> _Written | None:
    text = _FILLER.sub("", text.strip()).strip().removesuffix("日")
    text = _REPUBLIC.sub(_from_republic, text)
    if quarter := _QUARTER.fullmatch(text):
        year, number = sorted(map(int, filter(None, quarter.groups())), reverse=True)
        return _Written((year, 3 * number - 2, 1), ("ymd",), "quarter")
    text = _MONTH_MARK.sub(r"\1-", text)
    if re.fullmatch(r"(1[89]|20)\d{6}(\.0+)?", text):
        return _Written((int(text[:4]), int(text[4:6]), int(text[6:8])), ("ymd",), "yyyymmdd")
    parts = _PARTS.findall(text)
    if "".join(map("".join, parts)) != text or len(parts) not in (2, 3):
        return None
    words = [word for word, _ in parts]
    named = [i for i, word in enumerate(words) if not word.isdigit()]
    numbers = [int(word) if word.isdigit() else month_of(word) or 0 for word in words]
    long = [i for i, word in enumerate(words) if word.isdigit() and len(word) > 2]
    gap = parts[0][1].strip() or " "
    if 0 in (numbers[i] for i in named) or len(long) > 1 or len(named) > 1 or not (named or parts[0][1].strip()):
        return None
    if len(words) == 2:
        if not long or (gap in ".," and not named) or not 1900 <= numbers[long[0]] < 2100:
            return None
        return _Written((numbers[long[0]], numbers[1 - long[0]], 1), ("ymd",), "month and year")
    orders = [o for o in ORDERS.values() if all(o[i] == "y" for i in long) and all(o[i] == "m" for i in named)]
    form = f"{'name' if named else gap}{long}{named}"
    return _Written(tuple(numbers), tuple(orders), form) if orders else None


def _looks_like_day(text: str) -> bool:
    written = _written(text)
    return written is not None and any(_day(written, order, 50) is not None for order in written.orders)


def _day(written: _Written, order: str, pivot: int) -> int | None:
    """Return days since 1970. A two-digit year from `pivot` on lies in the 1900s."""
    year, month, day = (written.numbers[order.index(part)] for part in "ymd")
    if year < 100:
        year += 1900 if year >= pivot else 2000
    try:
        return date(year, month, day).toordinal() - _EPOCH if year in _YEARS else None
    except ValueError:
        return None


def _pivot(dates: list[_Written], order: str) -> int:
    """Put the turn of the century where it keeps the years together, and no year past 2049."""
    years = sorted({written.numbers[order.index("y")] % 100 for written in dates})
    _, first = max([(years[0] + 100 - years[-1], years[0]), *((b - a, b) for a, b in pairwise(years))])
    if first > years[0]:
        return first
    return 0 if years[-1] >= 50 else 100


def _parse_days(texts: list[str], order: str | None) -> tuple[list[int], str]:
    """Read distinct dates, in the order of the file, as days since 1970.

    Returns them with the name of the order that fits. `order` is a key of `ORDERS`, if the user gave one.
    """
    if any(map(_REPUBLIC.match, texts)):
        # Years before 2011 have two digits, and only the later ones show what they are.
        days, _ = _parse_days([re.sub(r"^\D*(\d{2,3})(?!\d)", _from_republic, text) for text in texts], None)
        return days, "years of the Republic of China"
    dates = _in_one_form(texts)
    orders = dates[0].orders
    if order and len(orders) > 1:
        orders = tuple(candidate for candidate in orders if candidate == ORDERS[order]) or orders
    pivots = {candidate: _pivot(dates, candidate) for candidate in orders}
    readings = {candidate: [_day(written, candidate, pivots[candidate]) for written in dates] for candidate in orders}
    fitting = {
        candidate: [day for day in days if day is not None] for candidate, days in readings.items() if None not in days
    }
    if not fitting:
        best = min(readings, key=lambda candidate: readings[candidate].count(None))
        raise DateProblem(readings[best].index(None), f"is no valid date, read {_name(best)} as the others are")
    if "ymd" in fitting and len(fitting) > 1:
        # With two-digit years, the wrong end for the year scatters the dates over decades.
        tidiest = min(fitting, key=lambda candidate: _scatter(fitting[candidate]))
        fitting = {candidate: days for candidate, days in fitting.items() if (candidate == "ymd") == (tidiest == "ymd")}
    (chosen, days), *others = fitting.items()
    if others and others[0][1] != days:
        position = next(i for i, (a, b) in enumerate(zip(days, others[0][1], strict=True)) if a != b)
        raise DateProblem(
            position,
            "could have the day or the month first, and no date in the column settles it.\n"
            f"Pass {Option('date_format', 'day-first')} or {Option('date_format', 'month-first')}",
        )
    return days, _name(chosen)


def _in_one_form(texts: list[str]) -> list[_Written]:
    found = [_written(text) for text in texts]
    dates = [written for written in found if written]
    if len(dates) < len(found):
        raise DateProblem(
            found.index(None), f"is not a date.\nCorrect it, or give its pattern with {Option('date_format')}"
        )
    forms = [written.form for written in dates]
    usual = mode(forms)
    if (odd := next((i for i, form in enumerate(forms) if form != usual), None)) is not None:
        example = texts[forms.index(usual)]
        raise DateProblem(odd, f"is not written like {example!r}.\nOne date format must fit the whole column")
    return dates


def _scatter(days: list[int]) -> int:
    return sum(abs(b - a) for a, b in pairwise(days))


def _name(order: str) -> str:
    return next(name for name, letters in ORDERS.items() if letters == order)


class Stamps(NamedTuple):
    """A column of times, as it was read.

    Attributes
    ----------
    times : pandas.DatetimeIndex
        In the order of the rows, and with a zone if the source gave offsets.
    written : pandas.DatetimeIndex or None
        The clock times that were written, where the UTC offsets change.
    """

    times: pd.DatetimeIndex
    written: pd.DatetimeIndex | None = None


@lru_cache(maxsize=1 << 12)
def looks_like_time(cell: str) -> bool:
    """Tell whether a cell could be a date, with or without a time, or an epoch."""
    cell = cell.strip()
    if re.fullmatch(r"-?\d{9,19}(\.0+)?", cell):
        return True
    day = re.sub(_DAY_PART, "", cell)
    return _looks_like_day(day) and (day == cell or looks_like_clock(cell[len(day) :].lstrip("T, ")))


def looks_like_month(cell: str) -> bool:
    """Tell whether a number could be a year and a month, as 202103 and 2021.03 are."""
    return re.fullmatch(r"(1[89]|20)\d\d([.,]\d\d?|(0[1-9]|1[0-2])(\.0)?)", cell) is not None


def looks_like_clock(cell: str) -> bool:
    """Tell whether a cell could be a time of day, with or without an offset.

    Parameters
    ----------
    cell : str
        Without a colon it needs six characters, so that 0930 is not taken for one.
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
        times, how = pd.DatetimeIndex(dates), "ISO 8601, or typed"
    else:
        dates = dates.astype(str).str.strip()
        if form == "republic":
            dates, form = "民國" + dates.str.replace(r"^民[國国]", "", regex=True), None
        if form and form not in ORDERS:
            if clocks is not None and "%H" in form:
                dates = dates + " " + clocks.astype(str)
                clocks = None
            (times, written), how = _by_pattern(dates, form), form
        elif re.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", dates.iloc[0]):
            times, how = _from_numbers(dates)
        else:
            (times, written), how = _from_text(dates, form)
    if times.hasnans:
        raise DateProblem(int(np.argmax(times.isna())), "is not a date.\nFill it in, or remove the row")
    if times.min().year < 1678 or times.max().year > 2261:
        raise DateProblem(
            int(times.argmin() if times.min().year < 1678 else times.argmax()),
            "lies outside the years 1678 to 2261.\nCorrect it",
        )
    times = times.as_unit("ns")
    if clocks is None or times.tz is not None:
        return Stamps(times, written), how
    return _combine(times.normalize().asi8, *_parse_clocks(_padded(clocks))), how


def _by_pattern(texts: pd.Series, pattern: str) -> Stamps:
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
    return _combine(wall, np.zeros_like(wall), wall - times.as_unit("ns").asi8)


def _days_and_clocks(texts: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Cut each text in two. Where that is always at the first space, only the distinct parts meet the pattern."""
    import pyarrow as pa
    import pyarrow.compute as pc

    parts = pc.split_pattern(pa.array(texts, pa.large_string()), " ", max_splits=1)
    if pc.min(pc.list_value_length(parts)).as_py() == 2:
        days, clocks = (pc.dictionary_encode(pc.list_element(parts, side)).to_pandas() for side in (0, 1))
        are_clocks = all(re.match(r"\d{1,2}:\d\d|\d{6}", clock) for clock in clocks.cat.categories)
        if are_clocks and not any(re.search(f"{_DAY_PART}|[,\\s]$", day) for day in days.cat.categories):
            return days, clocks
    clock = r"^.*?(?:(?:T|,?\s+)((?:\d{1,2}:\d\d|\d{6}).*))?$"
    return texts.str.replace(_DAY_PART, "", regex=True), texts.str.replace(clock, r"\1", regex=True)


def _from_text(texts: pd.Series, order: str | None) -> tuple[Stamps, str]:
    days_written, clocks = _days_and_clocks(texts)
    codes, distinct = days_written.factorize()
    try:
        days, how = _parse_days(distinct.tolist(), order)
    except DateProblem as problem:
        raise DateProblem(int(np.argmax(codes == problem.position)), str(problem)) from None
    return _combine(np.array(days, dtype=np.int64)[codes] * DAY, *_parse_clocks(clocks)), how


def _from_numbers(texts: pd.Series) -> tuple[pd.DatetimeIndex, str]:
    rounded = texts.str.fullmatch(r"\d([.,]\d{1,6})?[eE]\+?\d+").to_numpy(dtype=bool)
    if rounded.any():
        raise DateProblem(int(rounded.argmax()), "is a time that a spreadsheet has rounded.\nExport the data again")
    digits = texts.str.replace(r"[.,]0+$", "", regex=True)
    numbers = pd.to_numeric(digits.str.replace(",", "."), errors="coerce")
    if numbers.hasnans:
        raise DateProblem(int(numbers.isna().argmax()), "is not a number, as the other dates are.\nCorrect it")
    values = numbers.to_numpy()
    typical = float(np.median(np.abs(values)))
    width = len(str(int(typical)))
    if width in _COMPACT and str(int(typical))[:2] in ("18", "19", "20"):
        times = pd.DatetimeIndex(pd.to_datetime(digits, format=_COMPACT[width], errors="coerce"))
        if width == 8 or not times.hasnans:
            return times.where(digits.str.len().to_numpy() == width), "year-first"
    if width in (4, 6) and int(str(int(typical))[:4]) in _YEARS:
        return _from_periods(digits if width == 6 or digits.str.len().max() == 4 else texts)
    if width in (6, 7) and 1_000_000 < values.max() < 1_400_000:
        in_full = (numbers.astype(np.int64) + _REPUBLIC_EPOCH * 10_000).astype(str)
        return pd.DatetimeIndex(
            pd.to_datetime(in_full, format="%Y%m%d", errors="coerce")
        ), "years of the Republic of China"
    if width == 5:
        # Spreadsheets count days from 1899-12-30, with the time of day as a fraction.
        seconds = np.round((np.where(values < 1e5, values, np.nan) - 25_569) * 86_400)
        return pd.DatetimeIndex(pd.to_datetime(seconds, unit="s")), "spreadsheet day numbers"
    if width < 9:
        raise DateProblem(0, f"is not a date.\nName the date column with {Option('columns', 'date=NAME')}")
    name, size = next((unit for unit in _EPOCH_UNITS.items() if typical * unit[1] < 9e18), ("", 1))
    wrong = (np.abs(values) >= 9e18 / size) | ((np.abs(values) < typical / 500) & (size < _SECOND) & (values.min() > 0))
    if wrong.any():
        raise DateProblem(int(wrong.argmax()), f"is not in {name or 'range'}, as the other times are.\nCorrect it")
    whole = values * size if values.dtype.kind in "iu" else np.round(values * (size / 1000)).astype(np.int64) * 1000
    return pd.DatetimeIndex(whole.astype("M8[ns]"), tz=UTC), f"{name} since 1970"


def _from_periods(texts: pd.Series) -> tuple[pd.DatetimeIndex, str]:
    if texts.str.len().max() == len("2021"):
        return pd.DatetimeIndex(pd.to_datetime(texts, format="%Y", errors="coerce")), "years"
    return _from_months(texts), "year and month"


def _from_months(texts: pd.Series) -> pd.DatetimeIndex:
    """Read 202103 or 2021.03. A spreadsheet writes October as 2021.1, which elsewhere is January, or a quarter."""
    years, months = texts.str[:4], texts.str[4:].str.lstrip(".,")
    if months.str.startswith("0").any():
        months = months.str.ljust(2, "0")
    elif (months == "1").any() and not (months.isin(list("56789")).any() and (months == "10").any()):
        cause = f"could be January, October or a quarter.\nWrite the dates as 2021-01, or give {Option('date_format')}"
        raise DateProblem(int((months == "1").argmax()), cause)
    times = pd.DatetimeIndex(pd.to_datetime(years + "-" + months, format="%Y-%m", errors="coerce"))
    if times.hasnans:
        raise DateProblem(int(times.isna().argmax()), "is not a year and a month.\nWrite the dates as 2021-01-31")
    return times


def _padded(clocks: pd.Series) -> pd.Series:
    """Put back the zeros that a time such as 093000 loses when it is stored as a number."""
    clocks = clocks.astype(str).str.strip()
    if not clocks.str.isdigit().all():
        return clocks.str.replace(r"^(?:\d{4}-\d\d-\d\d[T ]|0 days )", "", regex=True)
    longest = int(clocks.str.len().max())
    return clocks.str.zfill(2) + "00" if longest <= 2 else clocks.str.zfill(4 if longest <= 4 else 6)


def _parse_clocks(clocks: pd.Series) -> tuple[Ints, Ints]:
    """Return each time of day and its offset from UTC, in nanoseconds."""
    codes, distinct = clocks.factorize()
    parsed = [_clock(text) for text in distinct]
    if None in parsed:
        raise DateProblem(int(np.argmax(codes == parsed.index(None))), "has no valid time of day.\nCorrect it")
    table = np.array(parsed, dtype=np.int64)
    return table[codes, 0], table[codes, 1]


def _clock(text: str) -> tuple[int, int] | None:
    match = _CLOCK.fullmatch(text or "00:00")
    if match is None:
        return None
    hour, minute, second = (int(match[i] or match[i + 3] or 0) for i in (1, 2, 3))
    fraction, half, utc, sign, hours, minutes, zone = match.groups("")[6:]
    if half:
        hour = hour % 12 + 12 * (half.lower() == "p")
    if minute > 59 or second > 59 or hour * 3600 + minute * 60 + second > 86_400:
        return None
    offset = _NO_OFFSET
    if utc or sign or zone.upper() in _ZONE_HOURS:
        shift = int(f"{sign}{int(hours or 0) * 60 + int(minutes or 0)}") + 60 * _ZONE_HOURS.get(zone.upper(), 0)
        offset = shift * 60 * _SECOND
    return (hour * 3600 + minute * 60 + second) * _SECOND + int(fraction.ljust(9, "0")), offset


def _combine(days: Ints, clocks: Ints, offsets: Ints) -> Stamps:
    """Join days, times of day and offsets. Daily bars keep the date that was written."""
    wall = days + clocks
    naive, written = offsets == _NO_OFFSET, pd.DatetimeIndex(wall.astype("M8[ns]"))
    if naive.all() or (np.ptp(offsets) and is_daily(np.unique(wall))):
        return Stamps(written if naive.any() else written.tz_localize(market_zone(offsets.min() / (3600 * _SECOND))))
    if naive.any():
        odd = int(np.argmax(naive != naive[0]))
        raise DateProblem(odd, "differs from the times above in having a UTC offset or not.\nWrite them all alike")
    # Offsets do not name a zone. That of the earliest bar serves, so that appending data changes nothing.
    zone = timezone(timedelta(microseconds=int(offsets[np.argmin(wall)]) // 1000))
    times = pd.DatetimeIndex((wall - offsets).astype("M8[ns]"), tz=UTC).tz_convert(zone)
    return Stamps(times, written if np.ptp(offsets) else None)
