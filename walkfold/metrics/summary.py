"""The figures of one run: what summary.json holds."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from walkfold.metrics.evidence import Confidence, Skill
from walkfold.metrics.forecasts import Accuracy
from walkfold.metrics.performance import Concentration, Performance, Relative, ratio

RESULT_FORMAT = 1


@dataclass(frozen=True)
class Profit:
    """Where the money went, in the account's currency.

    ``gross = realised + unrealised`` and ``net = gross - commission - slippage - borrow``, all from the
    fills. `unexplained` is the broker's change in equity less `net`: zero, to the cent, if the books balance.

    `close_to_close` is the gross had each order filled at the previous close, and `delay` the part of that
    which was lost before the fill. `break_even_bps` is the cost of a fill that would leave no profit.
    """

    gross: float
    realised: float
    unrealised: float
    commission: float
    slippage: float
    borrow: float
    net: float
    unexplained: float
    close_to_close: float
    delay: float
    break_even_bps: float | None

    @classmethod
    def of(cls, trades: pd.DataFrame, fills: pd.DataFrame, change_in_equity: float) -> "Profit":
        names = ("realised", "unrealised", "commission", "slippage", "borrow", "net")
        sums = {name: float(trades[name].sum()) for name in names}
        gross = sums["realised"] + sums["unrealised"]
        delay = float(fills["delay"].sum())
        return cls(
            gross=gross,
            unexplained=change_in_equity - sums["net"],
            close_to_close=gross + delay,
            delay=delay,
            break_even_bps=ratio(1e4 * (gross - sums["borrow"]), fills["value"].sum()),
            **sums,
        )


@dataclass(frozen=True)
class Trading:
    """How much was traded, and how the closed round trips fared after costs.

    `turnover` is the value traded per year over mean equity. `exposure` is the mean of the positions'
    absolute value over equity, and `time_in_market` the share of closes with a position. `at_deciding_close` says that
    orders were filled at the close that decided them, which no real order is.
    """

    round_trips: int
    open_trades: int
    win_rate: float | None
    profit_factor: float | None
    turnover: float | None
    exposure: float | None
    time_in_market: float | None
    at_deciding_close: bool = False

    @classmethod
    def of(
        cls, trades: pd.DataFrame, fills: pd.DataFrame, equity: pd.DataFrame, years: float, at_deciding_close: bool
    ) -> "Trading":
        net = trades["net"][trades["exit_time"].notna()]
        solvent = equity[equity["equity"] > 0]
        exposure = solvent["exposure"].iloc[1:]
        return cls(
            round_trips=len(net),
            open_trades=len(trades) - len(net),
            win_rate=ratio((net > 0).sum(), len(net)),
            profit_factor=ratio(net[net > 0].sum(), -net[net < 0].sum()),
            turnover=ratio(fills["value"].sum(), solvent["equity"].mean() * years),
            exposure=ratio(exposure.sum(), len(exposure)),
            time_in_market=ratio((exposure > 0).sum(), len(exposure)),
            at_deciding_close=at_deciding_close,
        )


@dataclass(frozen=True)
class Attribution:
    """One symbol's part of the profit. Over all symbols, each figure sums to the account's."""

    symbol: str
    gross: float
    costs: float
    net: float
    round_trips: int

    @classmethod
    def of(cls, symbols: list[str], trades: pd.DataFrame) -> list["Attribution"]:
        amounts = {"gross": trades["realised"] + trades["unrealised"], "net": trades["net"]}
        sums = pd.DataFrame({**amounts, "closed": trades["exit_time"].notna()}).groupby(trades["symbol"]).sum()
        rows = sums.reindex(list(dict.fromkeys([*symbols, *sums.index])), fill_value=0).itertuples()
        return [
            cls(name, float(gross), float(gross - net), float(net), int(closed)) for name, gross, net, closed in rows
        ]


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

    @property
    def lacks_skill(self) -> bool:
        """Whether the run has a model, and that has shown no skill that lasts until the fill."""
        return self.skill is not None and (not self.skill.found or self.skill.tradable is False)

    def to_dict(self) -> dict[str, Any]:
        """Return what summary.json holds."""
        return {"format": RESULT_FORMAT, "kind": "run", **asdict(self)}


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """Everything that one run produced: its `summary`, and the tables that a `Result` describes."""

    summary: Summary
    equity: pd.DataFrame
    fills: pd.DataFrame
    trades: pd.DataFrame
    forecasts: pd.DataFrame
    refits: pd.DataFrame
    curves: pd.DataFrame
    coefficients: pd.DataFrame


TABLES = tuple(field.name for field in fields(Record) if field.name != "summary")
