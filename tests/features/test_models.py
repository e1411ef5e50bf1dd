"""Features and horizons in every kind of model, and in every place that runs one."""

from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.tsa.arima.model import ARIMA

import walkfold

from helpers import ar_returns, cerebro_with, prices, ragged, result_of

HINT = ar_returns(260, [0.5], seed=7)
FRAME = prices(returns=ar_returns(260, [0.2], sigma=0.006) + 0.5 * np.r_[0, HINT[:-1]]).assign(hint=HINT)
RETURNS = np.log(FRAME["close"]).diff()
OUTSIDE = pd.DataFrame({"tip": 20 + np.r_[HINT[1:], 0].cumsum()}, FRAME.index)
LAST = FRAME.index[-1]


def rows(lags, ahead=1, skip=0, frame=FRAME, window=100):
    """The last training rows and the latest features, by pandas alone."""
    lagged = {f"lag{lag}": RETURNS.shift(lag - 1) for lag in range(1, lags + 1)}
    X = pd.DataFrame({**lagged, "hint": frame["hint"]})
    y = RETURNS.rolling(ahead).sum().shift(-ahead - skip).dropna()[-window:]
    kept = X.loc[y.index].dropna()
    return kept, y[kept.index], X[-1:]


def last(frame=FRAME, **options):
    options = {"features": "hint", "window": 100, "refit": 1, "start": LAST.date(), **options}
    return walkfold.backtest(frame, **options)


@pytest.mark.parametrize("ahead", [1, 5])
@pytest.mark.parametrize("lags", [0, 2])
@pytest.mark.parametrize("model", ["ar", LinearRegression])
def test_a_linear_model_is_least_squares_on_the_rows_whose_labels_have_ended(model, lags, ahead):
    frame = FRAME.assign(hint=FRAME["hint"].mask(np.arange(260) % 17 == 0))
    X, y, latest = rows(lags, ahead, frame=frame)
    fit = LinearRegression().fit(X, y)
    result = last(frame, model=model, lags=lags, ahead=ahead)
    assert result.forecasts["forecast"].iloc[-1] == pytest.approx(fit.predict(latest)[0])
    terms = result.coefficients.drop_duplicates("term", keep="last").set_index("term")["value"]
    assert list(terms[X.columns]) == pytest.approx(fit.coef_)


@pytest.mark.parametrize("ahead", [1, 3])
def test_with_closes_only_the_traded_forecast_is_fitted_to_the_return_held(ahead):
    X, y, latest = rows(2, ahead, skip=1)
    traded = last(FRAME[["close", "hint"]], lags=2, ahead=ahead).forecasts["traded_forecast"].iloc[-1]
    assert traded == pytest.approx(LinearRegression().fit(X[-100:], y[-100:]).predict(latest)[0])


def test_the_actual_return_is_over_the_bars_ahead():
    table = walkfold.backtest(FRAME, ahead=5, window=100).forecasts.set_index("time")
    np.testing.assert_allclose(table["actual"], RETURNS.rolling(5).sum().shift(-5)[table.index])


def test_a_classifier_gives_its_probability_and_a_forecast_in_proportion():
    X, y, latest = rows(0)
    up = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y >= 0).predict_proba(latest)[0, 1]
    forecast = last(model="logistic", params="C=1", lags=0).forecasts.iloc[-1]
    assert [forecast["probability"], forecast["forecast"]] == pytest.approx([up, (2 * up - 1) * y.abs().mean()])


def test_a_classifier_is_selected_by_log_loss():
    from sklearn.model_selection import TimeSeriesSplit, cross_val_score

    X, y, _ = rows(0, ahead=3)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
    splits = TimeSeriesSplit(5, gap=2)
    options = {"model": "logistic", "params": "C=0.1", "lags": 0, "features": "hint", "ahead": 3, "window": 100}
    curve = walkfold.cross_validate(FRAME, **options)
    expected = -cross_val_score(pipeline, X, y >= 0, cv=splits, scoring="neg_log_loss")
    assert list(curve.splits[0]) == pytest.approx(expected)
    assert "Log loss, over 5 splits" in str(curve)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("order", [(1, 0, 1), (1, 1, 0)])
