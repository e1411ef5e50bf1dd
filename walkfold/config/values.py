"""Parsers for option values, which arrive as command-line text, TOML values or Python objects."""

import ast
import codecs
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from itertools import islice
from numbers import Integral, Real
from os import PathLike
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np
from pydantic import ConfigDict, Field, PlainValidator, TypeAdapter, ValidationError

from walkfold.config.references import is_reference, only_strategy
from walkfold.errors import ConfigError, Option, suggestion

MAX_ARMA_ORDER = 20
EVERY_SERIES = "*"
UNSET = "none"
"""Exempts one symbol from the value that an option has for the others."""
DATE_LENGTH = len("2020-01-31")

SIZERS = ("fixed", "percent")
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
# The whole years that a timestamp in nanoseconds can hold.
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
        d = "auto" if self.d is None else self.d
        return f"{show_range(self.p)},{d},{show_range(self.q)}"


@dataclass(frozen=True)
class Span:
    """A length of bar: `count` times a `unit` of ``s``, ``min``, ``h``, ``d``, ``w`` or ``mo``."""

    count: int
    unit: str

    def __str__(self) -> str:
        return f"{self.count}{self.unit}"


def parse_resample(value: Any) -> Span:
    """Read a span as yfinance, pandas or words give it: ``15min``, ``1wk``, ``quarterly``. A capital M is a month."""
    match = re.fullmatch(r"(?P<count>[1-9]\d{0,3})?\s*(?P<word>[A-Za-z]+)", str(value).strip())
    if match:
        count = int(match["count"] or 1)
        word = "mo" if match["word"] == "M" else match["word"].lower()
        for (size, unit), words in _SPAN_WORDS.items():
            if word in words.split():
                return Span(count * size, unit)
    raise ValueError("give a number and a unit: s, min, h, d, w or mo, as in 15min or 1w")


def parse_splits(value: Any) -> dict[str, float]:
    """Read splits as new shares for each old one, by ``[SYMBOL@]DATE``.

    They are ``[SYMBOL@]DATE=NEW:OLD`` texts, or a mapping of their two sides. OLD is 1 if it is left out.
    """
    advice = "give the first day that trades split, and new:old shares, as in 2024-10-28=2:1"
    splits = {}
    for key, ratio in _pairs(value, "2024-10-28=2:1", split=str.rpartition).items():
        symbol, at, day = key.rpartition("@")
        match = re.fullmatch(r"(?P<new>\d+\.?\d*)(?:[:/](?P<old>\d+\.?\d*))?", ratio)
        if not match:
            raise ValueError(advice)
        new_shares = float(match["new"])
        old_shares = float(match["old"] or 1)
        if new_shares * old_shares == 0:
            raise ValueError(advice)
        moment = parse_moment(day)
        if len(moment) < DATE_LENGTH:
            raise ValueError(advice)
        splits[symbol + at + moment[:DATE_LENGTH]] = new_shares / old_shares
    return splits


def parse_drop(value: Any) -> tuple[str, ...]:
    """Read the bars to leave out, as ``[SYMBOL@]DATE`` texts in ISO 8601. A date may have a time."""
    parts = (text.rpartition("@") for text in _listed(value))
    return tuple(symbol + at + parse_moment(moment) for symbol, at, moment in parts)


def parse_delay(value: Any) -> int | dict[str, int]:
    """Read ``[NAME=]PERIODS`` texts, or a mapping, as one delay for every series or as a delay for each name."""
    pairs = value.items() if isinstance(value, Mapping) else map(_name_and_value, _listed(value))
    delays = {str(name).strip() or EVERY_SERIES: str(periods).strip() for name, periods in pairs}
    if not delays or not all(re.fullmatch(r"[0-9]{1,3}", periods) for periods in delays.values()):
        raise ValueError("give a whole number of periods from 0 to 999, for all series or as NAME=PERIODS")
    if list(delays) == [EVERY_SERIES]:
        return int(delays[EVERY_SERIES])
    return {name: int(periods) for name, periods in delays.items()}


def per_symbol(kind: Any, or_name: bool = False, **limits: float) -> PlainValidator:
    """Make the validator of an option that takes one value, or ``SYMBOL=VALUE`` for each. `for_symbol` reads it.

    With `or_name`, a value may be the name of a column or an input instead.
    """

    @cache
    def adapter() -> TypeAdapter[Any]:
        bounds: Any = limits
        return TypeAdapter(Annotated[kind, Field(**bounds)], config=ConfigDict(allow_inf_nan=False))

    def validate(symbol: str, setting: Any) -> Any:
        if setting in (UNSET, None) and symbol != EVERY_SERIES:
            return UNSET
        if or_name and is_name(setting):
            return setting.strip()
        try:
            return adapter().validate_python(setting)
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"]) from None

    def parse(value: Any) -> Any:
        settings = {symbol: validate(symbol, setting) for symbol, setting in _by_symbol(value).items()}
        if list(settings) == [EVERY_SERIES]:
            return settings[EVERY_SERIES]
        return settings

    return PlainValidator(parse)


