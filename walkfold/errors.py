"""The errors that walkfold raises on purpose. Each names the thing, the cause and the way out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

# Unicode keeps this code point for a program's internal use, so no file name or symbol holds it.
_MARK = "\ufdd0"


@dataclass(frozen=True)
class Option:
    """An option that a message names, perhaps with a value. A switch that is to be turned on has the value True.

    Formatted into an error's text, it leaves a mark, which the shell reads as a flag and Python as a keyword.
    """

    name: str
    value: Any = None

    def __str__(self) -> str:
        assignment = "" if self.value is None else f"={self.value}"
        return f"{_MARK}{self.name}{assignment}{_MARK}"

    @classmethod
    def from_mark(cls, mark: str) -> "Option":
        name, _, value = mark.partition("=")
        return cls(name, True if value == "True" else value or None)

    @property
    def flag(self) -> str:
        """As it is typed on the command line."""
        flag = "--" + self.name.replace("_", "-")
        return flag if self.value is None or self.value is True else f"{flag} {self.value}"

    @property
    def keyword(self) -> str:
        """As it is written in Python."""
        if self.value is None:
            return f"`{self.name}`"
        if self.value is True or str(self.value).replace(".", "", 1).isdigit():
            return f"{self.name}={self.value}"
        return f'{self.name}="{self.value}"'


def _pieces(message: str) -> list[str | Option]:
    """Divide a message into its plain texts and the options between them."""
    return [Option.from_mark(piece) if place % 2 else piece for place, piece in enumerate(message.split(_MARK))]


def with_flags(message: str) -> str:
    """Write a message's options as flags, for the shell and for what is logged or stored."""
    return "".join(piece.flag if isinstance(piece, Option) else piece for piece in _pieces(message))


def with_keywords(message: str) -> str:
    """Write a message's options as Python's keywords."""
    return "".join(piece.keyword if isinstance(piece, Option) else piece for piece in _pieces(message))


class WalkfoldError(Exception):
    """Base of every error that the user can fix. The command line exits 2 on it.

    Its text names options as Python's keywords, such as ``long_only=True``.

    Parameters
    ----------
    message : str
        What went wrong, why, and the way out.
    """

    def __init__(self, message: str = "") -> None:
        # The marks are kept, so that another error can quote this one.
        self.message = str(message)
        super().__init__(with_keywords(self.message))

    @property
    def with_flags(self) -> str:
        """The text for the command line, which names options as flags, such as ``--long-only``."""
        return with_flags(self.message)

    @property
    def options(self) -> list[Option]:
        """The options that the text names, in order."""
        return [piece for piece in _pieces(self.message) if isinstance(piece, Option)]


class ConfigError(WalkfoldError, ValueError):
    """An option, or a combination of options, cannot be used."""


class DataError(WalkfoldError, ValueError):
    """The prices or another table cannot be read, are not valid, or are too short."""


class ModelError(WalkfoldError):
    """A model, a function or other code of the user's failed, looked ahead or returned something unusable."""


class LookAheadError(ModelError):
    """A strategy has read a bar that had not come yet."""


class NeverFitted(ModelError):
    """Every refit of a run failed, so it has no result."""


class FitError(WalkfoldError):
    """A model could not be fitted to one window. A backtest logs that, and goes on with the previous fit."""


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
