"""Test error against flexibility: one cross-validation over the whole of the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from walkfold.config import CurveOptions, DataOptions, ForecastOptions, OutputOptions, gather, recorded, takes
from walkfold.errors import ConfigError, DataError, ModelError, Option
from walkfold.features import Exogenous, Sample, make_target, take
from walkfold.features.table import with_features
from walkfold.feeds import Bars, MarketData, load_bars
from walkfold.feeds.times import DAY, is_daily, moment_span, wall_times
from walkfold.predictors import Candidate, Folds, Predictor, make_predictor
from walkfold.predictors.base import score_each
from walkfold.report import Chart, Opening, Part, Row, Section, show
from walkfold.report.charts import research as charts
from walkfold.report.charts.research import LOG_LOSS
from walkfold.report.summary_tables import model_name
from walkfold.research.study import Study
from walkfold.utils.arrays import Floats, read_only
from walkfold.validators import Curve, Selector

if TYPE_CHECKING:
    from walkfold.config import keywords


class _CurveConfig(OutputOptions, CurveOptions, ForecastOptions, DataOptions):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class ErrorCurve(Study):
    """What `cross_validate` found. Errors are mean squared errors, in squared `units`, or a log loss.

    Attributes
    ----------
    times : pandas.DatetimeIndex
        The bar of each row that was used.
    units : str
        What was forecast: the price, or which kind of returns.
    candidates : sequence of Candidate
        The model's settings, in the order of the rows of `curve` and `splits`.
    curve : pandas.DataFrame
        A row for each candidate: mean test error, its standard error, the error on its own training rows
        when fitted to them all, and whether it is the choice.
    splits : numpy.ndarray
        The test error of each candidate on each split.
    zero_mse, zero_test_mse : float
        The error of forecasting no change: on all rows, and on the same splits.
    """

    times: pd.DatetimeIndex
    units: str
    candidates: Sequence[Candidate]
    curve: pd.DataFrame
    splits: Floats
    zero_mse: float
    zero_test_mse: float

    kind = "cv"
    files = ("curve.csv", "config.toml")

    @property
    def _baseline(self) -> str:
        return "the base rate" if self.units == LOG_LOSS else "no change"

    def _figures(self) -> dict[str, Any]:
        rows = zip(self.candidates, self.curve.to_dict("records"), self.splits.tolist(), strict=True)
        listed = [
            {name: candidate.params.get(name) for name in ("lags", "degree", "order")} | row | {"splits": splits}
            for candidate, row, splits in rows
        ]
        baselines = {"zero_mse": self.zero_mse, "zero_test_mse": self.zero_test_mse}
        return {"rows": len(self.times), "units": self.units, "candidates": listed, **baselines}

    def _opening(self) -> Opening:
        chosen = self.curve[self.curve["chosen"]].iloc[0]
        verdict = [f"Selection by {self.config['select']} chooses {chosen['candidate']}."]
        if self.zero_test_mse > 0:
            gap = chosen["mse"] / self.zero_test_mse - 1
            size = f"{abs(gap):,.1%} {'above' if gap > 0 else 'below'}" if gap else "equal to"
            verdict.append(f"Its test error is {size} that of forecasting {self._baseline}.")
            caveat = "The best of several looks better than it is, so confirm it with walkfold run."
            verdict.append(caveat if gap < 0 else "On this evidence the model is not worth using.")
        what = f"{model_name(self.config)}, by {self.config['cv']} cross-validation"
        loss = "Log loss" if self.units == LOG_LOSS else f"Mean squared errors in {self.units}"
        opening = self._open_with(what, self.times, verdict, f"{loss}, over {self.splits.shape[1]:,} splits")
        opening.findings.extend(note for bars in self.market.members if bars.features for note in bars.features.notes)
        return opening

    def _sections(self) -> Sequence[Section]:
        rows: list[Row] = [
            (
                row.candidate,
                *(show(v, ".5g") for v in (row.mse, row.std_error, row.train_mse)),
                "chosen" if row.chosen else row.error,
            )
            for row in self.curve.itertuples()
        ]
        rows.append((self._baseline, show(self.zero_test_mse, ".5g"), "", show(self.zero_mse, ".5g"), ""))
        return [Section(("Candidate", "Test", "Std error", "Training", ""), rows)]

    def _parts(self) -> Sequence[Part]:
        draw = partial(charts.error_curve, self.curve, self.splits, self.zero_test_mse, self.units)
        blocks: list[Chart | Section] = [
            Chart("curve", partial(draw, False), "Training error always falls with flexibility; test error need not."),
            Chart("splits", partial(draw, True), "Splits differ mostly in how calm their bars were."),
        ]
        return [Part("Error against flexibility", [*blocks, *self._sections()]), self._settings()]


@takes(DataOptions, ForecastOptions, CurveOptions, OutputOptions)
def cross_validate(
    data: Any = None, *, config: str | PathLike[str] | None = None, **options: Unpack["keywords.CrossValidate"]
) -> ErrorCurve:
    """Score every candidate of a model on every split of the data.

    Takes the options of ``walkfold cv``. It uses all rows from `start` on, or the latest `window` of them, and
    leaves no candidate out. Files are written only if `out` is set.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        One symbol's prices. By default, the demo series.
    config : path, optional
        A TOML file of options. Those given as arguments override it.
    """
    settings = gather(_CurveConfig, config, {"data": data, **options})
    if settings.on == "price" and settings.returns != "log":
        raise ConfigError(f"{Option('returns')} does not apply to {Option('on', 'price')}. Leave one of them out.")
    if settings.bars_ahead > 1 and settings.returns != "log":
        raise ConfigError(
            f"{Option('ahead')} needs {Option('returns', 'log')}, since only those add up over bars. "
            "Change one of them."
        )
    ErrorCurve.check_out(settings, settings.data)
    return _cross_validate(load_bars(**settings.pick(DataOptions)), settings).saved_as(settings)


def _cross_validate(bars: Bars, config: _CurveConfig) -> ErrorCurve:
    predictor, [bars] = make_predictor(config, Selector), with_features(config, MarketData.of(bars)).members
    sample = _sample(bars, config, max(predictor.lookback, int(config.on == "price")))
    by_folds = config.select.startswith("cv")
    Selector(config if by_folds else config.model_copy(update={"select": "cv"}), predictor).check(
        predictor, len(sample)
    )
    selector = Selector(config, predictor)
    predictor, folds = predictor.settle(sample), selector.folds(len(sample), sample.overlap)
    if folds.has_empty_part:
        raise DataError(
            f"Too little history: {len(sample)} rows leave a fold empty. Give more bars or fewer {Option('folds')}."
        )
    candidates = predictor.candidates()
    splits, failures = predictor.cross_validate(sample, candidates, folds)
    spread = splits.std(axis=1, ddof=1) / np.sqrt(len(folds)) if len(folds) > 1 else np.full(len(splits), np.nan)
    curve = Curve(candidates, splits.mean(axis=1), spread, (), dict(failures))
    chosen = selector.choose(curve) if by_folds else selector.select(predictor, sample)
    if chosen is None or len(failures) == len(candidates):
        raise ModelError(f"No candidate could be scored: {next(iter(failures.values()), 'overflow')}")
    table = {
        "candidate": list(map(str, candidates)),
        "mse": curve.scores,
        "std_error": spread,
        "train_mse": score_each(candidates, 1, partial(_training_error, predictor, sample)).values[:, 0],
        "chosen": np.arange(len(candidates)) == chosen,
        "error": [failures.get(position, "") for position in range(len(candidates))],
    }
    units = "price" if config.on == "price" else f"{config.returns} returns"
    zero_mse, zero_test_mse = _no_change(sample, folds, config)
    if predictor.classifies and not config.members:
        units, (zero_mse, zero_test_mse) = LOG_LOSS, _base_rate(sample, folds, config)
    return ErrorCurve(
        market=MarketData.of(bars),
        config=recorded(config),
        times=bars.times[np.asarray(sample.end_rows) + len(bars) - len(sample.values)],
        units=units,
        candidates=candidates,
        curve=pd.DataFrame(table),
        splits=splits,
        zero_mse=zero_mse,
        zero_test_mse=zero_test_mse,
    )


def _sample(bars: Bars, config: _CurveConfig, lookback: int) -> Sample:
    """Return the rows whose labels end from `start` on, or the latest `window` of them."""
    values = _series(bars, config)
    times = wall_times(bars.times)
    daily = is_daily(times)
    times = times[len(times) - len(values) :]
    first_end = len(values) - (config.window or len(values))
    if config.start:
        start, _ = moment_span(config.start, bars.times.tz, daily)
        first_end = max(first_end, int(np.sum(times < start)))
    exogenous = None
    if bars.features:
        # On price, the first value has no close before it.
        table = np.pad(bars.features.values, ((int(config.on == "price"), 0), (0, 0)), constant_values=np.nan)
        exogenous = Exogenous(bars.features.names, bars.features.origins, read_only(table))
    labels = make_target(config).labels(values)
    rows = range(max(first_end - labels.horizon + 1, lookback), len(labels.y))
    days = read_only(times / DAY)
    return Sample(values, days, rows, config.seed, labels=labels, symbol=bars.symbol, exogenous=exogenous).complete()


def _series(bars: Bars, config: _CurveConfig) -> Floats:
    if config.on == "price":
        return read_only(bars.close)
    ratios = bars.close[1:] / bars.close[:-1]
    return read_only(np.log(ratios) if config.returns == "log" else 100 * (ratios - 1))


def _training_error(predictor: Predictor, sample: Sample, candidate: Candidate) -> list[float]:
    model = predictor.fit(sample.with_lags(candidate.lookback), candidate)
    return [predictor.loss(model, sample, sample.rows, candidate.lookback)]


def _changes(sample: Sample, config: _CurveConfig) -> Floats:
    return sample.target - (take(sample.values, sample.rows, lag=1) if config.on == "price" else 0)


def _no_change(sample: Sample, folds: Folds, config: _CurveConfig) -> tuple[float, float]:
    squares = _changes(sample, config) ** 2
    by_fold = squares if len(folds) == folds.rows else [take(squares, test).mean() for _, test in folds]
    return float(squares.mean()), float(np.mean(by_fold))


def _base_rate(sample: Sample, folds: Folds, config: _CurveConfig) -> tuple[float, float]:
    """Return the log loss of giving "up" the share that it had in training: on all rows, and over the folds."""
    ups = (_changes(sample, config) >= 0).astype(np.float64)

    def loss(trained: Floats, tested: Floats) -> float:
        chance, share = min(max(float(trained.mean()), 1e-6), 1 - 1e-6), float(tested.mean())
        return -share * math.log(chance) - (1 - share) * math.log(1 - chance)

    return loss(ups, ups), float(np.mean([loss(take(ups, train), take(ups, test)) for train, test in folds]))
