"""The figures of one run: what summary.json holds."""

from dataclasses import asdict, dataclass, field, fields, replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from walkfold.feeds.times import LAPSE
from walkfold.metrics.conclusion import Conclusion, Judgement
from walkfold.metrics.evidence import Confidence, Selection, Skill
from walkfold.metrics.forecasts import Accuracy
from walkfold.metrics.indicators import IndicatorLine
from walkfold.metrics.performance import Concentration, Performance, growth_of, ratio, returns_until_ruin
from walkfold.metrics.positions import weights_held
from walkfold.metrics.ranking import Ranking
from walkfold.metrics.relative import Relative
from walkfold.metrics.robustness import Robustness
from walkfold.utils.arrays import Floats

RESULT_FORMAT = 1
NO_ENGINE = "none"
"""The `engine` of returns that were made elsewhere."""
CASH = "cash"
"""The `benchmark_name` where cash is the yardstick."""


@dataclass(frozen=True)
class Profit:
    """Where the money went, in the account's currency, worked out from the fills.

    Attributes
    ----------
    gross : float
        ``realised + unrealised``, at prices before slippage.
    realised, unrealised : float
        The gross on what has been closed, and on what is still held.
    commission, slippage, borrow : float
        Each cost, positive when it was paid.
    net : float
        ``gross - commission - slippage - borrow + interest``.
    unexplained : float
        The broker's change in equity less `net`: zero, to the cent, if the books balance.
    close_to_close : float
        The gross had each order filled at the previous close.
    delay : float
        The part of that which was lost before the fill.
    break_even_bps : float or None
        The cost of a fill that would leave no profit beyond what cash earned. None if nothing was traded.
    interest : float
        What cash earned, less what loans cost.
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
    interest: float = 0.0

    @classmethod
    def of(cls, trades: pd.DataFrame, fills: pd.DataFrame, interest: float, change_in_equity: float) -> "Profit":
        """Add up an account's round trips, closed and open.

        Parameters
        ----------
        interest : float
            What cash earned, which belongs to no round trip.
        change_in_equity : float
            As the broker has it, less any deposits.
        """
        names = ("realised", "unrealised", "commission", "slippage", "borrow", "net")
        sums = {name: float(trades[name].sum()) for name in names}
        sums["net"] += interest
        gross = sums["realised"] + sums["unrealised"]
        delay = float(fills["delay"].sum())
        # Interest that was paid is a cost of the trades, but interest that was earned is not their profit.
        before_fill_costs = gross - sums["borrow"] + min(interest, 0.0)
        return cls(
            gross=gross,
            unexplained=change_in_equity - sums["net"],
            close_to_close=gross + delay,
            delay=delay,
            break_even_bps=ratio(1e4 * before_fill_costs, fills["value"].sum()),
            interest=interest,
            **sums,
        )

    def without_books(self) -> "Profit":
        """Take the whole change in equity for the net profit, where there are no fills to explain it."""
        net = self.net + self.unexplained
        return replace(self, gross=net, unrealised=net, close_to_close=net, net=net, unexplained=0.0)


@dataclass(frozen=True)
class Trading:
    """How much was traded, and how the closed round trips fared after costs.

    Attributes
    ----------
    round_trips, open_trades : int
        How many were closed, and how many are still open.
    win_rate : float or None
        The share of the closed ones that made money.
    profit_factor : float or None
        The winners' gains over the losers' losses. None without a loser.
    turnover : float or None
        The value traded per year over mean equity.
    exposure : float or None
        The mean of the positions' absolute value over equity.
    time_in_market : float or None
        The share of closes with a position.
    at_deciding_close : bool
        Whether orders were filled at the close that decided them, which no real order is.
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
        """Measure an account's trading.

        Parameters
        ----------
        equity : pandas.DataFrame
            Laid out as equity.csv. Closes with no equity left are skipped.
        """
        net = trades["net"][trades["exit_time"].notna()]
        solvent = equity["equity"] > 0
        exposure = equity["exposure"][solvent].iloc[1:]
        return cls(
            round_trips=len(net),
            open_trades=len(trades) - len(net),
            win_rate=ratio((net > 0).sum(), len(net)),
            profit_factor=ratio(net[net > 0].sum(), -net[net < 0].sum()),
            turnover=ratio(fills["value"].sum(), equity["equity"][solvent].mean() * years),
            exposure=ratio(exposure.sum(), len(exposure)),
            time_in_market=ratio((exposure > 0).sum(), len(exposure)),
            at_deciding_close=at_deciding_close,
        )


