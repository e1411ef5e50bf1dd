"""The errors that walkfold raises on purpose. Each names the thing, the cause and the way out."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

SWITCHES = ("accept_changes", "adjusted", "expanding", "long_only", "no_report", "pool")
"""The options that take no value on the command line."""

PROSE = "and|applies|below|by|cannot|does|each|feeds|for|gives|has|if|is|lists|may|names|needs|of|once|or|says|then"
"""The words that follow a flag in a message without being its value."""

_COMMAND = r"walkfold(?: [a-z]+){1,2}(?: --[a-z-]+(?: [A-Z]+)?)+"
_SOURCE_WITH_OPTIONS = r'"[^"\n]+ --[^"\n]+"'
_FLAG = rf"(?<![^\s(])--([a-z][a-z-]*)(?: (?!(?:{PROSE})\b[^\w/\\.-])([^\s(-]\S*?)(?=[.,:;)]*(?:\s|$)))?"


class WalkfoldError(Exception):
    """Base of every error that the user can mend. The command line exits 2 on it.

    Messages are written with flags, such as ``--long-only``. In Python they read as keywords.
    """

    @property
    def with_flags(self) -> str:
        """The message for the command line."""
        return super().__str__()

    def __str__(self) -> str:
        return re.sub(f"{_COMMAND}|{_SOURCE_WITH_OPTIONS}|{_FLAG}", _as_keyword, self.with_flags)


def _as_keyword(match: re.Match[str]) -> str:
    flag, value = match.groups()
    if flag is None:
        return match[0]
    name = flag.replace("-", "_")
    if name in SWITCHES:
        return f"{name}=True {value or ''}".strip()
    if value is None:
        return f"`{name}`"
    return f"{name}={value}" if re.fullmatch(r"\d[\d.]*|N", value) else f'{name}="{value}"'


class ConfigError(WalkfoldError, ValueError):
    """An option, or a combination of options, cannot be used."""


class DataError(WalkfoldError, ValueError):
    """The prices cannot be read, are not valid, or are too few."""


class ModelError(WalkfoldError):
    """A predictor, schedule or signal broke its contract."""


class NeverFitted(ModelError):
    """Every refit of a run failed, so it has no result."""


class FitError(WalkfoldError):
    """A model could not be fitted to one window. A backtest records it and goes on."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return `` Did you mean X?`` for the nearest known word, or nothing if none is near."""
    return "".join(f" Did you mean {match}?" for match in get_close_matches(word, list(known), n=1))


def describe(error: BaseException) -> str:
    """Return an exception on one line, with its type unless it is one of walkfold's own."""
    text = error.with_flags if isinstance(error, WalkfoldError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())


def some_of(names: Sequence[str], most: int = 8) -> str:
    """List names for a message, and count those that would make it too long."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
