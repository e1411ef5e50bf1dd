"""Other targets, weighted rows and a universe, against scikit-learn on rows that are stacked here."""

import runpy
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import walkfold
from walkfold.errors import ConfigError, DataError, ModelError
from walkfold.predictors.regressor import RidgeRegressor

from helpers import FREE, ROOT, ar_returns, prices

BARRIERS = runpy.run_path(str(ROOT / "validators/barriers.py"))
BARS = 220
WINDOW = 120
FRAMES = {
    name: prices(BARS, seed=seed).assign(x=ar_returns(BARS, [0.5], 50 + seed)) for seed, name in enumerate("ABCDE")
}
POOL = {"pool": True, "lags": 0, "features": "x", "window": WINDOW, "refit": "never", "fill": "next-open"}


def column(name):
    return pd.DataFrame({symbol: frame[name] for symbol, frame in FRAMES.items()})


LOG_CLOSES = np.log(column("close"))
TIMES = LOG_CLOSES.index


def forward(ahead):
    return LOG_CLOSES.shift(-ahead) - LOG_CLOSES


def fitted(result, labels, ahead=1, weights=None):
    """Fit the rows whose labels end within the run's first window, and return the model with those rows."""
    close = TIMES.get_loc(result.refits["time"][0])
    rows = TIMES[close - WINDOW - ahead + 1 : close - ahead + 1]
    weights = LOG_CLOSES * 0 + 1 if weights is None else weights
    columns = {"x": column("x"), "y": labels, "weight": weights, "gain": forward(ahead)}
    table = pd.DataFrame({name: values.loc[rows].stack() for name, values in columns.items()}).dropna()
    return LinearRegression().fit(table[["x"]].to_numpy(), table["y"], table["weight"]), table


def predictions_of(model, result):
    x = column("x").stack()[pd.MultiIndex.from_frame(result.forecasts[["time", "symbol"]])]
    return model.predict(x.to_numpy()[:, None])


@pytest.mark.parametrize("model", ["ar", "sklearn.linear_model:LinearRegression"])
@pytest.mark.parametrize("ahead", [1, 4])
@pytest.mark.parametrize("target", ["return", "relative", "rank"])
def test_each_target_is_learnt_as_scikit_learn_learns_its_stacked_weighted_rows(target, ahead, model):
    returns = forward(ahead)
    labels = {
        "return": returns,
        "relative": returns.sub(returns.mean(axis=1), axis=0),
        "rank": (returns.rank(axis=1) - 1) / 4,
    }[target]
    weights = 1 / (LOG_CLOSES.diff() ** 2).ewm(span=60, min_periods=20).mean()
    options = {"model": model, "target": target, "ahead": ahead, "sample_weight": "inverse-variance"}
    result = walkfold.backtest(FRAMES, **options, **POOL)
    regression, rows = fitted(result, labels, ahead, weights)
    expected = predictions_of(regression, result)
    if target != "return":
        assert result.forecasts["prediction"].to_numpy() == pytest.approx(expected, abs=1e-10)
        assert result.forecasts["label"].to_numpy() == pytest.approx(
            labels.loc[result.forecasts["time"][0] :].to_numpy().ravel(), nan_ok=True
        )
    if target == "rank":
        to_returns = LinearRegression().fit(rows[["y"]].to_numpy(), rows["gain"], rows["weight"])
        expected = to_returns.predict(expected[:, None])
    assert result.forecasts["forecast"].to_numpy() == pytest.approx(expected, abs=1e-10)


def test_the_triple_barrier_labels_by_the_first_barrier_that_a_close_reaches():
    frame = FRAMES["A"]
    labels = BARRIERS["triple_barrier"](frame)
    log_closes = np.log(frame["close"])
    widths = 2 * log_closes.diff().ewm(span=60, min_periods=20).std()
    for time, (label, end) in labels.iterrows():
        moves = (log_closes[time:][1:11] - log_closes[time]).to_numpy()
        step = next((step for step, move in enumerate(moves) if abs(move) >= widths[time]), 9)
        assert (label, end) == (np.sign(moves[step]), log_closes[time:].index[step + 1])
    assert len(labels) > BARS - 35


def test_a_function_is_learnt_from_the_labels_that_have_ended():
    result = walkfold.backtest(FRAMES, target=BARRIERS["triple_barrier"], **POOL)
    tables = pd.concat({name: BARRIERS["triple_barrier"](frame) for name, frame in FRAMES.items()}, axis=1, sort=True)
    has_ended = tables.xs("label_end", axis=1, level=1) <= result.refits["time"][0]
    regression, _ = fitted(result, tables.xs("label", axis=1, level=1).where(has_ended).reindex(TIMES))
    assert result.forecasts["prediction"].to_numpy() == pytest.approx(predictions_of(regression, result), abs=1e-10)


