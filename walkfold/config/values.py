"""Parsers for option values, which arrive as command-line text, TOML values or Python objects."""

import ast
import codecs
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from itertools import islice
from numbers import Integral, Real
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np
from pydantic import ConfigDict, Field, PlainValidator, TypeAdapter, ValidationError

from walkfold.config.references import is_reference
from walkfold.errors import ConfigError, Option, suggestion

MAX_ARMA_ORDER = 20
EVERY_SERIES = "*"
UNSET = "none"
"""Exempts one symbol from the value that an option has for the others."""

COLUMN_ROLES = ("date", "time", "symbol", "open", "high", "low", "close", "adj_close", "volume", "dividend", "split")
_SPAN_WORDS = {
    (1, "s"): "s sec second seconds",
    (1, "min"): "m min minute minutes",
    (1, "h"): "h hour hours hourly",
    (1, "d"): "d day days daily",
    (1, "w"): "w wk week weeks weekly",
    (1, "mo"): "mo me month months monthly",
    (3, "mo"): "q qe quarter quarters quarterly",
}
_YEARS = range(1678, 2262)


@dataclass(frozen=True)
class Order:
    """The ARIMA orders to choose from.

    Attributes
    ----------
    p, q : tuple of int
        The autoregressive and moving-average orders, each rising without gaps.
    d : int or None
        How many times to difference. None where unit-root tests settle it.
    """

    p: tuple[int, ...]
    d: int | None
    q: tuple[int, ...]

    def __str__(self) -> str:
        return f"{show_range(self.p)},{'auto' if self.d is None else self.d},{show_range(self.q)}"


@dataclass(frozen=True)
class Span:
    """A length of bar.

    Attributes
    ----------
    count : int
        How many units, at least 1.
    unit : str
        ``s``, ``min``, ``h``, ``d``, ``w`` or ``mo``.
    """

    count: int
    unit: str

    def __str__(self) -> str:
        return f"{self.count}{self.unit}"


def parse_resample(value: Any) -> Span:
    """Read a span as it is written for yfinance, for pandas or in words. A capital M is a month.

    Parameters
    ----------
    value : str or Span
        Such as ``15min``, ``1wk`` or ``quarterly``.
    """
    match = re.fullmatch(r"([1-9]\d{0,3})?\s*([A-Za-z]+)", str(value).strip())
    if match:
        word = "mo" if match[2] == "M" else match[2].lower()
        for (size, unit), words in _SPAN_WORDS.items():
            if word in words.split():
                return Span(int(match[1] or 1) * size, unit)
    raise ValueError("give a number and a unit: s, min, h, d, w or mo, as in 15min or 1w")


def parse_splits(value: Any) -> dict[str, float]:
    """Read splits as new shares for each old one, by ``[SYMBOL@]DATE``.

    Parameters
    ----------
    value : str, list of str or mapping
        ``[SYMBOL@]DATE=NEW:OLD`` texts, or a mapping of their two sides. OLD is 1 if it is left out.
    """
    splits = {}
    for key, ratio in _pairs(value, "2024-10-28=2:1").items():
        symbol, at, day = key.rpartition("@")
        match = re.fullmatch(r"(\d+\.?\d*)(?:[:/](\d+\.?\d*))?", ratio)
        if not match or not float(match[1]) * float(match[2] or 1) or len(parse_moment(day)) < 10:
            raise ValueError("give the first day that trades split, and new:old shares, as in 2024-10-28=2:1")
        splits[symbol + at + parse_moment(day)[:10]] = float(match[1]) / float(match[2] or 1)
    return splits


def parse_drop(value: Any) -> tuple[str, ...]:
    """Read the bars to leave out, as ``[SYMBOL@]DATE`` texts in ISO 8601.

    Parameters
    ----------
    value : str, date or list
        A text may hold several, with commas between. A date may have a time.
    """
    parts = (text.rpartition("@") for text in _listed(value))
    return tuple(symbol + at + parse_moment(moment) for symbol, at, moment in parts)


def parse_delay(value: Any) -> int | dict[str, int]:
    """Read delays as one number for every series, or as a number for each name.

    Parameters
    ----------
    value : int, str, list or mapping
        ``[NAME=]PERIODS`` texts, or a mapping of their two sides. Periods run from 0 to 999.
    """
    # A name may hold an equals sign itself, as Yahoo's ES=F does.
    pairs = value.items() if isinstance(value, Mapping) else [text.rpartition("=")[::2] for text in _listed(value)]
    delays = {str(name).strip() or EVERY_SERIES: str(periods).strip() for name, periods in pairs}
    if not delays or not all(re.fullmatch(r"[0-9]{1,3}", periods) for periods in delays.values()):
        raise ValueError("give a whole number of periods from 0 to 999, for all series or as NAME=PERIODS")
    if list(delays) == [EVERY_SERIES]:
        return int(delays[EVERY_SERIES])
    return {name: int(periods) for name, periods in delays.items()}


