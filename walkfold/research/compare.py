"""Several models over the same bars, beside the forecast of no change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from walkfold.backtest import on_the_same_bars, run
from walkfold.config import (
    AccountOptions,
    CompareOptions,
    Config,
    DataOptions,
    ForecastOptions,
    OutputOptions,
    SignalOptions,
    StoreOption,
    collect,
    member_options,
    recorded,
    takes,
    to_record,
)
from walkfold.config.parts import MODELS
from walkfold.config.values import parse_models
from walkfold.errors import ConfigError, DataError, NeverFitted, Option
from walkfold.feeds import MarketData, load_bars
from walkfold.metrics import LEVEL, Conclusion
from walkfold.metrics.conclusion import standing
from walkfold.metrics.forecasts import Accuracy
from walkfold.metrics.significance import confidence_set, diebold_mariano
from walkfold.report import Chart, Opening, Part, Row, Section, show, show_p
from walkfold.report.answer import advice, answer
from walkfold.report.charts import research as charts
from walkfold.report.verdict import profit_is_the_markets
from walkfold.research.horizon import static_forecast
from walkfold.research.study import Study
from walkfold.result import Result
from walkfold.trials import Location, count_runs
from walkfold.utils.arrays import Floats
from walkfold.utils.parallel import Progress, share_of

if TYPE_CHECKING:
    from walkfold.config import keywords

BASELINE = "naive"
_DEFAULT_MODELS = {"returns": "ar,arima,poly,trend,mean", "price": "ar,arima,poly,trend"}
_SHOWN_BARS = 126


class _JobOptions(OutputOptions, StoreOption, CompareOptions):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Study):
    """What `compare` found.

    Attributes
    ----------
    models : pandas.DataFrame
        A row for each model. Errors, in the units of `on`, and hits are over the bars that every model forecast.
        ``dm_pvalue`` tests equal accuracy with no change, and ``in_confidence_set`` marks the models that
        cannot be told from the best at 5%. ``r2_oos``, ``skill``, ``tradable``, ``alpha`` and ``conclusion`` are
        those of its backtest.
    forecasts : pandas.DataFrame
        Each model's forecast and the ``actual`` value, stamped with the decision bar.
    ahead : pandas.DataFrame
        With `horizon`, each model's static forecast from the first decision.
    results : dict
        Each model's whole backtest.
    """

    models: pd.DataFrame
    forecasts: pd.DataFrame
    ahead: pd.DataFrame
    results: dict[str, Result]

    kind = "compare"
    files = ("models.csv", "forecasts.csv", "ahead.csv", "config.toml")

    @property
    def conclusion(self) -> Conclusion:
        """The best conclusion of any model that traded. Each allows for every trial."""
        return self.results[self._leader].summary.conclusion

    @property
    def _leader(self) -> str:
        return max(self.results, key=lambda name: standing(self.results[name].summary))

    def _figures(self) -> dict[str, Any]:
        return {"conclusion": self.conclusion, "n": len(self.forecasts), "models": self.models.to_dict("records")}

    def _opening(self) -> Opening:
        table = self.models.set_index("model")
        best, richest = table["rmse"].idxmin(), table["net"].idxmax()
        if best == BASELINE or table["rmse"][best] == table["rmse"][BASELINE]:
            accuracy = "No model was more accurate than forecasting no change."
        else:
            gain = 1 - table["rmse"][best] / table["rmse"][BASELINE]
            luck = "could be chance" if table["in_confidence_set"][BASELINE] else _source_of_gain(table.loc[best])
            accuracy = (
                f"{best} was the most accurate, with an RMSE {gain:.2%} below that of no change. That gain {luck}."
            )
        out = list(table.index[~table["in_confidence_set"]])
        beaten = (
            f"Clearly less accurate than the best: {', '.join(out)}." if out else "None is clearly worse than the rest."
        )
        idle = self.results[BASELINE].summary
        holding, interest = idle.benchmark.final_equity - self.config["cash"], max(idle.pnl.net, 0.0)
        pays = table["net"].max() > interest
        if pays:
            money = f"{richest} made the most after costs, {table['net'][richest]:,.0f}"
        elif interest:
            money = f"None made more after costs than the {interest:,.0f} that cash earned"
        else:
            money = "None made money after costs"
        richest_run = self.results[richest].summary
        if profit_is_the_markets(richest_run):
            money += ", mostly from the market's own move"
        if richest_run.trading.at_deciding_close:
            money += ", with fills at the very close that decided them"
        held = f"holding {idle.benchmark_name}" if idle.benchmark_name else "holding"
        money += f"; {held} {'made' if holding > 0 else 'lost'} {abs(holding):,.0f}."
        leader = self.results[self._leader].summary
        verdict = [
            *answer(leader, "the best model"),
            f"The model with the best case is {self._leader}.",
            accuracy,
            beaten,
            money,
        ]
        failed = [
            f"{name}: {result.summary.refits.failed} refits failed."
            for name, result in self.results.items()
            if result.summary.refits and result.summary.refits.failed
        ]
        units = "price" if self.config["on"] == "price" else "log returns"
        times = self.bars.times[self.bars.times.get_indexer(self.forecasts["time"]) + 1]
        verdict += [*failed, advice(leader, "comparison")]
        opening = self._open_with(f"{len(table)} models compared", times, verdict, f"Errors in {units}")
        return replace(opening, conclusion=self.conclusion)

    def _sections(self) -> Sequence[Section]:
        rows: list[Row] = [
            (
                row.model,
                *(show(error, "#.7g") for error in (row.mae, row.rmse)),
                show(row.hit_rate, ".1%"),
                show_p(row.dm_pvalue),
                "yes" if row.in_confidence_set else "no",
                show(row.net, ",.0f"),
                show(row.sharpe, ".2f"),
            )
            for row in self.models.itertuples()
        ]
        return [Section(("Model", "MAE", "RMSE", "Hits", "DM p", "In set", "Net P&L", "Sharpe"), rows)]

    def _parts(self) -> Sequence[Part]:
        table = self.forecasts.set_index("time")
        guesses, actual = table.drop(columns="actual"), table["actual"]
        squares = guesses.sub(actual, axis=0) ** 2
        gains = (-squares).add(squares[BASELINE], axis=0).cumsum()
        curves = pd.DataFrame(
            {name: result.equity.set_index("time")["equity"] for name, result in self.results.items()}
        )
        curves["buy and hold"] = self.results[BASELINE].equity["benchmark"].to_numpy()
        blocks = [
            Chart(
                "forecasts",
                partial(charts.lines, "Forecasts and the actual series", table[-_SHOWN_BARS:], "actual", linewidth=0.9),
                f"The last {min(len(table), _SHOWN_BARS)} forecasts. On prices, even no change looks close.",
            ),
            Chart(
                "error_saved",
                partial(charts.lines, "Squared error saved, against no change", gains),
                "A model with skill climbs steadily. A jump is one lucky bar.",
            ),
            Chart(
                "equity",
                partial(charts.lines, "Equity after costs", curves, "buy and hold"),
                "Each model traded alike, but for any options in its name.",
            ),
        ]
        text = (
            "DM p is the Diebold-Mariano p-value for equal accuracy with no change (naive). The set is the 95% model "
            "confidence set: the models that cannot be told from the most accurate."
        )
        return [Part("Accuracy and profit", [*self._sections(), *blocks], text), *self._fans(), self._settings()]

    def _fans(self) -> list[Part]:
        if self.ahead.empty:
            return []
        origin, horizon = self.bars.times.get_loc(self.results[BASELINE].equity["time"].iloc[0]), self.config["horizon"]
        closes = pd.Series(self.bars.close, self.bars.times)[max(origin - horizon, 0) : origin + horizon + 1]
        caption = "Fitted once, then fed its own forecasts."
        fans = [
            Chart(f"ahead {name}", partial(charts.fan, name, table, closes), caption)
            for name, table in self.ahead.groupby("model", sort=False)
        ]
        return [Part(f"{horizon:,} bars ahead", fans, "Without new bars, a forecast soon fades into its drift.")]


def _source_of_gain(model: pd.Series) -> str:
    """Say what it means that a model is clearly more accurate than no change."""
    if not model["skill"]:
        return "may be no more than the series' drift: it shows no forecasting skill"
    return "shows skill" if model["tradable"] else "disappears at the prices that orders would really get"


@takes(DataOptions, CompareOptions, ForecastOptions, SignalOptions, AccountOptions, OutputOptions, StoreOption)
def compare(
    data: Any = None,
    *,
    config: str | PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Unpack["keywords.Compare"],
) -> Comparison:
    """Backtest several `models` over the same bars, and test which differ in accuracy.

    Takes the options of ``walkfold compare``. A model is a name, text such as ``"ar lags=1-4"``, a dict of
    options with a ``model``, or an object. Each counts as a trial. Files are written only if `out` or `store` is set.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        One symbol's prices. By default, the demo series.
    config : path, optional
        A TOML file of options. Those given as arguments override it.
    progress : callable, optional
        Called with the amount of work done and the amount in all.
    """
    shared = collect([CompareOptions, StoreOption, Config], config, {"data": data, **options})
    if shared.get("strategy"):
        raise ConfigError(
            f"compare is for models. For strategies, use sweep with {Option('grid', 'strategy=a.py:A,b.py:B')}."
        )
    job = _JobOptions.parse({name: shared.pop(name, None) for name in _JobOptions.declared()})
    Comparison.check_out(job, shared.get("data"))
    location = Location.of(job.store, job.out)
    specs = list(
        job.models or parse_models(shared.get("model", _DEFAULT_MODELS.get(shared.get("on", "returns"), "ar")))
    )
    if {"model": BASELINE} not in specs:
        specs.append({"model": BASELINE})
    if fixed := {name for spec in specs for name in spec} & {"on", "start", "ahead", "cash", *DataOptions.declared()}:
        raise ConfigError(
            f"{Option('models')}: {min(fixed)} must be the same for every model. Give it as an option of its own."
        )
    members = {name: Config.parse(chosen) for name, chosen in member_options(specs, shared, Config).items()}
    bars = load_bars(**members[BASELINE].pick(DataOptions))
    market = MarketData.of(bars)
    configs = dict(zip(members, on_the_same_bars(list(members.values()), market), strict=True))
    paths = (
        [static_forecast(bars, member, job.horizon).assign(model=name) for name, member in configs.items()]
        if job.horizon
        else []
    )
    results = {}
    for number, (name, member) in enumerate(configs.items()):
        try:
            results[name] = run(member, share_of(progress, number, len(configs)), market)
        except NeverFitted as error:
            raise ConfigError(f"{name} made no forecasts. {error.message}") from error
    # No change never trades, and so is no trial, unless there is no other.
    tried = [name for name in results if name != BASELINE] or [BASELINE]
    tally = count_runs([(members[name], results[name]) for name in tried], market, location)
    results = {name: replace(result, summary=result.summary.among(*tally)) for name, result in results.items()}
    baseline = configs[BASELINE]
    forecasts = _forecasts(results, baseline.on == "price", baseline.bars_ahead)
    record = to_record({name: shared.get(name) for name in MODELS.options}) | recorded(baseline) | recorded(job)
    record = {name: value for name, value in record.items() if name not in ("model", "store")} | to_record(
        {"models": specs}
    )
    ahead = pd.concat(paths, ignore_index=True) if paths else pd.DataFrame()
    market = replace(market, notes=_findings(results))
    return Comparison(
        market, record, _table(results, forecasts, baseline.seed, baseline.bars_ahead), forecasts, ahead, results
    ).saved_as(job)


def _findings(results: dict[str, Result]) -> tuple[str, ...]:
    """Give each of the runs' findings once, with the models that have it unless all do."""
    found = {name: result.summary.findings for name, result in results.items() if name != BASELINE}
    owners = {note: [name for name in found if note in found[name]] for notes in found.values() for note in notes}
    return tuple(note if len(names) == len(found) else f"{', '.join(names)}: {note}" for note, names in owners.items())