def test_arima_with_a_feature_is_a_regression_with_arima_errors(order):
    X, y, _ = rows(0, 1, window=100 + order[1])
    fit = ARIMA(100 * y.to_numpy(), 100 * X.to_numpy(), order, trend="t" if order[1] else "c").fit()
    expected = fit.forecast(1, exog=100 * HINT[-1:, None])[-1] / 100
    assert last(model="arima", order=order).forecasts["forecast"].iloc[-1] == pytest.approx(expected, abs=3e-5)


def test_arima_without_arma_terms_is_least_squares_further_ahead():
    X, y, _ = rows(0, 3)
    expected = LinearRegression().fit(X.to_numpy(), y).predict(HINT[-1:, None])[0]
    forecast = last(model="arima", order="0,0,0", ahead=3).forecasts["forecast"].iloc[-1]
    assert forecast == pytest.approx(expected, abs=2e-5)


@pytest.mark.filterwarnings("ignore")
def test_arima_without_features_adds_up_its_forecasts():
    fit = ARIMA(100 * RETURNS[-100:].to_numpy(), order=(2, 0, 0)).fit()
    forecast = last(model="arima", order="2,0,0", ahead=4, features=None).forecasts["forecast"].iloc[-1]
    assert forecast == pytest.approx(fit.forecast(4).sum() / 100, abs=1e-5)


@pytest.mark.parametrize("options", [{"features": "hint"}, {"seasonal": "1,1,0,5"}, {}], ids=str)
@pytest.mark.parametrize("ahead", [1, 3])
def test_arimas_folds_score_the_forecasts_that_a_run_would_make(options, ahead):
    options = {"model": "arima", "order": "1,0,1", "ahead": ahead, **options}
    curve = walkfold.cross_validate(FRAME, cv="holdout", window=150, **options)
    start = FRAME.index[-50 - ahead + 1]
    run = walkfold.backtest(FRAME, start=start.date(), window=100 - ahead + 1, refit="never", **options)
    assert curve.splits[0, 0] == pytest.approx(run.summary.forecast.rmse**2, rel=0.01)


class Mine(walkfold.Predictor):
    def candidates(self):
        return [walkfold.Candidate(lookback=2, terms=4)]

    def fit(self, sample, candidate):
        return Fitted(LinearRegression().fit(sample.X, sample.y))


class Fitted(walkfold.Model):
    def __init__(self, fit):
        self.fit = fit

    def forecast(self, state, day):
        return self.fit.intercept_ + self.fit.coef_ @ state


def test_a_predictor_of_ones_own_finds_the_features_after_its_lags():
    options = {"features": "hint", "window": 100, "ahead": 2}
    mine = walkfold.backtest(FRAME, model=Mine, **options)
    ar = walkfold.backtest(FRAME, lags=2, **options)
    assert list(mine.forecasts["forecast"]) == pytest.approx(list(ar.forecasts["forecast"]))


def test_each_member_of_an_ensemble_sees_its_own_features():
    options = {"window": 100, "inputs": OUTSIDE, "start": "2015-09-01"}
    specs = [{"model": "ar", "features": "hint"}, {"model": "arima", "order": "1,0,0", "features": "tip:change"}]
    specs += [{"model": "poly", "lags": 1, "features": "none"}, {"model": "mean"}]
    together = walkfold.backtest(FRAME, model="ensemble", members=specs, **options).forecasts["forecast"]
    apart = [walkfold.backtest(FRAME, **options, **spec).forecasts["forecast"] for spec in specs]
    assert list(together) == pytest.approx(list(np.mean(apart, axis=0)))


@pytest.mark.parametrize("model", ["ridge", "logistic", "forest", "boosting", "poly", "sklearn.svm:SVC"])
def test_every_model_finds_a_planted_feature_and_the_report_shows_it(model):
    result = walkfold.backtest(FRAME, model=model, features="hint,weekday", lags=1, window=150, refit=40)
    assert result.summary.skill.found
    terms = result.coefficients.groupby("term")["value"].mean()
    if "hint" in terms:
        assert terms["hint"] > 0.2
    else:
        assert terms["importance of hint"] > 0.1 > terms["importance of weekday"]
    assert result.plot("coefficients" if "hint" in terms else "importance").axes
    assert ("probability" in result.forecasts) == ("log" in model or "SVC" in model)