def is_name(setting: Any) -> bool:
    """Tell the name of a column from a number, and from a word that is meant as one."""
    if not isinstance(setting, str) or setting.strip().lower() in (UNSET, "nan", "inf", "infinity"):
        return False
    return re.match(r"\s*\^?[^\W\d]", setting) is not None


def _by_symbol(value: Any) -> dict[str, Any]:
    """Return each symbol's setting, not yet validated. One without a symbol goes under `EVERY_SERIES`."""
    if isinstance(value, Mapping):
        return {str(symbol): setting for symbol, setting in value.items()}
    settings: dict[str, Any] = {}
    for item in _as_sequence(value):
        if isinstance(item, str):
            settings |= _text_by_symbol(item)
        else:
            settings[EVERY_SERIES] = item
    return settings


def _text_by_symbol(text: str) -> dict[str, str]:
    """Read ``[SYMBOL=]VALUE`` settings with commas between. A decimal comma shows as a repeat, and is refused."""
    settings = {}
    for name, setting in map(_name_and_value, text.split(",")):
        symbol = name.strip() or EVERY_SERIES
        if symbol in settings:
            raise ValueError("give one value, with a point for decimals, or SYMBOL=VALUE once for each symbol")
        settings[symbol] = setting.strip() if name else setting
    return settings


def _name_and_value(text: str) -> tuple[str, str]:
    """Split ``[NAME=]VALUE`` at its last equals sign, since a name may hold one itself, as Yahoo's ES=F does."""
    name, _, value = text.rpartition("=")
    return name, value


def parse_rate(value: Any) -> Any:
    """Read a rate of interest. Anything but a number is a source of data, and is left as it is."""
    # This also matches 4% and 0,04, which must be refused as numbers and not looked for as files.
    number = r"\s*([-+]?[\d.,]+([eE][-+]?\d+)?\s*%?|nan|inf)\s*"
    is_number = isinstance(value, Real) or (isinstance(value, str) and re.fullmatch(number, value) is not None)
    if not is_number:
        return value
    with suppress(ValueError):
        if -1 < float(value) < 1:
            return float(value)
    raise ValueError("it must be a yearly fraction greater than -1 and less than 1, such as 0.04 for 4%, or a file")


def parse_range(value: Any, lowest: int, highest: int) -> tuple[int, ...]:
    """Read whole numbers from `lowest` to `highest`, and return them sorted and without repeats.

    They may be written as ``5``, ``"1-10"``, ``"1,2,5"``, a list or a range.
    """
    advice = f"give a whole number from {lowest} to {highest}, a range such as 1-3, or a list such as 1,2,5"
    if isinstance(value, str):
        value = value.split(",")
    parts = value if isinstance(value, Iterable) else [value]
    numbers: set[int] = set()
    for part in parts:
        match = re.fullmatch(r"\s*(?P<first>\d{1,9})\s*(?:-\s*(?P<last>\d{1,9})\s*)?", str(part))
        if not match:
            raise ValueError(advice)
        first = int(match["first"])
        last = int(match["last"] or first)
        if not lowest <= first <= last <= highest:
            raise ValueError(advice)
        numbers.update(range(first, last + 1))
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
    """Read the ARIMA orders to choose from: ``"3,1,1"``, ``"0-2,auto,0-2"`` or a tuple of the three parts."""
    if isinstance(value, Order):
        return value
    if not isinstance(value, Iterable):
        raise ValueError(
            "an order has three parts, p,d,q. optstrategy splits a tuple into one run for each part, "
            'so there write order="1,1,0" or order=[(1, 1, 0)]'
        )
    if isinstance(value, str):
        value = value.strip("()[] ").split(",")
    # An iterator may be endless, and a fourth part is enough to have it refused.
    parts = list(islice(value, 4))
    if len(parts) != 3:
        raise ValueError("an order has three parts, p,d,q, such as 3,1,1 or 0-2,auto,0-2")
    ar_orders, differences, ma_orders = parts
    d = str(differences).strip()
    if d not in ("0", "1", "2", "auto"):
        raise ValueError("d must be 0, 1, 2 or auto")
    p = parse_range(ar_orders, 0, MAX_ARMA_ORDER)
    q = parse_range(ma_orders, 0, MAX_ARMA_ORDER)
    if not (_is_unbroken(p) and _is_unbroken(q)):
        raise ValueError("p and q must each be one number or a range without gaps")
    return Order(p, None if d == "auto" else int(d), q)