def _forecasts(results: dict[str, Result], on_price: bool, ahead: int) -> pd.DataFrame:
    baseline = results[BASELINE].forecasts
    columns = {name: result.forecasts["price_forecast" if on_price else "forecast"] for name, result in results.items()}
    actual = baseline["close"].shift(-ahead) if on_price else baseline["actual"]
    table = pd.DataFrame({"time": baseline["time"], **columns, "actual": actual}).dropna(ignore_index=True)
    if actual.isna().all():
        raise DataError(
            f"No forecast has an outcome, since fewer than {ahead + 1:,} bars are left from the first decision on.\n"
            f"Give an earlier {Option('start')}, or a smaller {Option('ahead')}."
        )
    if table.empty:
        name = next(name for name, column in columns.items() if column[:-1].isna().any())
        raise ConfigError(
            f"{name} made no forecasts: {results[name].refits['error'].iloc[0]}\nMend it, or leave it out."
        )
    return table


def _table(results: dict[str, Result], forecasts: pd.DataFrame, seed: int, ahead: int) -> pd.DataFrame:
    actual, naive = forecasts["actual"].to_numpy(), forecasts[BASELINE].to_numpy()
    guesses: Floats = forecasts[list(results)].to_numpy().T
    errors, summaries = guesses - actual, [result.summary for result in results.values()]
    shared = [result.forecasts[result.forecasts["time"].isin(forecasts["time"])] for result in results.values()]
    in_set = confidence_set(errors**2, seed, 2 * ahead)
    return pd.DataFrame(
        {
            "model": list(results),
            "mae": np.abs(errors).mean(axis=1),
            "rmse": np.sqrt(np.mean(errors**2, axis=1)),
            "hit_rate": np.array([Accuracy.of(table).hit_rate for table in shared], dtype=float),
            "dm_pvalue": np.array(
                [diebold_mariano(actual, guess, naive, reach=2 * ahead) for guess in guesses], dtype=float
            ),
            "mcs_pvalue": in_set,
            "in_confidence_set": ~(in_set < LEVEL),
            "net": [summary.pnl.net for summary in summaries],
            "sharpe": np.array([summary.performance.sharpe for summary in summaries], dtype=float),
            "r2_oos": np.array([summary.skill and summary.skill.r2_oos for summary in summaries], dtype=float),
            "skill": [bool(summary.skill and summary.skill.found) for summary in summaries],
            "tradable": [bool(summary.skill and summary.skill.tradable) for summary in summaries],
            "alpha": np.array([summary.relative and summary.relative.alpha for summary in summaries], dtype=float),
            "conclusion": [summary.conclusion for summary in summaries],
        }
    )
