"""Test error against flexibility: one cross-validation over the whole of the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from walkfold.config import (
    ConfigSource,
    CurveOptions,
    DataOptions,
    ForecastOptions,
    OutputOptions,
    gather,
    recorded,
    takes,
)
from walkfold.errors import ConfigError, DataError, ModelError, Option
from walkfold.features import Exogenous, Sample, make_target, take
from walkfold.features.market import with_features
from walkfold.features.targets import labels_within
from walkfold.feeds import Bars, MarketData, load_bars
from walkfold.feeds.bars import Given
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


_ABOUT_CURVE = (
    "Training error tends to fall with flexibility, and test error need not. The two are measured on different rows, "
    "so compare their slopes and not their levels."
)


class _CurveConfig(OutputOptions, CurveOptions, ForecastOptions, DataOptions):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class ErrorCurve(Study):
    """The outcome of `cross_validate`: each candidate's error.

    Errors are mean squared errors, in squared `units`, or a log loss.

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
        rows = self.curve.to_dict("records")
        candidates = []
        for candidate, row, splits in zip(self.candidates, rows, self.splits.tolist(), strict=True):
            params = {name: candidate.params.get(name) for name in ("lags", "degree", "order")}
            candidates.append(params | row | {"splits": splits})
        return {
            "rows": len(self.times),
            "units": self.units,
            "candidates": candidates,
            "zero_mse": self.zero_mse,
            "zero_test_mse": self.zero_test_mse,
        }

    def _opening(self) -> Opening:
        chosen = self.curve[self.curve["chosen"]].iloc[0]
        verdict = [f"Selection by {self.config['select']} chooses {chosen['candidate']}."]
        if self.zero_test_mse > 0:
            verdict += self._against_baseline(chosen["mse"])
        what = f"{model_name(self.config)}, by {self.config['cv']} cross-validation"
        loss = "Log loss" if self.units == LOG_LOSS else f"Mean squared errors in {self.units}"
        opening = self._open_with(what, self.times, verdict, f"{loss}, over {self.splits.shape[1]:,} splits")
        for bars in self.market.members:
            if bars.features:
                opening.findings.extend(bars.features.notes)
        return opening

    def _against_baseline(self, test_error: float) -> list[str]:
        gap = test_error / self.zero_test_mse - 1
        direction = "above" if gap > 0 else "below"
        comparison = f"{_show_gap(abs(gap))} {direction}" if gap else "equal to"
        if gap < 0:
            advice = "The best of several looks better than it is, so confirm it with walkfold run."
        else:
            advice = "On this evidence the model is not worth using."
        return [f"Its test error is {comparison} that of forecasting {self._baseline}.", advice]

    def _sections(self) -> Sequence[Section]:
        rows: list[Row] = [
            (
                row.candidate,
                show(row.mse, ".5g"),
                show(row.std_error, ".5g"),
                show(row.train_mse, ".5g"),
                "chosen" if row.chosen else row.error,
            )
            for row in self.curve.itertuples()
        ]
        rows.append((self._baseline, show(self.zero_test_mse, ".5g"), "", show(self.zero_mse, ".5g"), ""))
        return [Section(("Candidate", "Test", "Std error", "Training", ""), rows)]

    def _parts(self) -> Sequence[Part]:
        draw = partial(charts.error_curve, self.curve, self.splits, self.zero_test_mse, self.units)
        draw_mean = partial(draw, with_splits=False)
        draw_splits = partial(draw, with_splits=True)
        blocks: list[Chart | Section] = [
            Chart("curve", draw_mean, _ABOUT_CURVE),
            Chart(
                "splits",
                draw_splits,
                "The level of a split mostly shows how volatile its bars were. Compare their slopes.",
            ),
        ]
        return [Part("Error against flexibility", [*blocks, *self._sections()]), self._settings()]


def _show_gap(gap: float) -> str:
    """Write a positive fraction in percent, and never as 0.0%."""
    return f"{gap:,.1%}" if gap >= 0.001 else "under 0.1%"