def bars_of(figure):
    [axes] = figure.axes
    names = [label.get_text() for label in axes.get_yticklabels()]
    return pd.Series([bar.get_width() for bar in axes.patches], names)[::-1]


@pytest.mark.parametrize("model", ["ar", "ridge", "logistic"])
def test_terms_are_ranked_by_their_effect_whatever_their_units(model):
    options = {"model": model, "features": "hint,weekday", "lags": 2, "window": 150, "refit": 40}
    result = walkfold.backtest(FRAME, **options)
    shares = bars_of(result.plot("shares"))
    return_std = np.log(result.forecasts["close"]).diff().std()
    stds = {"hint": FRAME["hint"].std(), "weekday": FRAME.index.day_of_week.to_series().std()}
    stds |= {"lag1": return_std, "lag2": return_std}
    effects = result.coefficients.pivot(index="time", columns="term", values="value")[list(stds)].abs() * stds
    expected = effects.div(effects.sum(axis=1), axis=0).mean()
    assert shares.to_dict() == pytest.approx(expected.to_dict(), rel=0.03)
    assert shares.index[0] == "hint"
    rescaled = walkfold.backtest(FRAME.assign(hint=FRAME["hint"] * 1e4), **options)
    assert bars_of(rescaled.plot("shares")).to_dict() == pytest.approx(shares.to_dict(), rel=1e-4)


@pytest.mark.parametrize(("model", "chart", "term"), [("forest", "importance", "own lags"), ("ar", "shares", "lag1")])
def test_lags_outrank_a_feature_that_is_noise(model, chart, term):
    noise = np.random.default_rng(0).normal(0, 0.01, (2, 400))
    returns = lfilter([1], [1, -0.7], noise[0])
    frame = pd.DataFrame({"close": np.exp(returns.cumsum()), "noise": noise[1]}, pd.bdate_range("2015", periods=400))
    result = walkfold.backtest(frame, model=model, features="noise", lags=1, window=250, refit=80)
    ranked = bars_of(result.plot(chart))
    assert list(ranked.index) == [term, "noise"]
    assert ranked[term] > 0.5 > 2 * ranked["noise"]


@pytest.mark.parametrize(
    ("model", "chart", "term"), [("forest", "importance", "lags of A"), ("ar", "shares", "A lag1")]
)
def test_a_symbol_that_leads_is_ranked_beside_the_features(model, chart, term):
    leader, noise = np.random.default_rng(0).normal(0, 0.01, (2, 400))
    days = pd.bdate_range("2015", periods=400)
    closes = pd.DataFrame({"A": np.exp(leader.cumsum()), "B": np.exp((np.roll(leader, 1) + noise / 5).cumsum())}, days)
    options = {"features": "weekday", "lags": 1, "cross_lags": 1, "delay": 0, "window": 250, "refit": 80}
    result = walkfold.backtest({name: closes[name] for name in closes}, model=model, **options)
    assert bars_of(result.plot(chart)).index[0] == term


@pytest.mark.parametrize(("rebalance", "period"), [("weekly", "W"), ("monthly", "M"), (7, None)])
def test_weights_change_only_on_the_first_bar_of_each_period(rebalance, period):
    often, seldom = (
        walkfold.backtest(FRAME, window=60, signal="proportional", threshold_bps=0, rebalance=when).forecasts
        for when in (None, rebalance)
    )
    periods = seldom["time"].dt.to_period(period) if period else seldom.index.to_series() // 7
    assert seldom["weight"].groupby(periods).nunique().max() == 1
    firsts = ~periods.duplicated()
    assert np.corrcoef(seldom["weight"][firsts], often["weight"][firsts])[0, 1] > 0.98