def parse_moment(value: Any) -> str:
    """Read a year, month, date or time as ISO 8601 text, such as ``2020``, ``2020-09`` or ``2020-09-30T14:30``.

    Other forms are refused, since they could mean two dates.
    """
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        if re.fullmatch(r"\d{4}(-\d\d)?", text):
            # A year or a month is checked by its first day, and stays as it was written.
            moment = date.fromisoformat((text + "-01-01")[:DATE_LENGTH])
        else:
            moment = date.fromisoformat(text) if len(text) <= DATE_LENGTH else datetime.fromisoformat(text)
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

    A text may hold several, with commas between. Functions and backtrader's lines stay as they are.
    """
    features: list[Any] = []
    for item in _as_sequence(value):
        if isinstance(item, str):
            features += [text for text in _listed(item) if text != "none"]
        else:
            features.append(item)
    return tuple(features)


def parse_seasonal(value: Any) -> tuple[int, int, int, int]:
    """Read ARIMA's seasonal part."""
    text = value.strip("()[] ") if isinstance(value, str) else ",".join(_listed(value))
    match = re.fullmatch(r"([0-2]), *([01]), *([0-2]), *(?P<season>\d{1,2})", text)
    if not match or not 2 <= int(match["season"]) <= 60:
        raise ValueError("write P,D,Q,S, as in 0,1,1,12, with P and Q up to 2, D up to 1 and S from 2 to 60")
    p, d, q, season = map(int, match.groups())
    return p, d, q, season


def parse_rebalance(value: Any) -> int | str:
    """Read how often weights may change."""
    if re.fullmatch(r"[1-9]\d{0,8}", str(value)):
        return int(value)
    if value not in ("weekly", "monthly"):
        raise ValueError("give a number of bars, weekly or monthly")
    return str(value)


def parse_patience(value: Any) -> int | str:
    """Read for how many bars a position is held against its forecast, or without one."""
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
    """Read the name or number of the column for each of `COLUMN_ROLES`, from ``ROLE=NAME`` texts or a mapping."""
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
        hint = suggestion(str(value), available_timezones())
        raise ValueError(f"name a time zone such as UTC or America/New_York.{hint}") from None


def _as_sequence(value: Any) -> Sequence[Any]:
    """Return a list or a tuple as it is, and anything else as a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _listed(value: Any) -> list[str]:
    """Split a text, or each of several, at its commas."""
    parts = (part.strip() for text in _as_sequence(value) for part in str(text).split(","))
    return [part for part in parts if part]


def _pairs(
    value: Any, example: str, split: Callable[[str, str], tuple[str, str, str]] = str.partition
) -> dict[str, str]:
    """Read ``KEY=VALUE`` texts, or a mapping. An error shows the `example`.

    Where the key may hold an equals sign, as Yahoo's ES=F does, `split` must cut at the last.
    """
    if isinstance(value, Mapping):
        return {str(key): str(setting) for key, setting in value.items()}
    pairs = [split(text, "=") for text in _listed(value)]
    if not all(key and setting for key, _, setting in pairs):
        raise ValueError(f"write it as {example}")
    return {key.strip(): setting.strip() for key, _, setting in pairs}


def name_or_own(*names: str) -> Callable[[Any], Any]:
    """Make a parser for a built-in name, a reference to the user's code, or a Python object."""

    def parse(value: Any) -> Any:
        is_object = not isinstance(value, str | int | float | list)
        if is_object or value in names or is_reference(str(value)):
            return value
        choices = f"choose from {', '.join(names)}, or " if names else ""
        if "," in str(value):
            hint = f" For several, use compare with {Option('models')}, or sweep with {Option('grid')}."
        else:
            hint = suggestion(str(value), names)
        raise ConfigError(f"{choices}name your own as path.py:Name or module:Name.{hint}")

    return parse


def parse_strategy(value: Any) -> Any:
    """Read a class, a reference to one, or the path of a file that has only one."""
    if isinstance(value, str | PathLike) and str(value).endswith(".py"):
        return only_strategy(str(value))
    return name_or_own()(value)