@takes(DataOptions, ForecastOptions, CurveOptions, OutputOptions)
def cross_validate(
    data: Any = None, *, config: ConfigSource = None, **options: Unpack["keywords.CrossValidate"]
) -> ErrorCurve:
    """Score every candidate of a model on every split of the data.

    Takes the options of ``walkfold cv``. It uses all rows from `start` on, or the latest `window` of them, and
    leaves no candidate out. Files are written only if `out` is set.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        One symbol's prices. By default, the demo series.
    config : path or dict, optional
        A TOML file of options, or a result's ``summary.config``. Those given as arguments override it.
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
    """Score every candidate on every fold, mark the one that `select` chooses, and score a baseline on those folds."""
    predictor = make_predictor(config, Selector)
    [bars] = with_features(config, MarketData.of(bars)).members
    lookback = predictor.lookback
    if config.on == "price":
        # The forecast of no change needs the price before.
        lookback = max(lookback, 1)
    sample = _sample(bars, config, lookback)

    # The curve needs enough rows for folds, even if an information criterion makes the choice.
    selects_by_folds = config.select.startswith("cv")
    with_folds = config if selects_by_folds else config.model_copy(update={"select": "cv"})
    Selector(with_folds, predictor).check(predictor, len(sample))
    selector = Selector(config, predictor)
    predictor = predictor.settle(sample)
    folds = selector.folds(len(sample), sample.overlap)
    if folds.has_empty_part:
        raise DataError(
            f"Too little history: {len(sample)} rows leave a fold empty. Give more bars or fewer {Option('folds')}."
        )

    candidates = predictor.candidates()
    splits, failures = predictor.cross_validate(sample, candidates, folds)
    std_errors = np.full(len(splits), np.nan)
    if len(folds) > 1:
        std_errors = splits.std(axis=1, ddof=1) / np.sqrt(len(folds))
    curve = Curve(candidates, splits.mean(axis=1), std_errors, (), dict(failures))
    chosen = selector.choose(curve) if selects_by_folds else selector.select(predictor, sample)
    if chosen is None or len(failures) == len(candidates):
        raise ModelError(f"No candidate could be scored: {next(iter(failures.values()), 'overflow')}")
    table = {
        "candidate": list(map(str, candidates)),
        "mse": curve.scores,
        "std_error": std_errors,
        "train_mse": score_each(candidates, 1, partial(_training_error, predictor, sample)).values[:, 0],
        "chosen": np.arange(len(candidates)) == chosen,
        "error": [failures.get(position, "") for position in range(len(candidates))],
    }

    if predictor.classifies and not config.members:
        units = LOG_LOSS
        zero_mse, zero_test_mse = _base_rate(sample, folds, config)
    else:
        units = "price" if config.on == "price" else f"{config.returns} returns"
        if config.has_other_target:
            units = "labels"
        zero_mse, zero_test_mse = _no_change(sample, folds, config)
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
    given = {}
    if bars.features:
        # A value goes with the features of the close before it, which the first price lacks.
        blank_rows = 1 if config.on == "price" else 0
        table = np.pad(bars.features.values, ((blank_rows, 0), (0, 0)), constant_values=np.nan)
        at_decisions = replace(bars.features, values=table)
        given = {name: column[: len(values)] for name, column in at_decisions.given.items()}
        if features := at_decisions.for_model():
            exogenous = Exogenous(features.names, features.origins, read_only(features.values))
    labels = labels_within(make_target(config), values, given)
    rows = range(max(first_end - labels.horizon + 1, lookback), len(labels.y))
    days = read_only(times / DAY)
    weights = given.get(Given.SAMPLE_WEIGHT)
    sample = Sample(
        values, days, rows, config.seed, labels=labels, symbol=bars.symbol, exogenous=exogenous, weights=weights
    )
    return sample.complete()


def _series(bars: Bars, config: _CurveConfig) -> Floats:
    if config.on == "price":
        return read_only(bars.close)
    ratios = bars.close[1:] / bars.close[:-1]
    if config.returns == "log":
        return read_only(np.log(ratios))
    return read_only(100 * (ratios - 1))


def _training_error(predictor: Predictor, sample: Sample, candidate: Candidate) -> list[float]:
    model = predictor.fit(sample.with_lags(candidate.lookback), candidate)
    return [predictor.loss(model, sample, sample.rows, candidate.lookback)]


def _changes(sample: Sample, config: _CurveConfig) -> Floats:
    """Return the errors of forecasting no change."""
    if config.on == "price":
        return sample.target - take(sample.values, sample.rows, lag=1)
    return sample.target


def _no_change(sample: Sample, folds: Folds, config: _CurveConfig) -> tuple[float, float]:
    """Return the mean squared error of forecasting no change: on all rows, and over the folds."""
    squares = _changes(sample, config) ** 2
    weights = sample.weight
    overall = float(np.average(squares, weights=weights))
    is_leave_one_out = len(folds) == folds.rows
    if is_leave_one_out:
        return overall, overall
    return overall, float(np.mean([np.average(take(squares, test), weights=take(weights, test)) for _, test in folds]))


def _base_rate(sample: Sample, folds: Folds, config: _CurveConfig) -> tuple[float, float]:
    """Return the log loss of giving "up" the share that it had in training: on all rows, and over the folds."""
    ups = sample.labels.is_up(_changes(sample, config)).astype(np.float64)

    def loss(trained: Floats, tested: Floats) -> float:
        # A probability of 0 or 1 could give an infinite loss.
        probability = min(max(float(trained.mean()), 1e-6), 1 - 1e-6)
        share_up = float(tested.mean())
        return -share_up * math.log(probability) - (1 - share_up) * math.log(1 - probability)

    by_fold = [loss(take(ups, train), take(ups, test)) for train, test in folds]
    return loss(ups, ups), float(np.mean(by_fold))
