"""A whole backtest in one call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from walkfold.analyzers import PnLAnalyzer
from walkfold.bars import Bars
from walkfold.config import Config, DataOptions, StrategyOptions, gather, recorded
from walkfold.engine import COST_OPTIONS, BarsFeed, Broker, bt
from walkfold.errors import ConfigError
from walkfold.feeds import load_bars
from walkfold.forecasting import Forecaster
from walkfold.result import Result
from walkfold.stats import Shift
from walkfold.strategies import WalkForwardStrategy
from walkfold.timing import are_dates, iso_times, wall_times
from walkfold.validators import refit_cycle

Progress = Callable[[int, int], object]
"""Called with the number of bars done and the number in all."""


def backtest(
    data: Any = None,
    *,
    config: str | PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Run a walk-forward backtest.

    Parameters
    ----------
    data : DataFrame, Series, Bars or path, optional
        The prices. By default, the demo series.
    config : path, optional
        A TOML file of options. Those given as arguments override it.
    progress : callable, optional
        Called after each bar with the number of bars done and the number in all.
    **options
        Any option of ``walkfold run``, with underscores for dashes. Files are written only if `out` is set.

    Raises
    ------
    WalkfoldError
        For a bad option, bad prices or too little history, naming the cause and the way out.

    Examples
    --------
    >>> result = backtest("demo", model="ar", lags="1-5", refit="monthly")
    >>> result.summary.period.bars_per_year
    252.0
    """
    settings = gather(Config, config, {"data": data, **options})
    Result.check_out(settings)
    return run(settings, progress).saved_as(settings)


def run(config: Config, progress: Progress | None = None, bars: Bars | None = None) -> Result:
    """Run a backtest without writing anything. `bars` stands in for loading the config's data."""
    bars = load_bars(**config.pick(DataOptions)) if bars is None else bars
    shifts = _other_shifts(config)
    result, outcomes = _once(config, bars, share_of(progress, 0, len(shifts) + 1)), []
    for number, shift in enumerate(shifts, 1):
        step = share_of(progress, number, len(shifts) + 1)
        outcomes.append((shift, _once(config.changed(refit_shift=shift), bars, step).summary.performance))
    summary = result.summary
    outcomes += [(config.refit_shift, summary.performance)] * bool(shifts)
    # The strategy cannot know where the data came from, or the account's options.
    summary = replace(
        summary,
        config=recorded(config) | {"window": summary.config["window"]},
        findings=[*summary.findings, *bars.findings],
        fingerprint=bars.fingerprint,
        shifts=[
            Shift(shift, one.total_return, one.sharpe) for shift, one in sorted(outcomes, key=lambda pair: pair[0])
        ],
    )
    return replace(result, summary=summary)


def share_of(progress: Progress | None, number: int, count: int) -> Progress | None:
    """Report one of `count` equal jobs as a share of them all."""
    return progress and (lambda done, total: progress(number * total + done, count * total))


def build_cerebro(config: Config, bars: Bars, strategy: type | None = None) -> Any:
    """Set up a Cerebro whose first analyzer is the P&L. By default, the strategy is the one that `config` describes."""
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker = Broker(**{name: getattr(config, name) for name in COST_OPTIONS})
    cerebro.adddata(BarsFeed(dataname=bars))
    if strategy is None:
        costs = {"threshold_bps": config.commission_bps + config.slippage_bps} if config.threshold_bps is None else {}
        cerebro.addstrategy(WalkForwardStrategy, **config.pick(StrategyOptions) | costs)
    else:
        cerebro.addstrategy(strategy)
    cerebro.addanalyzer(PnLAnalyzer, risk_free=config.risk_free)
    return cerebro


def on_the_same_bars(configs: Sequence[Config], bars: Bars) -> list[Config]:
    """Give runs one first decision, the latest that any of them needs, and one window where they set none."""
    wall = wall_times(bars.times)
    firsts = [Forecaster(config, wall, bars.times.tz) for config in configs]
    outsets = [(one, one.outset) for one in firsts if one.outset]
    window = min((outset.window for one, outset in outsets if one.options.window is None), default=None)
    configs = [config if config.window else config.changed(window=window) for config in configs]
    last = max(
        one.bar_of(one.outset.rows) for config in configs if (one := Forecaster(config, wall, bars.times.tz)).outset
    )
    [start] = iso_times(bars.times[[last]], are_dates(bars.times))
    return [config.changed(start=config.start or start) for config in configs]


def _once(config: Config, bars: Bars, progress: Progress | None) -> Result:
    cerebro = build_cerebro(config, bars)
    if progress:
        cerebro.addanalyzer(_ProgressAnalyzer, report=progress, total=len(bars))
    result: Result = cerebro.run()[0].analyzers[0].result
    return result


def _other_shifts(config: Config) -> list[int]:
    if not config.shifts:
        return []
    cycle = refit_cycle(config.refit)
    if not cycle or cycle < 2:
        raise ConfigError("--shifts needs a --refit of two or more bars, or by the calendar. Choose one of those.")
    count = min(config.shifts, cycle)
    return [(config.refit_shift + step * cycle // count) % cycle for step in range(1, count)]


class _ProgressAnalyzer(bt.Analyzer):
    params = (("report", None), ("total", 0))

    def next(self) -> None:
        self.p.report(len(self.strategy), self.p.total)