def per_symbol(kind: Any, **limits: float) -> PlainValidator:
    """Make the validator of an option that takes one value, or ``SYMBOL=VALUE`` for each. `for_symbol` reads it."""

    @cache
    def adapter() -> TypeAdapter[Any]:
        bounds: Any = limits
        return TypeAdapter(Annotated[kind, Field(**bounds)], config=ConfigDict(allow_inf_nan=False))

    def parse(value: Any) -> Any:
        try:
            values = {
                name: UNSET if one in (UNSET, None) and name != EVERY_SERIES else adapter().validate_python(one)
                for name, one in _by_symbol(value).items()
            }
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"]) from None
        return values[EVERY_SERIES] if list(values) == [EVERY_SERIES] else values

    return PlainValidator(parse)


def _by_symbol(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {str(name): one for name, one in value.items()}
    values: dict[str, Any] = {}
    for item in value if isinstance(value, list | tuple) else [value]:
        # A name may hold an equals sign itself, as Yahoo's ES=F does.
        pairs = [part.rpartition("=")[::2] for part in item.split(",")] if isinstance(item, str) else [("", item)]
        named = {name.strip() or EVERY_SERIES: one.strip() if name else one for name, one in pairs}
        if len(named) < len(pairs):
            raise ValueError("give one value, with a point for decimals, or SYMBOL=VALUE once for each symbol")
        values |= named
    return values


def parse_rate(value: Any) -> Any:
    """Read a rate of interest. Anything but a number is a source of data, and is left as it is."""
    is_number = isinstance(value, str) and re.fullmatch(r"\s*([-+]?[\d.,]+([eE][-+]?\d+)?\s*%?|nan|inf)\s*", value)
    if not (is_number or isinstance(value, Real)):
        return value
    with suppress(ValueError):
        if -1 < float(value) < 1:
            return float(value)
    raise ValueError("it must be a yearly fraction greater than -1 and less than 1, such as 0.04 for 4%, or a file")


def parse_range(value: Any, lowest: int, highest: int) -> tuple[int, ...]:
    """Read whole numbers, and return them sorted and without repeats.

    Parameters
    ----------
    value : int, str or iterable
        Such as ``5``, ``"1-10"``, ``"1,2,5"``, a list or a range.
    lowest, highest : int
        The limits, both allowed.
    """
    advice = f"give a whole number from {lowest} to {highest}, a range such as 1-3, or a list such as 1,2,5"
    if isinstance(value, str):
        value = value.split(",")
    parts = value if isinstance(value, Iterable) else [value]
    numbers: set[int] = set()
    for part in parts:
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", str(part))
        if not match or not lowest <= int(match[1]) <= int(match[2] or match[1]) <= highest:
            raise ValueError(advice)
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    if not numbers:
        raise ValueError(advice)
    return tuple(sorted(numbers))


def show_range(numbers: tuple[int, ...]) -> str:
    """Write numbers as `parse_range` reads them: ``1-3``, or with gaps ``1,2,5``."""
    if len(numbers) > 1 and _is_unbroken(numbers):
        return f"{numbers[0]}-{numbers[-1]}"
    return ",".join(map(str, numbers))


def _is_unbroken(numbers: tuple[int, ...]) -> bool:
    return numbers[-1] - numbers[0] + 1 == len(numbers)


def parse_order(value: Any) -> Order:
    """Read the ARIMA orders to choose from.

    Parameters
    ----------
    value : str, iterable or Order
        ``"3,1,1"``, ``"0-2,auto,0-2"`` or a tuple of the three parts.
    """
    if isinstance(value, Order):
        return value
    if not isinstance(value, Iterable):
        raise ValueError(
            "an order has three parts, p,d,q. optstrategy splits a tuple into one run for each part, "
            'so there write order="1,1,0" or order=[(1, 1, 0)]'
        )
    parts = value.strip("()[] ").split(",") if isinstance(value, str) else list(islice(value, 4))
    if len(parts) != 3:
        raise ValueError("an order has three parts, p,d,q, such as 3,1,1 or 0-2,auto,0-2")
    d = str(parts[1]).strip()
    if d not in ("0", "1", "2", "auto"):
        raise ValueError("d must be 0, 1, 2 or auto")
    p, q = (parse_range(part, 0, MAX_ARMA_ORDER) for part in (parts[0], parts[2]))
    if not (_is_unbroken(p) and _is_unbroken(q)):
        raise ValueError("p and q must each be one number or a range without gaps")
    return Order(p, None if d == "auto" else int(d), q)


def parse_moment(value: Any) -> str:
    """Read a year, month, date or time as ISO 8601 text. Other forms could mean two dates.

    Parameters
    ----------
    value : str, int, date or datetime
        Such as ``2020``, ``2020-09``, ``2020-09-30`` or ``2020-09-30T14:30``, in the years 1678 to 2261.
    """
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        if re.fullmatch(r"\d{4}(-\d\d)?", text):
            moment = date.fromisoformat((text + "-01-01")[:10])
        else:
            moment = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
            text = moment.isoformat()
    except ValueError:
        raise ValueError("write a date as 2020-09-30, or a time as 2020-09-30T14:30") from None
    if moment.year not in _YEARS:
        raise ValueError(f"the year must be from {_YEARS[0]} to {_YEARS[-1]}")
    return text


def parse_symbols(value: Any) -> tuple[str, ...]:
    """Read symbols in the order given, without repeats."""
    symbols = tuple(dict.fromkeys(_listed(value)))
    if not symbols:
        raise ValueError("name at least one symbol")
    return symbols


def parse_features(value: Any) -> tuple[Any, ...]:
    """Read a list of features. The word ``none`` is an empty one.

    Parameters
    ----------
    value : str, object or list
        Texts may hold several, with commas between. Functions and backtrader's lines stay as they are.
    """
    features: list[Any] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        features += [text for text in _listed(item) if text != "none"] if isinstance(item, str) else [item]
    return tuple(features)


def parse_seasonal(value: Any) -> tuple[int, int, int, int]:
    """Read ARIMA's seasonal part."""
    text = value.strip("()[] ") if isinstance(value, str) else ",".join(_listed(value))
    match = re.fullmatch(r"([0-2]), *([01]), *([0-2]), *(\d{1,2})", text)
    if not match or not 2 <= int(match[4]) <= 60:
        raise ValueError("write P,D,Q,S, as in 0,1,1,12, with P and Q up to 2, D up to 1 and S from 2 to 60")
    return int(match[1]), int(match[2]), int(match[3]), int(match[4])


def parse_rebalance(value: Any) -> int | str:
    """Read how often weights may change."""
    if re.fullmatch(r"[1-9]\d{0,8}", str(value)):
        return int(value)
    if value not in ("weekly", "monthly"):
        raise ValueError("give a number of bars, weekly or monthly")
    return str(value)


def parse_patience(value: Any) -> int | str:
    """Read how long a weight may stand."""
    return _bars_or("never", value)


def parse_band(value: Any) -> float | str:
    """Read the no-trade band."""
    if value == "none":
        return "none"
    with suppress(TypeError, ValueError):
        if not isinstance(value, bool) and 0 <= float(value) < 1:
            return float(value)
    raise ValueError("give a fraction of the target from 0 up to 1, such as 0.1 for 10%, or none")


def parse_cooldown(value: Any) -> int | str:
    """Read how long a side stays closed after an exit."""
    return _bars_or("signal", value)


def _bars_or(word: str, value: Any) -> int | str:
    if value == word:
        return word
    if not re.fullmatch(r"\d{1,10}", str(value)):
        raise ValueError(f"give a number of bars, or {word}")
    return int(value)


def parse_hedges(value: Any) -> tuple[str, ...]:
    """Read the hedges that a pair chooses from."""
    hedges = tuple(_listed(value))
    if not hedges or set(hedges) - {"static", "rolling", "random-walk"}:
        raise ValueError("list some of static, rolling and random-walk")
    return hedges


def parse_columns(value: Any) -> dict[str, str]:
    """Read the name or number of each role's column.

    Parameters
    ----------
    value : str, list of str or mapping
        ``ROLE=NAME`` texts, or a mapping of their two sides. The roles are in `COLUMN_ROLES`.
    """
    columns = {role.lower().replace("-", "_"): name for role, name in _pairs(value, "close=Last").items()}
    for role in columns:
        if role not in COLUMN_ROLES:
            raise ValueError(f"the roles are {', '.join(COLUMN_ROLES)}.{suggestion(role, COLUMN_ROLES)}")
    return columns


def parse_encoding(value: Any) -> str:
    """Check that Python knows a text encoding, and return its usual name."""
    try:
        "a".encode(str(value))
    except (LookupError, ValueError):
        raise ValueError("give an encoding such as utf-8, cp1252, shift-jis, cp949, big5 or gbk.") from None
    return codecs.lookup(str(value)).name


def parse_zone(value: Any) -> str:
    """Check that a time zone is known, and return its name."""
    try:
        return ZoneInfo(str(value)).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        near = suggestion(str(value), available_timezones())
        raise ValueError(f"name a time zone such as UTC or America/New_York.{near}") from None


def _listed(value: Any) -> list[str]:
    texts = value if isinstance(value, list | tuple) else [value]
    return [part.strip() for text in texts for part in str(text).split(",") if part.strip()]


def _pairs(value: Any, example: str) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {str(key): str(setting) for key, setting in value.items()}
    pairs = [text.partition("=") for text in _listed(value)]
    if not all(key and setting for key, _, setting in pairs):
        raise ValueError(f"write it as {example}")
    return {key.strip(): setting.strip() for key, _, setting in pairs}


def name_or_own(*names: str) -> Callable[[Any], Any]:
    """Make a parser for a built-in name, a reference to the user's code, or a Python object."""

    def parse(value: Any) -> Any:
        if isinstance(value, str | int | float | list) and not (value in names or is_reference(str(value))):
            choices = f"choose from {', '.join(names)}, or " if names else ""
            hint = (
                f" For several, use compare with {Option('models')}, or sweep with {Option('grid')}."
                if "," in str(value)
                else suggestion(str(value), names)
            )
            raise ConfigError(f"{choices}name your own as path.py:Name or module:Name.{hint}")
        return value

    return parse


def parse_refit(value: Any) -> Any:
    """Read a number of bars, a calendar name, or the user's own schedule.

    Parameters
    ----------
    value : int, str or object
        A whole number from 1; weekly, monthly, quarterly, never, drift or auto; a reference; or a schedule.
    """
    if isinstance(value, Integral | float | str) and re.fullmatch(r"-?[\d.]+", str(value)):
        if not str(value).isdecimal() or int(value) < 1:
            raise ValueError("a number of bars must be whole and at least 1; for a single fit use never")
        return int(value)
    try:
        return name_or_own("weekly", "monthly", "quarterly", "never", "drift", "auto")(value)
    except ConfigError as error:
        raise ConfigError(f"give a number of bars, {error.message}") from None


def parse_models(value: Any) -> tuple[dict[str, Any], ...]:
    """Read a list of models as a dict of options for each.

    Parameters
    ----------
    value : str, mapping, object or list of those
        ``"ar,poly"``, ``"ar lags=1-4; arima"``, dicts of options that have ``model``, or the models themselves.
    """
    specs: list[dict[str, Any]] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, str):
            specs += [_model_spec(text) for text in re.split(";" if "=" in item else "[;,]", item) if text.strip()]
        else:
            specs.append(dict(item) if isinstance(item, Mapping) else {"model": item})
    if not specs or not all("model" in spec for spec in specs):
        raise ValueError('name each model, as in "ar,poly" or "ar lags=1-4; arima order=3,1,1"')
    return tuple(specs)