@pytest.mark.parametrize(("patience", "standing"), [(None, 10), (3, 3), ("never", 30)])
def test_a_weight_stands_for_a_while_without_a_forecast(patience, standing):
    frame = FRAME.assign(hint=FRAME["hint"][:230])
    table = walkfold.backtest(frame, features="hint", window=100, patience=patience).forecasts[-30:]
    assert table["forecast"].isna().all()
    assert list(table["weight"] != 0) == [True] * standing + [False] * (30 - standing)


CASES = [
    {"features": "hint,tip:change,volume:zscore:5", "ahead": 3, "rebalance": "weekly", "refit": "auto"},
    {"model": "arima", "order": "1,0,1", "features": "hint", "ahead": 2, "rebalance": 3, "fill": "next-close"},
    {"model": "logistic", "params": "C=1", "lags": 1, "patience": 2, "refit": 30},
    {"on": "price", "lags": "0-2", "features": "mine.py:trend", "ahead": 2, "fill": "next-close", "refit": "drift"},
    {"model": "ensemble", "members": "ar lags=1 features=hint; ridge params=alpha=1 features=tip:change"},
]


@pytest.fixture(params=CASES, ids=lambda case: case.get("model", "ar"))
def case(request):
    Path("mine.py").write_text("def trend(bars):\n    return bars['close'] / bars['tip'].rolling(5).mean()\n")
    FRAME.assign(hint=FRAME["hint"].mask(np.arange(260) // 4 == 55)).to_csv("prices.csv")
    OUTSIDE.drop(FRAME.index[230:240]).to_csv("outside.csv")
    return {"inputs": "outside.csv", "window": 90, **request.param}


def test_a_sweep_with_features_ends_with_the_equity_of_the_run(case):
    cells = walkfold.sweep("prices.csv", grid={"cash": [5000, 100_000]}, **case).cells
    run = walkfold.backtest("prices.csv", **case)
    assert cells["final_equity"][1] == pytest.approx(run.summary.performance.final_equity, abs=0.005)


def test_the_audit_passes_with_features_and_horizons(case):
    assert walkfold.audit("prices.csv", cuts=2, **case).passed


def test_the_audit_notices_an_input_that_is_seen_too_soon(monkeypatch):
    from walkfold.features import table, timing

    def early(series, bars, delay):
        latest, note = timing.timing(series, bars, delay)
        return timing.Timing(np.minimum(latest + 2, len(series.values) - 1), note)

    monkeypatch.setattr(table, "timing", early)
    assert "looks ahead" in walkfold.audit(FRAME, inputs=OUTSIDE, window=90, cuts=1).verdict[0]


def test_a_paper_account_is_the_run_though_an_input_is_revised(case):
    whole = pd.read_csv("prices.csv")
    start = FRAME.index[200].date()
    expected = walkfold.backtest("prices.csv", start=start, **case)
    account = walkfold.PaperAccount("account")
    whole[:200].to_csv("prices.csv", index=False)
    account.step(data="prices.csv", start=start, **case)
    for end in (201, 222, 241, 260):
        whole[:end].to_csv("prices.csv", index=False)
        account.step()
    revised = pd.read_csv("outside.csv")
    revised.assign(tip=revised["tip"] + np.arange(len(revised)) % 3).to_csv("outside.csv", index=False)
    account.step()
    columns = expected.forecasts.columns.intersection(["forecast", "traded_forecast", "weight", "probability"])
    pd.testing.assert_frame_equal(account.result().forecasts[columns], expected.forecasts[columns])
    difference = account.diff()
    assert difference.missed_orders == pytest.approx(0, abs=0.005)
    assert difference.backtest + difference.data_revisions == pytest.approx(expected.equity["equity"].iloc[-1])


def test_a_paper_account_can_change_its_features():
    FRAME[:230].to_csv("prices.csv")
    account = walkfold.PaperAccount("account")
    options = {"window": 90, "start": FRAME.index[200].date()}
    account.step("prices.csv", features="volume", **options)
    FRAME.to_csv("prices.csv")
    account.step(features="hint,volume", accept_changes=True)
    expected = walkfold.backtest(FRAME, features="hint,volume", **options).forecasts["forecast"][-30:]
    assert list(account.result().forecasts["forecast"][-30:]) == pytest.approx(list(expected))


def test_a_folder_repeats_the_run_and_compare_takes_features(cli, case):
    words = [word for name, value in case.items() for word in (f"--{name}", value)]
    first = cli("run", "prices.csv", *words, "--json", "--no-report", "--out", "a").json
    assert cli("run", "--config", "a/config.toml", "--json", "--no-report").json == first
    assert walkfold.Result.load("a").summary.forecast.n == first["forecast"]["n"]
    models = "ar lags=1; ar lags=1 features=hint"
    table = walkfold.compare("prices.csv", models=models, window=90, ahead=case.get("ahead")).models
    assert table["model"][table["rmse"].idxmin()] == "ar lags=1 features=hint"


class Hinting(bt.feeds.PandasData):
    lines = ("hint",)
    params = (("hint", -1),)


@pytest.mark.parametrize("settings", [{}, {"runonce": False}, {"preload": False}, {"exactbars": 1}], ids=str)
def test_a_cerebro_takes_names_functions_inputs_lines_and_indicators(settings):
    def average(bars):
        return bars["close"].rolling(4).mean()

    class Both(walkfold.ARStrategy):
        def __init__(self):
            self.p.features = ["hint", "tip:change", "volume:zscore:5", bt.ind.SMA(period=4), self.data.low]
            self.model = walkfold.ForecastIndicator(features=self.p.features, inputs=OUTSIDE, window=90, ahead=2)
            self.seen = []

        def next(self):
            self.seen.append(self.model[0])

    frame = FRAME[:150]
    options = {"inputs": OUTSIDE, "window": 90, "ahead": 2}
    expected = walkfold.backtest(frame, features=["hint,tip:change,volume:zscore:5", average, "low"], **options)
    [strategy] = cerebro_with(Hinting(dataname=frame), Both, settings, **options).run()
    result = strategy.analyzers[0].result
    assert list(result.forecasts["forecast"]) == pytest.approx(list(expected.forecasts["forecast"]))
    assert strategy.seen == pytest.approx(list(expected.forecasts["forecast"]))
    assert {"SMA", "data.low"} < set(result.coefficients["term"])
    assert any("tip counts as known" in finding for finding in result.summary.findings)


@pytest.mark.parametrize("preload", [True, False])
def test_a_function_that_peeks_stops_a_cerebro_too(preload):
    cerebro = cerebro_with(
        FRAME, walkfold.ARStrategy, {"preload": preload}, features=lambda bars: bars["close"].shift(-1)
    )
    with pytest.raises(walkfold.ModelError, match="looks ahead"):
        result_of(cerebro)


def test_no_interval_is_made_from_an_error_that_is_not_known_yet():
    whole, cut = (walkfold.backtest(frame, ahead=10, window=60).forecasts for frame in (FRAME, FRAME[:200]))
    pd.testing.assert_frame_equal(whole.filter(regex="low|high")[: len(cut)], cut.filter(regex="low|high"))


@pytest.mark.slow
def test_on_noise_skill_is_claimed_no_more_often_at_21_bars_than_by_chance():
    def claims_skill(seed):
        frame = prices(1250, seed=seed).assign(slow=ar_returns(1250, [0.97], seed + 5000))
        return walkfold.backtest(frame, features="slow", lags=1, ahead=21, window=500, refit=63).summary.skill.found

    assert sum(map(claims_skill, range(100))) <= 8


def test_the_rank_ic_is_the_mean_spearman_correlation_of_a_date():
    result = walkfold.backtest({str(seed): prices(150, [0.3], seed)[3 * seed :] for seed in range(4)}, window=60)
    dates = result.forecasts.dropna(subset="actual").groupby("time")
    expected = [spearmanr(rows["forecast"], rows["actual"])[0] for _, rows in dates if len(rows) > 1]
    assert result.summary.skill.rank_ic == pytest.approx(np.mean(expected))


def test_a_portfolio_with_gaps_rebalances_alike_in_a_sweep():
    options = {"window": 60, "features": "volume:rank", "ahead": 2, "start": "2015-05-01"}
    frames = {
        name: frame.assign(volume=frame["volume"].mask(frame["volume"] < 3e5)) for name, frame in ragged().items()
    }
    sweep = walkfold.sweep(
        frames, grid={"rebalance": [4, "weekly", "monthly"], "allocation": ["equal", "rank"]}, **options
    )
    for cell in sweep.cells.itertuples():
        run = walkfold.backtest(frames, rebalance=cell.rebalance, allocation=cell.allocation, **options)
        assert cell.final_equity == pytest.approx(run.summary.performance.final_equity, abs=0.005)


@pytest.mark.parametrize("options", [{"order": "1,0,0"}, {"order": "1,0,1"}, {"order": "1,1,0", "on": "price"}])
def test_arima_keeps_a_features_signal_over_overlapping_labels(options):
    hint = ar_returns(1500, seed=1, sigma=1)
    frame = prices(returns=ar_returns(1500, sigma=0.005) + 0.005 * np.r_[0, hint[:-1]]).assign(hint=hint)
    shared = {"features": "hint", "ahead": 5, "refit": "never"}
    linear = walkfold.backtest(frame, lags=1, **shared).summary.skill.r2_oos
    assert walkfold.backtest(frame, model="arima", **shared, **options).summary.skill.r2_oos > 0.6 * linear > 0.04


def test_a_line_that_is_built_on_a_later_bar_is_refused_and_others_are_named():
    class Lined(walkfold.ARStrategy):
        params = (("make", None),)

        def __init__(self):
            self.p.features = self.p.make(self.data)

    for make in (lambda feed: [bt.ind.SMA(feed.close(1) / feed.close)], lambda feed: [bt.ind.Ichimoku().chikou_span]):
        with pytest.raises(walkfold.ConfigError, match="looks ahead"):
            cerebro_with(FRAME, Lined, make=make).run()
    honest = cerebro_with(FRAME, Lined, make=lambda feed: [bt.ind.Ichimoku().tenkan_sen, feed.close(-1) / feed.close])
    assert {"Ichimoku.tenkan_sen", "operation"} <= set(result_of(honest).coefficients["term"])


def test_cv_takes_a_delay_and_sets_a_classifier_against_the_base_rate(cli):
    from sklearn.dummy import DummyClassifier
    from sklearn.model_selection import TimeSeriesSplit, cross_val_score

    FRAME.to_csv("p.csv")
    FRAME["hint"].to_csv("x.csv")
    report = cli("cv", "p.csv", "--inputs", "x.csv", "--delay", 0, "--model", "logistic", "--lags", 1, "--json").json
    ups = (FRAME["close"].diff() >= 0)[-report["rows"] :]
    scores = cross_val_score(DummyClassifier(), ups.to_frame(), ups, cv=TimeSeriesSplit(5), scoring="neg_log_loss")
    assert report["zero_test_mse"] == pytest.approx(-scores.mean())


@pytest.mark.parametrize("model", ["logistic", "sklearn.discriminant_analysis:QuadraticDiscriminantAnalysis"])
def test_a_fold_that_goes_one_way_fails_no_refit(model):
    if "Quadratic" in model:
        pytest.importorskip("sklearn", "1.9", reason="older releases may fit a class of two rows, and predict NaN")
    frame = prices(returns=ar_returns(700, drift=0.002))
    result = walkfold.backtest(frame, model=model, lags="1-2", ahead=40, window=400, refit=50)
    assert result.summary.refits.failed == 0
    assert np.isfinite(result.curves["score"]).all()


def test_a_window_that_goes_one_way_gives_the_base_rate_of_laplace():
    frame = prices(returns=np.abs(ar_returns(80)))
    result = walkfold.backtest(frame, model="logistic", lags=1, window=48)
    assert list(result.forecasts["probability"]) == pytest.approx([49 / 50] * len(result.forecasts))


def test_a_feature_that_leaves_no_rows_is_named():
    frame = FRAME.assign(late=FRAME["hint"][-3:])
    with pytest.raises(walkfold.WalkfoldError, match="late is missing on 100 of 100"):
        walkfold.backtest(frame, features="hint,late", window=100, refit=500)