@dataclass(frozen=True)
class Attribution:
    """One symbol's part of the profit. Over all symbols, each figure sums to the account's, but for interest.

    Attributes
    ----------
    symbol : str
        The name that it has in the fills.
    gross, costs, net : float
        Its profit before costs; its commission, slippage and borrow; and what is left.
    round_trips : int
        Only the closed ones count.
    """

    symbol: str
    gross: float
    costs: float
    net: float
    round_trips: int

    @classmethod
    def of(cls, symbols: list[str], trades: pd.DataFrame) -> list["Attribution"]:
        """Split the profit by symbol."""
        by_trade = pd.DataFrame(
            {
                "gross": trades["realised"] + trades["unrealised"],
                "net": trades["net"],
                "closed": trades["exit_time"].notna(),
            }
        )
        sums = by_trade.groupby(trades["symbol"]).sum()
        # Symbols that were never traded are listed too, and so are traded ones that `symbols` lacks.
        names = list(dict.fromkeys([*symbols, *sums.index]))
        rows = sums.reindex(names, fill_value=0).itertuples()
        return [
            cls(name, float(gross), float(gross - net), float(net), int(closed)) for name, gross, net, closed in rows
        ]


@dataclass(frozen=True)
class Period:
    """The bars that were measured.

    Attributes
    ----------
    symbols : list of str
        Those that the strategy could trade.
    start, end : str
        The first and the last close, as ISO dates or times.
    bars : int
        The number of returns between them.
    bars_per_year : float
        What yearly figures are scaled by: the option if it was given, or else measured from the times.
    opening_equity : float
        Before the first fill.
    zone : str or None
        The time zone of intraday bars that have one.
    """

    symbols: list[str]
    start: str
    end: str
    bars: int
    bars_per_year: float
    opening_equity: float
    zone: str | None

    @property
    def is_intraday(self) -> bool:
        return len(self.start) > len("2000-01-01")


class Refusal(StrEnum):
    """Why a broker refused an order."""

    CASH = "cash"
    BEFORE_START = "before-start"
    ENDED = "ended"
    RUIN = "ruin"
    UNTRADED = "untraded"
    OTHER = "other"


@dataclass(frozen=True)
class Orders:
    """Orders by their fate.

    Attributes
    ----------
    filled, refused : int
        How many the broker carried out, and how many it did not.
    pending : int
        How many were sent too late to fill.
    refusals : dict
        In a Cerebro, how many were refused for each cause, which is the value of a `Refusal`.
    sizes : dict or None
        The signed size of the pending ones, by symbol. None in a result that did not record them.
    """

    filled: int
    refused: int
    pending: int
    refusals: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, float] | None = None

    @property
    def sent(self) -> int:
        """How many the broker filled or refused."""
        return self.filled + self.refused


@dataclass(frozen=True)
class Refits:
    """How often a model was fitted.

    Attributes
    ----------
    total : int
        The attempts, over all symbols.
    failed : int
        Those that gave no model.
    """

    total: int
    failed: int