def _model_spec(text: str) -> dict[str, Any]:
    model, *words = re.split(r"\s+(?=[\w-]+=)", text.strip())
    spec: dict[str, Any] = {"model": model}
    for key, _, value in (word.partition("=") for word in words):
        spec[key.replace("-", "_")] = [*spec.get(key, ()), value] if key == "params" else value
    return spec


def parse_params(value: Any) -> dict[str, Any]:
    """Read a value, or a list of values, for each name.

    Parameters
    ----------
    value : str, list of str or mapping
        ``NAME=VALUE,VALUE`` or ``A=1,B=2`` texts, or a mapping. Text that is a Python literal becomes its value.
    """
    if isinstance(value, Mapping):
        return {str(name): _param_values(values) for name, values in value.items()}
    texts = value if isinstance(value, list | tuple) else [value]
    parts = (part for text in texts for part in re.split(r"[,\s]\s*(?=[A-Za-z_]\w*=)(?![^(]*\))", str(text).strip()))
    pairs = [part.partition("=") for part in parts]
    if not all(name and values for name, _, values in pairs):
        raise ValueError("write NAME=VALUE or NAME=VALUE,VALUE, such as alpha=1,10,100")
    return {name.strip(): _typed_values(values) for name, _, values in pairs}


def _typed_values(text: str) -> Any:
    values = _literal(f"[{text}]")
    if isinstance(values, str):
        values = [_literal(part.strip()) for part in text.split(",")]
    return values[0] if len(values) == 1 else values


def _param_values(values: Any) -> Any:
    if isinstance(values, list | tuple | range | np.ndarray):
        return [_literal(value) for value in values]
    return _literal(values)


def _literal(value: Any) -> Any:
    """Turn text such as ``"None"`` or ``"(8, 8)"``, which TOML has no type for, into its value."""
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return value
