"""What was odd in a source."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One oddity. `kind` is for programs, and `affects_run` puts it in a backtest's summary."""

    kind: str
    count: int
    message: str
    symbol: str | None = None
    affects_run: bool = False


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
