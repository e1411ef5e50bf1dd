"""A whole backtest in one call."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from typing import Any

from walkfold.analyzers import PnLAnalyzer
from walkfold.bars import Bars
from walkfold.config import Config, DataOptions, OutputOptions, StrategyOptions, gather, to_record
from walkfold.engine import COST_OPTIONS, BarsFeed, Broker, bt
from walkfold.feeds import load_bars
from walkfold.report import check_folder
from walkfold.result import Result
from walkfold.strategies import WalkForwardStrategy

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
    result = run(settings, progress)
    if settings.out:
        result.save(settings.out, report=not settings.no_report)
    return result


def run(config: Config, progress: Progress | None = None) -> Result:
    """Run a backtest without writing anything."""
    if config.out:
        check_folder(config.out.expanduser())
    bars = load_bars(**config.pick(DataOptions))
    options = config.pick(StrategyOptions)
    if config.threshold_bps is None:
        options["threshold_bps"] = config.commission_bps + config.slippage_bps
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker = Broker(**{name: getattr(config, name) for name in COST_OPTIONS})
    cerebro.adddata(BarsFeed(dataname=bars))
    cerebro.addstrategy(WalkForwardStrategy, **options)
    cerebro.addanalyzer(PnLAnalyzer, risk_free=config.risk_free)
    if progress:
        cerebro.addanalyzer(_ProgressAnalyzer, report=progress, total=len(bars))
    return _complete(cerebro.run()[0].analyzers[0].result, config, bars)


def _complete(result: Result, config: Config, bars: Bars) -> Result:
    """Add what the strategy could not know: where the data came from, and the account's options."""
    summary = result.summary
    settings = {name: value for name, value in config if name not in OutputOptions.model_fields}
    settled = {"window": summary.config["window"]}
    findings = [*summary.findings, *bars.findings]
    summary = replace(summary, config=to_record(settings | settled), findings=findings, fingerprint=bars.fingerprint)
    return replace(result, summary=summary)


class _ProgressAnalyzer(bt.Analyzer):
    params = (("report", None), ("total", 0))

    def next(self) -> None:
        self.p.report(len(self.strategy), self.p.total)