def test_a_meta_labels_side_signs_the_returns_that_it_is_calibrated_on_and_its_forecast():
    result = walkfold.backtest(FRAMES, target=BARRIERS["meta_label"], **POOL)
    tables = pd.concat({name: BARRIERS["meta_label"](frame) for name, frame in FRAMES.items()}, axis=1)
    labels, ends, sides = (tables.xs(name, axis=1, level=1) for name in ("label", "label_end", "side"))
    regression, rows = fitted(result, labels.where(ends <= result.refits["time"][0]))
    to_returns = LinearRegression().fit(rows[["y"]].to_numpy(), rows["gain"] * sides.stack()[rows.index])
    gains = to_returns.predict(predictions_of(regression, result)[:, None])
    expected = gains * sides.loc[result.forecasts["time"][0] :].to_numpy().ravel()
    assert result.forecasts["forecast"].to_numpy() == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.parametrize("cv", ["forward", "kfold", "purged", "combinatorial", "holdout", "random"])
def test_no_splitter_trains_on_a_label_that_overlaps_one_under_test(cv, pool):
    spans = []

    def long_and_short(bars):
        lengths = np.where(bars.index.day % 9 == 0, 6, 1)
        ends = pd.Series(np.r_[bars.index, [pd.NaT] * 6][np.arange(len(bars)) + lengths], bars.index)
        return pd.DataFrame({"label": bars["x"], "label_end": pd.to_datetime(ends)})

    original = RidgeRegressor.cross_validate

    def watch(self, sample, candidates, folds):
        spans.append((sample.time, sample.label_end, list(folds)))
        return original(self, sample, candidates, folds)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RidgeRegressor, "cross_validate", watch)
        options = POOL | {"pool": pool, "model": "ridge", "cv": cv, "target": long_and_short, "lags": "0-1", "jobs": 1}
        walkfold.backtest(FRAMES if pool else FRAMES["A"], **options)
    [(starts, ends, folds)] = spans
    assert (ends - starts).max() >= 6
    for train, test in folds:
        train, test = np.asarray(train), np.asarray(test)
        overlaps = (starts[train][:, None] < ends[test]) & (starts[test] < ends[train][:, None])
        assert len(train)
        assert not overlaps.any()


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (lambda bars: bars["close"].pct_change(3).shift(-3), "looks ahead"),
        (lambda bars: bars["close"].pct_change().shift(-1) / bars["close"].std(), "looks ahead"),
        (lambda bars: pd.DataFrame({"label": bars["x"], "side": np.sign(bars["close"].diff().shift(-1))}), "side"),
        (lambda bars: 1.0, "must return labels"),
    ],
)
def test_a_target_that_looks_past_its_end_is_refused(target, cause):
    with pytest.raises(ModelError, match=cause):
        walkfold.backtest(FRAMES["A"], target=target, window=WINDOW)


@pytest.mark.parametrize("options", [{"model": "arima"}, {"on": "price"}, {"refit": "drift"}], ids=str)
def test_a_target_is_refused_where_it_cannot_work(options):
    with pytest.raises(ConfigError, match="target"):
        walkfold.backtest(FRAMES, target="relative", **options)


def test_cross_validation_scores_a_weighted_target():
    frame = FRAMES["A"]
    options = {"lags": 0, "features": "x", "sample_weight": lambda bars: bars["volume"]}
    curve = walkfold.cross_validate(frame, target=lambda bars: np.sign(bars["close"].diff().shift(-1)), **options)
    rows = frame.assign(y=np.sign(frame["close"].diff().shift(-1)))[:-1]
    errors = rows["y"] - LinearRegression().fit(rows[["x"]], rows["y"], rows["volume"]).predict(rows[["x"]])
    assert curve.curve["train_mse"][0] == pytest.approx(np.average(errors**2, weights=rows["volume"]))


MEMBERS = pd.DataFrame(True, TIMES, list(FRAMES))
MEMBERS.loc[: TIMES[60], "A"] = MEMBERS.loc[TIMES[170] :, "B"] = MEMBERS.loc[TIMES[90] : TIMES[150], "C"] = False
SPANS = [("a", TIMES[61], ""), ("B", "", TIMES[169]), ("C", "2001-01-01", TIMES[89]), ("C", TIMES[151], "9999-12-31")]


@pytest.mark.parametrize("form", ["booleans", "spans", "function"])
def test_a_symbol_outside_the_universe_is_not_learnt_from_ranked_or_held(form):
    rows = [[str(cell)[:10] for cell in span] for span in [*SPANS, ("D", "", ""), ("E", "", "")]]
    pd.DataFrame(rows, columns=["ticker", "start", "end"]).to_csv("spans.csv", index=False)
    universe = {"booleans": MEMBERS, "spans": "spans.csv", "function": lambda bars: MEMBERS[: len(bars)]}[form]
    result = walkfold.backtest(FRAMES, universe=universe, target="relative", threshold_bps=0, **POOL)
    returns = forward(1).where(MEMBERS)
    regression, _ = fitted(result, returns.sub(returns.mean(axis=1), axis=0))
    is_member = MEMBERS.loc[result.forecasts["time"][0] :]
    expected = np.where(is_member.to_numpy().ravel(), predictions_of(regression, result), np.nan)
    assert result.forecasts["forecast"].to_numpy() == pytest.approx(expected, abs=1e-10, nan_ok=True)
    assert ((result.positions != 0)[1:] == is_member.shift()[1:]).all(axis=None)
    [sale] = result.fills.query("symbol == 'B' and time == @TIMES[171]").itertuples()
    assert sale.commission > 0


