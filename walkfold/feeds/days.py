"""The date part of a time stamp. One format must fit the whole column."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cache
from itertools import pairwise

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
ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
_EPOCH = date(1970, 1, 1).toordinal()
# pandas counts nanoseconds, which reach only this far.
_YEARS = range(1678, 2262)


class DateProblem(Exception):
    """A column of dates cannot be read. `position` is that of the text to blame."""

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
def _month(word: str) -> int | None:
    """Return the month that a name or its beginning stands for, in any known language."""
    start = _unaccented(word)
    found = {n for n, names in enumerate(_MONTHS, 1) for name in names.split() if _unaccented(name).startswith(start)}
    return found.pop() if len(found) == 1 else None


def _written(text: str) -> _Written | None:
    text = _FILLER.sub("", text.strip()).strip().removesuffix("日")
    if re.fullmatch(r"(19|20)\d{6}", text):
        return _Written((int(text[:4]), int(text[4:6]), int(text[6:])), ("ymd",), "yyyymmdd")
    parts = _PARTS.findall(text)
    if "".join(map("".join, parts)) != text or len(parts) not in (2, 3):
        return None
    words = [word for word, _ in parts]
    named = [i for i, word in enumerate(words) if not word.isdigit()]
    numbers = [int(word) if word.isdigit() else _month(word) or 0 for word in words]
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


def looks_like_day(text: str) -> bool:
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
    return first if first > years[0] else 0 if years[-1] >= 50 else 100


def parse_days(texts: list[str], order: str | None) -> tuple[list[int], str]:
    """Read distinct dates, in the order of the file, as days since 1970.

    Returns them with the name of the order that fits. `order` is a key of `ORDERS`, if the user gave one.
    """
    dates = _in_one_form(texts)
    orders = dates[0].orders
    if order and len(orders) > 1:
        orders = tuple(one for one in orders if one == ORDERS[order]) or orders
    pivots = {one: _pivot(dates, one) for one in orders}
    readings = {one: [_day(written, one, pivots[one]) for written in dates] for one in orders}
    fitting = {one: [day for day in days if day is not None] for one, days in readings.items() if None not in days}
    if not fitting:
        best = min(readings, key=lambda one: readings[one].count(None))
        raise DateProblem(readings[best].index(None), f"is no valid date, read {_name(best)} as the others are")
    if "ymd" in fitting and len(fitting) > 1:
        # With two-digit years, the wrong end for the year scatters the dates over decades.
        tidiest = min(fitting, key=lambda one: _scatter(fitting[one]))
        fitting = {one: days for one, days in fitting.items() if (one == "ymd") == (tidiest == "ymd")}
    (chosen, days), *others = fitting.items()
    if others and others[0][1] != days:
        position = next(i for i, (a, b) in enumerate(zip(days, others[0][1], strict=True)) if a != b)
        raise DateProblem(
            position,
            "could have the day or the month first, and no date in the column settles it.\n"
            "Pass --date-format day-first or --date-format month-first",
        )
    return days, _name(chosen)


def _in_one_form(texts: list[str]) -> list[_Written]:
    found = [_written(text) for text in texts]
    dates = [written for written in found if written]
    if len(dates) < len(found):
        raise DateProblem(found.index(None), "is not a date.\nCorrect it, or give its pattern with --date-format")
    forms = [written.form for written in dates]
    usual = Counter(forms).most_common(1)[0][0]
    if (odd := next((i for i, form in enumerate(forms) if form != usual), None)) is not None:
        example = texts[forms.index(usual)]
        raise DateProblem(odd, f"is not written like {example!r}.\nOne date format must fit the whole column")
    return dates


def _scatter(days: list[int]) -> int:
    return sum(abs(b - a) for a, b in pairwise(days))


def _name(order: str) -> str:
    return next(name for name, letters in ORDERS.items() if letters == order)
