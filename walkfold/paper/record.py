"""An account's record since it opened, beside the backtest of its options on the bars before."""

import io
import math
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np

from walkfold.backtest import run
from walkfold.config import Config
from walkfold.errors import WalkfoldError
from walkfold.feeds import MarketData
from walkfold.feeds.findings import counted
from walkfold.feeds.times import DAY
from walkfold.paper.closing import now
from walkfold.paper.trader import Trader
from walkfold.result import Result
from walkfold.utils.arrays import Floats, Ints

ALARM = 20.0
"""The evidence at which an edge is refuted. One that holds has at most a chance of 1 in 20 of reaching it."""

# The shortfalls, in Sharpe ratio, that the sequential test bets on.
_SHORTFALLS = (0.5, 1.0, 2.0)
_FEWEST_BARS = 40
# Stretches are thinned out, down to the fewest, where together they would have more bars than this.
_MOST_CELLS = 5_000_000
_FEWEST_STRETCHES = 50
_ROUNDING = 1e-12


def backtest_of(trader: Trader, config: Config, market: MarketData) -> Result:
    """Backtest some of an account's bars, without the symbols that it has dropped. Every comparison comes by here."""
    members = tuple(bars for bars in market.members if not trader.member(bars.symbol).is_dropped)
    with redirect_stdout(io.StringIO()):
        return run(config, market=MarketData(members))


def note_opening(trader: Trader, newest_bar: int) -> None:
    """Keep when an account opened. The bars that it had then, and any that were over by then, count as replayed."""
    bar_length = min(trader.facts["step"], DAY)
    trader.facts["opened"] = now()
    trader.facts["opening_bar"] = newest_bar
    trader.facts["replayed_until"] = max(newest_bar, now() - bar_length)


def forget_backtest(trader: Trader) -> None:
    """Have the backtest made again, for other options or symbols."""
    trader.facts.pop("backtest", None)


def keep_backtest(trader: Trader) -> None:
    """Journal the returns of a backtest on the bars before the account opened, once there is a later bar to judge.

    It has no drawdown stop, after which its returns would say nothing. The account must have its own options, and not
    those for reading.
    """
    until = trader.facts["replayed_until"]
    if "backtest" in trader.facts or (trader.frontier or 0) <= until:
        return
    trader.facts["backtest"] = None
    members = [bars.take(bars.times.asi8 <= until) for bars in trader.journalled_market().members]
    members = [bars for bars in members if len(bars) > 1]
    if not any(len(bars) > _FEWEST_BARS for bars in members if not trader.member(bars.symbol).is_dropped):
        return
    history = MarketData(tuple(members))
    config = trader.config.as_backtest()
    try:
        config = config.changed(start=None, drawdown_stop=None, window=window_within(config, history))
        result = backtest_of(trader, config, history)
    except WalkfoldError:
        return
    bars_per_year = result.summary.period.bars_per_year
    returns = _returns(result.equity["equity"].to_numpy(), np.asarray(result.equity.get("deposit", 0.0)))
    if len(returns) < _FEWEST_BARS:
        return
    excess = returns - result.equity["risk_free"].to_numpy()[:-1] / bars_per_year
    trader.journal.change("REPLACE INTO backtest VALUES (1, ?)", returns.astype("<f8").tobytes())
    trader.facts["backtest"] = {"mean": excess.mean(), "std": excess.std(ddof=1), "bars_per_year": bars_per_year}


