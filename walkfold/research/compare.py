"""Several models over the same bars, beside the forecast of no change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from walkfold.backtest import on_the_same_bars, run
from walkfold.config import (
    AccountOptions,
    CompareOptions,
    Config,
    ConfigSource,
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
from walkfold.config.parts import MODELS, SOURCES
from walkfold.config.values import parse_models
from walkfold.errors import ConfigError, DataError, NeverFitted, Option
from walkfold.features.costs import with_quoted_costs
from walkfold.feeds import MarketData, load_market
from walkfold.metrics import LEVEL, Conclusion
from walkfold.metrics.conclusion import standing
from walkfold.metrics.forecasts import Accuracy
from walkfold.metrics.significance import confidence_set, diebold_mariano
from walkfold.report import Chart, Opening, Part, Row, Section, show, show_p
from walkfold.report.answer import advice, answer
from walkfold.report.charts import research as charts
from walkfold.report.heading import key_figures, setup
from walkfold.report.verdict import holding, profit_is_the_markets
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
_POOLED_MODELS = "ar,poly,mean"
_SHOWN_BARS = 126
# Models that differed in these could not be compared.
_SHARED_OPTIONS = {"on", "start", "ahead", "cash", "universe", *DataOptions.declared()}


class _JobOptions(OutputOptions, StoreOption, CompareOptions):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Study):
    """The outcome of `compare`: the accuracy of several models on the same bars.

    Attributes
    ----------
    models : pandas.DataFrame
        A row for each model. Errors, in the units of `on`, and hits are over the bars that every model forecast.
        ``dm_pvalue`` tests equal accuracy with no change, and ``in_confidence_set`` marks the models that
        cannot be told from the best at 5%. ``r2_oos``, ``skill``, ``tradable``, ``alpha`` and ``conclusion`` are
        those of its backtest.
    forecasts : pandas.DataFrame
        Each model's forecast and the ``actual`` value, stamped with the decision bar and, for several, its
        ``symbol``. Their prices are then fractions of the close, so that all symbols weigh alike.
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

    @property
    def _units(self) -> str:
        """Those of `forecasts`."""
        if self.config["on"] != "price":
            return "log returns"
        return "fractions of the price" if "symbol" in self.forecasts else "price"

    def _figures(self) -> dict[str, Any]:
        return {"conclusion": self.conclusion, "n": len(self.forecasts), "models": self.models.to_dict("records")}

    def _opening(self) -> Opening:
        """Give the conclusion of the model with the best case, then accuracy, profit, failed refits and advice."""
        leader = self.results[self._leader].summary
        conclusion, *reasons = answer(leader, "the best model")
        verdict = [
            conclusion,
            f"The best model is {self._leader}, which has the strongest case for an edge.",
            *reasons,
            self._about_accuracy(),
            self._about_confidence_set(),
            self._about_profit(),
        ]
        for name, result in self.results.items():
            refits = result.summary.refits
            if refits and refits.failed:
                verdict.append(f"{name}: {refits.failed} refits failed.")
        verdict.append(advice(leader, "comparison"))
        decision_bars = self.market.times.get_indexer(self.forecasts["time"].unique())
        times = self.market.times[decision_bars + 1]
        opening = self._open_with(f"{len(self.models)} models compared", times, verdict, f"Errors in {self._units}")
        what_ran = setup(replace(leader, config=self.config | {"models": list(self.results)}))
        return replace(opening, conclusion=self.conclusion, figures=key_figures(leader), setup=what_ran)

    def _about_accuracy(self) -> str:
        table = self.models.set_index("model")
        rmse = table["rmse"]
        best = rmse.idxmin()
        if best == BASELINE or rmse[best] == rmse[BASELINE]:
            return "No model was more accurate than forecasting no change."
        gain = 1 - rmse[best] / rmse[BASELINE]
        meaning = "could be chance" if table["in_confidence_set"][BASELINE] else _source_of_gain(table.loc[best])
        return f"{best} was the most accurate, with an RMSE {gain:.2%} below that of no change. That gain {meaning}."

    def _about_confidence_set(self) -> str:
        excluded = list(self.models["model"][~self.models["in_confidence_set"]])
        if not excluded:
            return "No model is clearly less accurate than the rest."
        return f"Clearly less accurate than the best: {', '.join(excluded)}."

    def _about_profit(self) -> str:
        """Say which model made the most, if any beat the interest on cash, and what holding made."""
        net = self.models.set_index("model")["net"]
        richest = net.idxmax()
        # The baseline never trades, so all that it makes is interest.
        baseline = self.results[BASELINE].summary
        interest = max(baseline.pnl.net, 0.0)
        if net.max() > interest:
            text = f"{richest} made the most after costs, {net[richest]:,.0f}"
        elif interest:
            text = f"None made more after costs than the {interest:,.0f} that cash earned"
        else:
            text = "None made money after costs"
        richest_run = self.results[richest].summary
        if profit_is_the_markets(richest_run):
            text += ", mostly from the market's own move"
        if richest_run.trading.at_deciding_close:
            text += ", with fills at the very close that decided them"

        holding_pnl = baseline.benchmark.final_equity - self.config["cash"]
        verb = "made" if holding_pnl > 0 else "lost"
        return f"{text}; {holding(baseline)} {verb} {abs(holding_pnl):,.0f}."

    def _sections(self) -> Sequence[Section]:
        rows: list[Row] = [
            (
                row.model,
                show(row.mae, "#.7g"),
                show(row.rmse, "#.7g"),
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
        """Lay out the page: the table, charts of the forecasts, their errors and the equity, and any fan charts."""
        table = self.forecasts.set_index("time")
        squared_errors = table[list(self.results)].sub(table["actual"], axis=0) ** 2
        squared_errors = squared_errors.groupby("time").sum()
        of_symbol = ""
        if "symbol" in table:
            of_symbol = f" of {table['symbol'].iloc[-1]}"
            table = table[table["symbol"] == table["symbol"].iloc[-1]].drop(columns="symbol")
        remark = "Returns are mostly noise, so even good forecasts stay near zero."
        if self._units == "price":
            remark = "On prices, even no change looks close."
        error_saved = (-squared_errors).add(squared_errors[BASELINE], axis=0).cumsum()
        curves = pd.DataFrame(
            {name: result.equity.set_index("time")["equity"] for name, result in self.results.items()}
        )
        benchmark = holding(self.results[BASELINE].summary)
        curves[benchmark] = self.results[BASELINE].equity["benchmark"].to_numpy()
        blocks = [
            Chart(
                "forecasts",
                partial(charts.lines, "Forecasts and outcomes", table[-_SHOWN_BARS:], "actual", linewidth=0.9),
                f"The last {min(len(table), _SHOWN_BARS)} forecasts{of_symbol}, in {self._units}. {remark}",
            ),
            Chart(
                "error_saved",
                partial(charts.lines, "Squared error saved, against no change", error_saved),
                "A model with skill climbs steadily. A jump is one lucky bar.",
            ),
            Chart(
                "equity",
                partial(charts.lines, "Equity after costs", curves, benchmark),
                "All were traded by the same rules, apart from any options in a model's name.",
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
        ahead = self.ahead
        bars = self.bars
        if "symbol" in ahead:
            ahead = ahead[ahead["symbol"] == ahead["symbol"].iloc[0]]
            bars = self.market.members[self.market.symbols.index(ahead["symbol"].iloc[0])]
        origin = bars.times.searchsorted(self.results[BASELINE].equity["time"].iloc[0], "right") - 1
        horizon = self.config["horizon"]
        closes = pd.Series(bars.close, bars.times)[max(origin - horizon, 0) : origin + horizon + 1]
        caption = f"{bars.symbol}: fitted once, then fed its own forecasts."
        text = (
            "Here each model's forecasts are put into prices. Without new bars, they soon settle on its drift or trend."
        )
        fans = [
            Chart(f"ahead {name}", partial(charts.fan, name, table, closes), caption)
            for name, table in ahead.groupby("model", sort=False)
        ]
        return [Part(f"The price {horizon:,} bars ahead", fans, text)]


def _source_of_gain(model: pd.Series) -> str:
    """Say what it means that a model is clearly more accurate than no change."""
    if not model["skill"]:
        return "may be no more than the series' drift: it shows no forecasting skill"
    if not model["tradable"]:
        return "disappears at the prices that orders would really get"
    return "shows skill"


@takes(DataOptions, CompareOptions, ForecastOptions, SignalOptions, AccountOptions, OutputOptions, StoreOption)
def compare(
    data: Any = None,
    *,
    config: ConfigSource = None,
    progress: Progress | None = None,
    **options: Unpack["keywords.Compare"],
) -> Comparison:
    """Backtest several `models` over the same bars, and test which differ in accuracy.

    Takes the options of ``walkfold compare``. A model is a name, text such as ``"ar lags=1-4"``, a dict of
    options with a ``model``, or an object. Each counts as a trial. Files are written only if `out` or `store` is set.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        The prices; a list, or a dict by symbol, gives several. By default, the demo series.
    config : path or dict, optional
        A TOML file of options, or a result's ``summary.config``. Those given as arguments override it.
    progress : callable, optional
        Called with the amount of work done and the amount in all.
    """
    shared = collect([CompareOptions, StoreOption, Config], config, {"data": data, **options})
    if shared.get("strategy"):
        raise ConfigError(
            f"compare is for models. For strategies, use sweep with {Option('grid', 'strategy=a.py:A,b.py:B')}."
        )
    if sources := [name for name in SOURCES if shared.get(name) is not None]:
        raise ConfigError(f"compare is for models. For {sources[0]}, run each and give their folders to evaluate.")
    job = _JobOptions.parse({name: shared.pop(name, None) for name in _JobOptions.declared()})
    Comparison.check_out(job, shared.get("data"))
    location = Location.of(job.store, job.out)
    specs = _model_specs(job, shared)
    members = {name: Config.parse(values) for name, values in member_options(specs, shared, Config).items()}
    if any(member.trades_spread for member in members.values()):
        raise ConfigError(
            f"{Option('model', 'pairs')} forecasts a spread, and the others a return. Set them side by side with sweep."
        )
    market = load_market(members[BASELINE]).on_shared_periods()
    members = {name: with_quoted_costs(member, market) for name, member in members.items()}
    configs = dict(zip(members, on_the_same_bars(list(members.values()), market), strict=True))

    ahead = pd.DataFrame()
    if job.horizon:
        paths = [static_forecast(market, member, job.horizon).assign(model=name) for name, member in configs.items()]
        ahead = pd.concat(paths, ignore_index=True)
    results = _run_each(configs, market, progress)
    # No change never trades, and so is no trial, unless there is no other.
    tried = [name for name in results if name != BASELINE] or [BASELINE]
    tally = count_runs([(members[name], results[name]) for name in tried], market, location)
    results = {name: replace(result, summary=result.summary.among(*tally)) for name, result in results.items()}

    baseline = configs[BASELINE]
    forecasts = _forecasts(results, baseline.on == "price", baseline.bars_ahead)
    record = to_record({name: shared.get(name) for name in MODELS.options}) | recorded(baseline) | recorded(job)
    record = {name: value for name, value in record.items() if name not in ("model", "store")}
    record |= to_record({"models": specs})
    market = replace(market, notes=_findings(results))
    models = _model_table(results, forecasts, baseline.seed, baseline.bars_ahead)
    return Comparison(market, record, models, forecasts, ahead, results).saved_as(job)


def _model_specs(job: _JobOptions, shared: dict[str, Any]) -> list[dict[str, Any]]:
    """Return each model's own options, from `models`, `model` or the defaults. The baseline is always among them."""
    default_models = _DEFAULT_MODELS.get(shared.get("on", "returns"), "ar")
    if shared.get("pool"):
        default_models = _POOLED_MODELS
    specs = list(job.models or parse_models(shared.get("model", default_models)))
    if {"model": BASELINE} not in specs:
        specs.append({"model": BASELINE})
    misplaced = {name for spec in specs for name in spec} & _SHARED_OPTIONS
    if misplaced:
        raise ConfigError(
            f"{Option('models')}: {min(misplaced)} must be the same for every model. Give it as an option of its own."
        )
    return specs


def _run_each(configs: dict[str, Config], market: MarketData, progress: Progress | None) -> dict[str, Result]:
    results = {}
    for number, (name, config) in enumerate(configs.items()):
        try:
            results[name] = run(config, share_of(progress, number, len(configs)), market)
        except NeverFitted as error:
            raise ConfigError(f"{name} made no forecasts. {error.message}") from error
    return results


def _findings(results: dict[str, Result]) -> tuple[str, ...]:
    """Give each of the runs' findings once, with the models that have it unless all do."""
    by_model = {name: result.summary.findings for name, result in results.items() if name != BASELINE}
    notes = []
    for finding in dict.fromkeys(chain.from_iterable(by_model.values())):
        models = [name for name, findings in by_model.items() if finding in findings]
        if len(models) == len(by_model):
            notes.append(finding)
        else:
            notes.append(f"{', '.join(models)}: {finding}")
    return tuple(notes)


def _forecasts(results: dict[str, Result], on_price: bool, ahead: int) -> pd.DataFrame:
    """Put the models' forecasts beside the actual values, on the bars where all of them are known."""
    by_model = {name: result.forecasts.set_index(["time", "symbol"]) for name, result in results.items()}
    baseline = by_model[BASELINE]
    if on_price:
        forecast_column = "price_forecast"
        actual = baseline["close"].groupby("symbol").shift(-ahead)
    else:
        forecast_column = "forecast"
        actual = baseline["actual"]
    columns = {name: forecasts[forecast_column].reindex(baseline.index) for name, forecasts in by_model.items()}
    table = pd.DataFrame({**columns, "actual": actual})
    if len(results[BASELINE].summary.symbols) == 1:
        table = table.droplevel("symbol")
    elif on_price:
        table = table.div(baseline["close"], axis=0)
    table = table.dropna().reset_index()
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


def _model_table(results: dict[str, Result], forecasts: pd.DataFrame, seed: int, ahead: int) -> pd.DataFrame:
    """Build `Comparison.models`: accuracy on the bars that every model forecast, and the figures of each backtest."""
    actual = forecasts["actual"].to_numpy()
    naive = forecasts[BASELINE].to_numpy()
    by_model: Floats = forecasts[list(results)].to_numpy().T
    errors = by_model - actual
    # Forecasts of several bars overlap, so the tests must allow for errors that are correlated that far.
    reach = 2 * ahead
    # Symbols that move together are not separate evidence, so the losses of each date are added up.
    dates, _ = forecasts["time"].factorize()
    mcs_pvalues = confidence_set(np.array([np.bincount(dates, losses) for losses in errors**2]), seed, reach)
    dm_pvalues = [diebold_mariano(actual, predicted, naive, dates, reach) for predicted in by_model]
    on_shared_bars = [result.forecasts.merge(forecasts.filter(["time", "symbol"])) for result in results.values()]

    summaries = [result.summary for result in results.values()]
    skills = [summary.skill for summary in summaries]
    r2_oos = [skill.r2_oos if skill else None for skill in skills]
    alphas = [summary.relative.alpha if summary.relative else None for summary in summaries]
    return pd.DataFrame(
        {
            "model": list(results),
            "mae": np.abs(errors).mean(axis=1),
            "rmse": np.sqrt(np.mean(errors**2, axis=1)),
            "hit_rate": np.array([Accuracy.of(table).hit_rate for table in on_shared_bars], dtype=float),
            "dm_pvalue": np.array(dm_pvalues, dtype=float),
            "mcs_pvalue": mcs_pvalues,
            # With too few bars the p-values are NaN, and every model stays in.
            "in_confidence_set": ~(mcs_pvalues < LEVEL),
            "net": [summary.pnl.net for summary in summaries],
            "sharpe": np.array([summary.performance.sharpe for summary in summaries], dtype=float),
            "r2_oos": np.array(r2_oos, dtype=float),
            "skill": [bool(skill and skill.found) for skill in skills],
            "tradable": [bool(skill and skill.tradable) for skill in skills],
            "alpha": np.array(alphas, dtype=float),
            "conclusion": [summary.conclusion for summary in summaries],
        }
    )
