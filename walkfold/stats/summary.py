"""The figures of one run: what summary.json holds."""

from dataclasses import asdict, dataclass, field
from typing import Any

from walkfold.stats.accuracy import Accuracy
from walkfold.stats.evidence import Confidence, Skill
from walkfold.stats.performance import Performance
from walkfold.stats.relative import Concentration, Relative
from walkfold.stats.trading import Attribution, Profit, Trading

RESULT_FORMAT = 1


@dataclass(frozen=True)
class Period:
    """The bars that were measured: `bars` returns from the close at `start` to the close at `end`.

    `zone` names the time zone of intraday bars that have one.
    """

    symbols: list[str]
    start: str
    end: str
    bars: int
    bars_per_year: float
    opening_equity: float
    zone: str | None


@dataclass(frozen=True)
class Orders:
    """Orders by their fate. `pending` ones were sent too late to fill."""

    filled: int
    refused: int
    pending: int


@dataclass(frozen=True)
class Refits:
    total: int
    failed: int


@dataclass(frozen=True)
class Shift:
    """The outcome of the same run with its refit day moved."""

    shift: int
    total_return: float
    sharpe: float | None


@dataclass(frozen=True)
class Summary:
    """The figures of one run.

    Attributes
    ----------
    config : dict
        The options that repeat the run, with every default filled in.
    benchmark : Performance
        Holding the symbols at equal weight over the same bars, close to close and free of costs.
    forecast, skill, refits
        None for a strategy that is not one of walkfold's.
    ruin : str or None
        The first close at which equity was zero or less.
    findings : list of str
        Whatever a reader must know to trust the figures.
    fingerprint : str or None
        The digest of the bars, where walkfold loaded them.
    relative, concentration
        Where the profit came from. The second is None without one.
    """

    config: dict[str, Any]
    period: Period
    performance: Performance
    benchmark: Performance
    pnl: Profit
    trading: Trading
    symbols: list[Attribution]
    orders: Orders
    forecast: Accuracy | None
    skill: Skill | None
    confidence: Confidence
    refits: Refits | None
    ruin: str | None
    findings: list[str]
    versions: dict[str, str]
    fingerprint: str | None = None
    shifts: list[Shift] = field(default_factory=list)
    relative: Relative | None = None
    concentration: Concentration | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return what summary.json holds."""
        return {"format": RESULT_FORMAT, "kind": "run", **asdict(self)}
