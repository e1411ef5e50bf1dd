"""The errors that walkfold raises on purpose. Each names the thing, the cause and the way out."""

from collections.abc import Iterable
from difflib import get_close_matches


class WalkfoldError(Exception):
    """Base of every error that the user can mend. The command line exits 2 on it."""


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
    """Return `` Did you mean X?`` for the nearest known word, or nothing if none is near.

    Parameters
    ----------
    word : str
        What the user typed.
    known : iterable of str
        The words that would have been accepted.
    """
    return "".join(f" Did you mean {match}?" for match in get_close_matches(word, list(known), n=1))


def describe(error: BaseException) -> str:
    """Return an exception on one line, with its type unless it is one of walkfold's own.

    Parameters
    ----------
    error : BaseException
        Any exception. Runs of white space in its message become one space.
    """
    text = " ".join(str(error).split())
    return text if isinstance(error, WalkfoldError) else f"{type(error).__name__}: {text}"