def parse_sizer(value: Any) -> Any:
    """Read ``fixed:N`` or ``percent:P``, or the user's own sizer."""
    kind, _, amount = str(value).partition(":")
    if not isinstance(value, str | Real) or (kind not in SIZERS and is_reference(str(value))):
        return value
    with suppress(ValueError):
        if kind in SIZERS and 0 < float(amount.removesuffix("%")) < np.inf:
            return f"{kind}:{amount.removesuffix('%')}"
    raise ValueError("write fixed:100 for a number of shares, percent:95 for a part of the cash, or path.py:Name")


def parse_refit(value: Any) -> Any:
    """Read a number of bars, the name of a built-in schedule, or the user's own schedule."""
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

    It takes ``"ar,poly"``, ``"ar lags=1-4; arima"``, dicts of options that have ``model``, or the models themselves.
    """
    specs: list[dict[str, Any]] = []
    for item in _as_sequence(value):
        if isinstance(item, str):
            # Once a model has options, a comma may be part of a value.
            separator = ";" if "=" in item else "[;,]"
            specs += [_model_spec(text) for text in re.split(separator, item) if text.strip()]
        elif isinstance(item, Mapping):
            specs.append(dict(item))
        else:
            specs.append({"model": item})
    if not specs or not all("model" in spec for spec in specs):
        raise ValueError('name each model, as in "ar,poly" or "ar lags=1-4; arima order=3,1,1"')
    return tuple(specs)


def _model_spec(text: str) -> dict[str, Any]:
    """Read one model with its options, as in ``ar lags=1-4``. Only `params` may be repeated."""
    model, *settings = re.split(r"\s+(?=[\w-]+=)", text.strip())
    spec: dict[str, Any] = {"model": model}
    for setting in settings:
        key, _, value = setting.partition("=")
        if key == "params":
            spec.setdefault("params", []).append(value)
        else:
            spec[key.replace("-", "_")] = value
    return spec


def parse_params(value: Any) -> dict[str, Any]:
    """Read a value, or a list of values, for each name.

    It takes ``NAME=VALUE,VALUE`` or ``A=1,B=2`` texts, or a mapping. Text that is a Python literal becomes its value.
    """
    if isinstance(value, Mapping):
        return {str(name): _param_values(values) for name, values in value.items()}
    # A comma or a space starts a new param only if NAME= follows it, outside any parentheses.
    separator = r"[,\s]\s*(?=[A-Za-z_]\w*=)(?![^(]*\))"
    parts = (part for text in _as_sequence(value) for part in re.split(separator, str(text).strip()))
    pairs = [part.partition("=") for part in parts]
    if not all(name and values for name, _, values in pairs):
        raise ValueError("write NAME=VALUE or NAME=VALUE,VALUE, such as alpha=1,10,100")
    return {name.strip(): _typed_values(values) for name, _, values in pairs}


def _typed_values(text: str) -> Any:
    """Read one value, or several with commas between. Reading them as one list keeps a tuple like (8,8) whole."""
    values = _literal(f"[{text}]")
    if isinstance(values, str):
        # Some are bare words, which are no literals.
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


def parse_weights(value: Any) -> Any:
    """Read a fixed mix as a weight by symbol: ``SPY=0.6,TLT=0.4``, a mapping, or a Series. Leave all else as it is."""
    if isinstance(value, Real | list | tuple):
        raise ValueError("give a weight for each symbol, as in SPY=0.6,TLT=0.4, or a table or a function")
    if is_mix(value):
        value = _text_by_symbol(value)
    elif getattr(value, "ndim", None) == 1 and hasattr(value, "iloc") and value.index.inferred_type == "string":
        value = value if _are_dates(value.index) else value.to_dict()
    if not isinstance(value, Mapping):
        return value
    if not value or EVERY_SERIES in value:
        raise ValueError("write SYMBOL=WEIGHT for each symbol, with a point for decimals, as in SPY=0.6,TLT=0.4")
    return {str(symbol): _fraction(weight) for symbol, weight in value.items()}


def is_mix(value: Any) -> bool:
    """Tell weights that are typed out from the name of a file, which may hold an equals sign too."""
    return (
        isinstance(value, str) and " --" not in value and re.search(r"=\s*[-+]?[\d.,]+\s*%?\s*(,|$)", value) is not None
    )


def _are_dates(labels: Iterable[str]) -> bool:
    return all(re.match(r"\d{4}-\d\d", label) for label in labels)


def _fraction(weight: Any) -> float:
    with suppress(TypeError, ValueError):
        is_percent = isinstance(weight, str) and weight.endswith("%")
        number = float(weight[:-1]) / 100 if is_percent else float(weight)
        if np.isfinite(number):
            return number
    raise ValueError("each weight of a mix must be one number. Weights that change belong in a DataFrame")