@dataclass(frozen=True)
class Shift:
    """The outcome of the same run with its refit day moved.

    Attributes
    ----------
    shift : int
        By how many bars, or calendar days, the refits after the first were moved.
    total_return, sharpe : float
        As in that run's `Performance`, so `sharpe` may be None.
    """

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
    period : Period
        The bars that were measured.
    performance : Performance
        The strategy's return and risk, after costs.
    benchmark : Performance
        Holding the symbols, or the benchmark given, at equal weight over the same bars and free of costs.
    pnl : Profit
        From gross to net, in money.
    trading : Trading
        Round trips, turnover and exposure.
    symbols : list of Attribution
        Each symbol's part of the profit.
    orders : Orders
        How many were filled, refused and left pending.
    forecast, skill, refits
        The model's errors, tests and fits. None for a strategy that is not one of walkfold's.
    confidence : Confidence
        How uncertain the Sharpe ratio is.
    ruin : str or None
        The first close at which equity was zero or less.
    findings : list of str
        Whatever a reader must know to trust the figures.
    versions : dict
        Of Python and of the packages that made the run, by name.
    fingerprint : str or None
        The digest of the bars, where walkfold loaded them.
    shifts : list of Shift
        The same run on other refit days, if those were asked for.
    relative, concentration
        Where the profit came from. The second is None without one.
    engine : str
        What traded: ``backtrader`` or ``ledger``. It is ``none`` for returns that were made elsewhere.
    benchmark_name : str or None
        What `benchmark` holds, if that is not the run's own symbols.
    robustness : Robustness
        What its alpha depends on.
    feature_stds : dict
        The standard deviation of each feature, which puts their coefficients on one scale.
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
    engine: str = "backtrader"
    benchmark_name: str | None = None
    robustness: Robustness = field(default_factory=Robustness)
    feature_stds: dict[str, float] = field(default_factory=dict)

    @property
    def has_books(self) -> bool:
        """Whether the fills are known. If not, `trading` and `orders` say nothing, and of `pnl` only ``net`` does."""
        return self.engine != NO_ENGINE

    @property
    def never_traded(self) -> bool:
        """Whether the books show that no order was filled."""
        return self.has_books and not self.orders.filled

    @property
    def lacks_benchmark(self) -> bool:
        """Whether these are returns for which no benchmark was named, so that cash stands in for one."""
        return not self.has_books and self.benchmark_name is None

    @property
    def is_against_cash(self) -> bool:
        """Whether `benchmark` holds cash, by choice or for want of another."""
        return not self.has_books and self.benchmark_name in (None, CASH)

    @property
    def conclusion(self) -> Conclusion:
        """The answer in a word: ``edge``, ``suspect``, ``no-edge`` or ``inconclusive``."""
        return Judgement(self).conclusion

    @property
    def causes(self) -> list[str]:
        """Why the conclusion is ``suspect``. For any other, there are none."""
        if self.conclusion != "suspect":
            return []
        return [cause.value for cause in Judgement(self).causes]

    def among(self, trials: int, effective_trials: int) -> "Summary":
        """Return the summary of this run as one of several trials, which its conclusion then allows for."""

        def with_selection(found: bool) -> Summary:
            selection = Selection(trials, found, effective_trials)
            return replace(self, confidence=replace(self.confidence, selection=selection))

        # The conclusion depends on the counts, and not on `found`.
        is_edge = with_selection(found=False).conclusion == "edge"
        return with_selection(found=is_edge)

    def to_dict(self) -> dict[str, Any]:
        """Return what summary.json holds."""
        head = {"format": RESULT_FORMAT, "kind": "run", "conclusion": self.conclusion, "causes": self.causes}
        return head | asdict(self)


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """Everything that one run produced.

    Attributes
    ----------
    summary : Summary
        What summary.json holds.
    equity, fills, trades : pandas.DataFrame
        The account's tables, which `Result` describes.
    forecasts, refits, curves, coefficients : pandas.DataFrame
        The model's tables, which are empty for a strategy that is not one of walkfold's.
    closes : pandas.DataFrame
        The price at which each symbol was valued at each time, unless that is the close among its forecasts.
    indicator_lines : tuple of IndicatorLine
        What the indicators of a `strategy` showed, for the report to draw.
    """

    summary: Summary
    equity: pd.DataFrame
    fills: pd.DataFrame
    trades: pd.DataFrame
    forecasts: pd.DataFrame
    refits: pd.DataFrame
    curves: pd.DataFrame
    coefficients: pd.DataFrame
    closes: pd.DataFrame
    indicator_lines: tuple[IndicatorLine, ...] = ()

    @property
    def growth(self) -> Floats:
        """Equity without deposits, from the opening on."""
        return growth_of(self.equity, self.summary.period.opening_equity)

    @property
    def returns(self) -> pd.Series:
        """The net simple return of each bar until any ruin, by its time, as quantstats and empyrical take them."""
        return self._returns(self.growth, "strategy")

    @property
    def benchmark_returns(self) -> pd.Series:
        """The benchmark's simple return of each bar."""
        return self._returns(self.equity["benchmark"].to_numpy(), "benchmark")

    def _returns(self, curve: Floats, name: str) -> pd.Series:
        returns = returns_until_ruin(curve)
        times = pd.DatetimeIndex(self.equity["time"])
        # The first return ends on the second bar, or on the first if the curve has the opening equity before that.
        first = len(times) + 1 - len(curve)
        return pd.Series(returns, times[first:][: len(returns)], name=name)

    @property
    def positions(self) -> pd.DataFrame:
        """The weight really held at each close: value over equity, negative when short. Times by symbols.

        It is NaN where there is no equity left. Returns that were made elsewhere have no symbols.
        """
        if not self.summary.has_books:
            return pd.DataFrame(index=pd.DatetimeIndex(self.equity["time"]))
        prices = self.closes if len(self.closes) else self.forecasts
        return weights_held(self.fills, prices, self.equity, [part.symbol for part in self.summary.symbols])

    @property
    def next_orders(self) -> pd.DataFrame:
        """What to do after the last close, with a row for each symbol.

        The ``forecast`` is the log return that a new position is expected to hold. ``target`` and ``held`` are weights.
        ``size`` is the signed number of shares or contracts to order for the next bar, in an account as large as this
        one has become. What a strategy does not have, such as a forecast, is NaN.
        """
        held = self.positions.iloc[-1]
        columns = {"traded_forecast": "forecast", "weight": "target"}
        decisions = self.forecasts.reindex(columns=["symbol", *columns]).drop_duplicates("symbol", keep="last")
        table = decisions.set_index("symbol").rename(columns=columns).reindex(held.index)
        if len(self.forecasts):
            last_decided = self.forecasts.groupby("symbol")["time"].last().reindex(held.index)
            is_trading = self.equity["time"].iloc[-1] - last_decided <= pd.Timedelta(LAPSE)
            table.loc[~is_trading] = (np.nan, 0.0)
        sizes = self.summary.orders.sizes
        size = np.nan if sizes is None else [sizes.get(symbol, 0.0) for symbol in held.index]
        return table.assign(held=held, size=size).rename_axis("symbol")

    @property
    def rank_ic(self) -> pd.Series:
        """For each date, the Spearman correlation of the symbols' forecasts with their outcomes, where there is one."""
        scored = self.forecasts.reindex(columns=["time", "forecast", "actual"]).dropna()
        dates, times = scored["time"].factorize()
        ranking = Ranking.of(scored["forecast"].to_numpy(), scored["actual"].to_numpy(), dates)
        return pd.Series(ranking.correlations, times.rename("time"), name="rank_ic").dropna()


TABLES = tuple(field.name for field in fields(Record) if field.type is pd.DataFrame)