def test_the_benchmark_holds_only_members():
    options = {"weights": {"D": 1}, "universe": MEMBERS, **FREE}
    result = walkfold.backtest(FRAMES, **options)
    value = 100_000.0
    changes = [0, 61, 90, 151, 170, BARS - 1]
    for first, last in pairwise(changes):
        value *= (column("close").iloc[last] / column("close").iloc[first])[MEMBERS.iloc[first]].mean()
    assert result.summary.benchmark.final_equity == pytest.approx(value)


def test_a_feature_is_ranked_among_members_and_a_functions_columns_can_be():
    Path("own.py").write_text("def level(bars):\n    return bars['x']\n")
    ranks = column("x").where(MEMBERS).rank(axis=1).sub(1).div(MEMBERS.sum(axis=1) - 1, axis=0)
    ranked = {name: frame.assign(x=ranks[name]) for name, frame in FRAMES.items()}
    expected = walkfold.backtest(ranked, universe=MEMBERS, **POOL).forecasts["forecast"].to_numpy()
    for features in ("x:rank", "own.py:level:rank", lambda bars: {"level:rank": bars["x"]}):
        result = walkfold.backtest(FRAMES, universe=MEMBERS, **POOL | {"features": features})
        assert result.forecasts["forecast"].to_numpy() == pytest.approx(expected, abs=1e-12, nan_ok=True)


def test_members_that_the_data_lacks_are_reported_and_a_universe_of_strangers_is_refused():
    result = walkfold.backtest(FRAMES, weights={"D": 1}, universe=MEMBERS.assign(LEHMAN=True))
    assert any("1 of the universe's 6 members: LEHMAN" in finding for finding in result.summary.findings)
    with pytest.raises(DataError, match="xA.*The data has A, B"):
        walkfold.backtest(FRAMES, universe=MEMBERS.add_prefix("x"))


def test_an_audit_disturbs_a_universe_a_target_and_given_forecasts():
    assert walkfold.audit(FRAMES, universe=MEMBERS, target="rank", ahead=3, cuts=2, **POOL).passed
    assert walkfold.audit(FRAMES, universe=MEMBERS, forecasts=column("x"), cuts=2).passed


def test_the_example_universe_holds_last_months_most_traded():
    stocks = runpy.run_path(str(ROOT / "feeds/simulated.py"))["stocks"](bars=200)
    mix = dict.fromkeys(stocks["symbol"], 0.1)
    result = walkfold.backtest(stocks, weights=mix, universe=f"{ROOT}/feeds/liquid.py:most_traded")
    may = stocks[stocks["date"].dt.month == 5]
    most_traded = (may["close"] * may["volume"]).groupby(may["symbol"]).sum().nlargest(6).index
    held = result.positions.loc["2018-06-15"]
    assert set(held[held > 0].index) == set(most_traded)


def test_fundamentals_are_known_at_the_first_close_after_their_publication():
    reports = [
        ("A", 20141231, "20150217", 1.0),
        ("A", 20150331, "20150508", 2.0),
        ("A", 20141231, "20150601", 9.0),
        ("A", 20150630, "", 3.0),
        ("B", 20150331, "20150420", 5.0),
    ]
    pd.DataFrame(reports, columns=["tic", "datadate", "rdq", "eps"]).to_csv("fundamentals.csv", index=False)
    seen = []

    def watch(bars):
        seen.append(bars["eps"])
        return bars["close"] * 0 + 0.1

    walkfold.backtest(FRAMES, weights=watch, inputs="fundamentals.csv")
    known = seen[0]
    assert known["A"].dropna().drop_duplicates().rename(str).to_dict() == {
        "2015-02-18 00:00:00": 1.0,
        "2015-05-11 00:00:00": 2.0,
    }
    assert known["B"].first_valid_index() == pd.Timestamp("2015-04-21")
    assert known["C"].isna().all()


def test_a_symbol_that_is_too_young_for_a_target_function_is_not_learnt_from():
    def highest_ahead(bars):
        windows = np.lib.stride_tricks.sliding_window_view(bars["close"], 6)
        labels = pd.Series(windows.max(axis=1) / windows[:, 0] - 1, bars.index[: len(windows)])
        return labels.reindex(bars.index).to_frame("label").assign(side=1)

    options = POOL | {"target": highest_ahead, "ahead": 5}
    without = walkfold.backtest(FRAMES, **options)
    result = walkfold.backtest(FRAMES | {"young": FRAMES["A"][-3:]}, **options)
    assert result.coefficients["value"].tolist() == without.coefficients["value"].tolist()
    assert result.forecasts.query("symbol == 'young'")["label"].isna().all()


@pytest.mark.parametrize("option", ["target", "sample_weight", "universe"])
def test_a_function_that_misspells_a_column_is_told_which_there_are(option):
    with pytest.raises(ModelError, match="KeyError.*columns are open, high, low, close, volume, x"):
        walkfold.backtest(FRAMES, **POOL, **{option: lambda bars: bars["Close"]})