def window_within(config: Config, history: MarketData) -> int | None:
    """Return the window for a backtest. Where the account's takes up nearly all of the history, a shorter stands in."""
    longest = max(2 * len(history) // 3, 2)
    return min(config.window or 0, longest) or None


def _returns(equity: Floats, deposits: Floats | float) -> Floats:
    """Return each bar's simple return after the first, without deposits. After ruin there is none to speak of."""
    before = equity[:-1]
    growth = np.divide((equity - deposits)[1:], before, out=np.ones(len(before)), where=before > 0)
    return np.asarray(np.maximum(growth, 0.0) - 1)


def evidence_against(returns: Floats, mean: float, std: float, bars_per_year: float) -> Floats:
    """Return the evidence after each bar that returns have a lower mean than was promised. Time is the last axis.

    It is the wealth of a gambler who starts with 1 and bets on a shortfall at every bar, averaged over three stakes.
    While the promise holds the bets are fair, so by Ville's inequality the wealth ever reaches x with a chance of at
    most 1 / x, however often it is looked at and whatever the volatility does. The exception is a gain so large that it
    would cost more than a stake's whole wealth: that stake is lost and no more.
    """
    shortfall = (mean - returns) / (std * math.sqrt(bars_per_year))
    with np.errstate(over="ignore", invalid="ignore"):
        wealths = [np.cumprod(np.maximum(1 + stake * shortfall, 0.0), axis=-1) for stake in _SHORTFALLS]
        return np.asarray(np.nan_to_num(np.mean(wealths, axis=0)))


@dataclass(frozen=True)
class Replayed:
    """The bars that an account traded although they were over before it opened.

    Attributes
    ----------
    bars : int
        How many, not counting that of the first decision.
    until : str
        The time of the last.
    pnl : float
        What they made, without deposits.
    is_certain : bool
        False for an account of an earlier format, which kept no date of opening.
    """

    bars: int
    until: str
    pnl: float
    is_certain: bool

    @classmethod
    def of(cls, trader: Trader) -> "Replayed | None":
        """Return None for an account that has replayed nothing."""
        # With max(), SQLite takes the bare column from the row that has the maximum.
        query = "SELECT count(*), max(time), equity, sum(deposit) FROM marks WHERE time <= ?"
        [[count, last, equity, deposits]] = trader.journal.rows(query, trader.facts["replayed_until"])
        if count < 2:
            return None
        pnl = equity - deposits - trader.config.cash
        return cls(count - 1, trader.members[0].show_time(last), pnl, trader.facts["opened"] is not None)

    def describe(self) -> str:
        span = f"Up to {self.until} ({counted(self.bars, 'bar')}, P&L {self.pnl:+z,.2f})"
        if self.is_certain:
            return f"{span} the bars were replayed: they are from before the account opened, and are no evidence."
        return f"{span} the bars may have been replayed, as no date of opening was kept, so they are no evidence."


@dataclass(frozen=True)
class Stretches:
    """Where an account's latest bars fall among equally long stretches of its backtest.

    Attributes
    ----------
    bars : int
        The length of each: all of the account's record, or half of the backtest if that is less.
    total_return, max_drawdown : float
        The account's over those bars.
    return_percentile, drawdown_percentile : float
        The share of stretches that did as badly or worse, from 0 to 1.
    median_return, worst_return, median_drawdown, worst_drawdown : float
        Among the stretches.
    """

    bars: int
    total_return: float
    max_drawdown: float
    return_percentile: float
    drawdown_percentile: float
    median_return: float
    worst_return: float
    median_drawdown: float
    worst_drawdown: float

    @classmethod
    def of(cls, returns: Floats, backtest: Floats) -> "Stretches":
        length = min(len(returns), len(backtest) // 2)
        [own_return], [own_drawdown] = _returns_and_drawdowns(returns[None, -length:])
        windows = np.lib.stride_tricks.sliding_window_view(backtest, length)
        most = max(_MOST_CELLS // length, _FEWEST_STRETCHES)
        totals, drawdowns = _returns_and_drawdowns(windows[:: math.ceil(len(windows) / most)])
        return cls(
            bars=length,
            total_return=float(own_return),
            max_drawdown=float(own_drawdown),
            return_percentile=float(np.mean(totals <= own_return + _ROUNDING)),
            drawdown_percentile=float(np.mean(drawdowns <= own_drawdown + _ROUNDING)),
            median_return=float(np.median(totals)),
            worst_return=float(totals.min()),
            median_drawdown=float(np.median(drawdowns)),
            worst_drawdown=float(drawdowns.min()),
        )

    def describe(self) -> str:
        length = counted(self.bars, "bar")
        if self.return_percentile:
            on_return = f"{_percent(self.return_percentile)} of the backtest's stretches of {length} did as badly"
        else:
            on_return = f"That is worse than any stretch of {length} in the backtest"
        if self.drawdown_percentile:
            on_drawdown = f"{_percent(self.drawdown_percentile)} had one as deep"
        else:
            on_drawdown = f"the deepest in any was {self.worst_drawdown:z.1%}"
        return (
            f"Over its last {length} the account returned {self.total_return:+z.1%}. {on_return}. "
            f"Its deepest drawdown was {self.max_drawdown:z.1%}, and {on_drawdown}."
        )


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"


def _returns_and_drawdowns(stretches: Floats) -> tuple[Floats, Floats]:
    """Return the total return and the deepest drawdown of each row of returns."""
    curves = np.cumprod(1 + stretches, axis=1)
    peaks = np.maximum(np.maximum.accumulate(curves, axis=1), 1.0)
    return curves[:, -1] - 1, (curves / peaks).min(axis=1) - 1


@dataclass(frozen=True)
class Record:
    """What an account has done since it opened, apart from the bars in which a halt or a close kept it flat.

    Attributes
    ----------
    bars : int
        How many that leaves.
    total_return, max_drawdown : float
        Over those, without deposits.
    stretches : Stretches or None
        None without a backtest.
    backtest_sharpe : float or None
        The edge that the backtest promised, likewise.
    evidence : float or None
        The highest that the sequential test's evidence against that edge has been. None if there was no edge.
    refuted_on : str or None
        The bar at which it reached 20.
    """

    bars: int
    total_return: float
    max_drawdown: float
    stretches: Stretches | None = None
    backtest_sharpe: float | None = None
    evidence: float | None = None
    refuted_on: str | None = None

    @classmethod
    def of(cls, trader: Trader) -> "Record | None":
        """Return None for an account that has no such bar yet."""
        times, returns, risk_free = _own_returns(trader)
        if not len(returns):
            return None
        [total], [drawdown] = _returns_and_drawdowns(returns[None])
        figures = (len(returns), float(total), float(drawdown))
        promise = trader.facts.get("backtest")
        if not promise:
            return cls(*figures)
        [[stored]] = trader.journal.rows("SELECT returns FROM backtest")
        stretches = Stretches.of(returns, np.frombuffer(stored, "<f8"))
        if promise["std"] < _ROUNDING:
            return cls(*figures, stretches)
        sharpe = promise["mean"] / promise["std"] * math.sqrt(promise["bars_per_year"])
        if sharpe <= 0:
            return cls(*figures, stretches, sharpe)
        evidence = evidence_against(returns - risk_free / promise["bars_per_year"], **promise)
        alarms = times[evidence >= ALARM]
        refuted_on = trader.members[0].show_time(int(alarms[0])) if len(alarms) else None
        return cls(*figures, stretches, sharpe, float(evidence.max()), refuted_on)

    def describe(self) -> list[str]:
        """Say how the record compares, in whole sentences."""
        if self.stretches is None:
            return [
                f"Over {counted(self.bars, 'bar')} the account has returned {self.total_return:+z.1%}. There is no "
                "backtest on the bars before it opened to compare that with."
            ]
        return [self.stretches.describe(), self.describe_test()]

    def describe_test(self) -> str:
        if self.evidence is None:
            return "The backtest made no more than cash, so it has no edge to test."
        edge = f"the backtest's edge, a Sharpe ratio of {self.backtest_sharpe:.2f}"
        if self.refuted_on:
            return f"On {self.refuted_on} a sequential test refuted {edge}."
        return f"A sequential test has not refuted {edge}: its evidence has reached {self.evidence:.1f} of {ALARM:g}."


def _own_returns(trader: Trader) -> tuple[Ints, Floats, Floats]:
    """Return the time, the return and the yearly risk-free rate of each bar that counts as evidence."""
    query = """
        SELECT time, equity, deposit, coalesce(risk_free, 0), is_paused FROM marks
        WHERE time >= coalesce((SELECT max(time) FROM marks WHERE time <= ?1), ?1) ORDER BY time
    """
    marks = trader.journal.records(query, "i8,f8,f8,f8,?", trader.facts["replayed_until"])
    times, equity, deposits, risk_free, is_paused = (marks[name] for name in marks.dtype.names or ())
    counts = ~is_paused[1:]
    return times[1:][counts], _returns(equity, deposits)[counts], risk_free[:-1][counts]
