"""The audit on deliberately leaky code, and on sound code."""

from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import ROOT, ar_returns, prices

FRAME = prices(300, [0.2])
CODE = '''
import sys
import backtrader as bt
import numpy as np
import pandas as pd
import walkfold

class Constant(walkfold.Model):
    def __init__(self, value): self.value = value
    def forecast(self, state, day): return self.value

class Unseeded(walkfold.Predictor):
    def fit(self, sample, candidate): return Constant(np.random.normal(0, 0.01))

class ReadsTheFile(walkfold.Predictor, walkfold.Model):
    """Looks tomorrow's return up in the file."""
    moves = np.log(pd.read_csv("p.csv", index_col=0, parse_dates=True)["close"]).diff()
    def fit(self, sample, candidate): return self
    def forecast(self, state, day): return self.moves.get(pd.Timestamp(day, unit="D"), 0.0)

def feed():
    frame = sys._getframe()
    while not isinstance(frame.f_locals.get("self"), bt.Strategy):
        frame = frame.f_back
    return frame.f_locals["self"].data

class ScalesByTheWholeSample(walkfold.Predictor):
    def fit(self, sample, candidate): return Constant(sample.target.mean() / np.std(feed().close.array))

def peeks_one_bar(outlook, rules):
    closes = feed().close.array[len(feed()) - 1 :][:2]
    return np.sign(closes[-1] - closes[0])

class NextClose(bt.Strategy):
    def next(self):
        if len(self) < self.data.buflen():
            self.order_target_size(target=10 * np.sign(self.data.close[1] - self.data.close[0]))

class Crossover(bt.Strategy):
    def __init__(self): self.average = bt.ind.SMA(period=10)
    def next(self): self.order_target_size(target=10 * (self.data.close[0] > self.average[0]))

def centred(frame): return frame.rolling(5, center=True, min_periods=1).mean()
def trailing(frame): return frame.rolling(5, min_periods=1).mean()
def tuned(frame): return {"threshold_bps": 1e3 * np.log(frame["close"]).diff().std() * len(frame) / 100}
'''


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    FRAME.to_csv("p.csv")
    Path("mine.py").write_text(CODE)


@pytest.mark.parametrize(
    "options",
    [
        "--model arima --refit quarterly",
        "--model sklearn.tree:ExtraTreeRegressor --refit never --signal vol-target",
        f"--model {ROOT}/strategies/smoothing.py:Smoothing --refit {ROOT}/validators/after_shock.py:AfterShock",
        "--model trend --on price --refit drift",
        "--strategy mine.py:Crossover",
        "--prepare mine.py:trailing",
    ],
)
def test_sound_code_passes_every_check_of_an_audit(cli, options):
    report = cli("audit", "p.csv", *options.split(), "--cuts", 2, "--json").json
    assert report["passed"]
    assert len(report["checks"]) == 6
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("options", "bar", "words"),
    [
        ("--model mine.py:Unseeded", 149, "two identical runs"),
        ("--model mine.py:ScalesByTheWholeSample", 149, "forecast is"),
        ("--model mean --signal mine.py:peeks_one_bar", 224, "weight is"),
        ("--strategy mine.py:NextClose", 0, "reads a later bar"),
        ("--model mean --prepare mine.py:centred", 223, "close is"),
    ],
)
def test_a_leak_exits_1_naming_the_first_bar_that_differs(cli, options, bar, words):
    outcome = cli("audit", "p.csv", *options.split(), "--cuts", 1)
    verdict = " ".join(outcome.out.partition("Failed")[2].split())
    assert outcome.status == 1
    assert str(FRAME.index[bar].date()) in verdict
    assert words in verdict


def test_code_that_reads_the_file_for_itself_is_caught_on_decoy_prices():
    report = walkfold.audit("p.csv", model="mine.py:ReadsTheFile", cuts=1)
    assert [check.passed for check in report.checks] == [True, True, True, False]


def test_options_tuned_on_the_whole_sample_are_caught():
    assert not walkfold.audit("p.csv", prepare="mine.py:tuned", cuts=1).passed


def test_bad_input_is_not_a_failed_audit(cli):
    cli("audit", "p.csv", "--strategy", "mine.py:Unseeded").refused("not a subclass")
    cli("audit", "p.csv", "--prepare", "mine.py:feed").refused("fails by itself")


def holding(side):
    """Make a strategy that holds 100 shares on the side that a function of the date and the closes so far gives."""

    class Strategy(bt.Strategy):
        def next(self):
            closes = self.data.close.get(size=min(len(self), 30))
            self.order_target_size(target=100 * np.sign(side(pd.Timestamp(self.data.datetime.date()), closes)))

    return Strategy


def leaking(frame, seed, as_price):
    """It reads the close five days on, blurred until its Sharpe ratio is about 2."""
    future = frame["close"].shift(-5).ffill() * np.exp(ar_returns(len(frame), seed=seed + 77, sigma=0.059))
    if as_price:
        return holding(lambda date, closes: future[date] - closes[-1])
    return holding(lambda date, closes: future[date] - frame["close"][date])


@pytest.mark.parametrize(("as_price", "words"), [(False, "never shown"), (True, "on other dates")])
def test_a_weak_leak_from_a_file_of_ones_own_is_caught(as_price, words):
    frame = prices(1000)
    report = walkfold.audit(frame, strategy=leaking(frame, 0, as_price), cuts=1)
    assert [check.passed for check in report.checks] == [True, True, True, False]
    assert words in report.verdict[0]


def test_a_leak_that_is_faint_in_each_symbol_is_caught_in_their_sum():
    frames = {f"S{seed}": prices(1000, seed=seed) for seed in range(6)}
    hints = {}
    for i, (name, frame) in enumerate(frames.items()):
        next_returns = np.log(frame["close"]).diff().shift(-1).fillna(0)
        hints[name] = next_returns.to_numpy() + ar_returns(1000, seed=99 + i, sigma=0.09)

    class Faint(bt.Strategy):
        def next(self):
            for data in self.datas:
                self.order_target_size(data, 100 * np.sign(hints[data._name][len(self) - 1]))

    assert not walkfold.audit(frames, strategy=Faint, cuts=1).passed


def test_a_real_edge_is_no_leak():
    frame = prices(1000, [0.3])
    assert walkfold.audit(frame, strategy=holding(lambda date, closes: closes[-1] - closes[-2:][0]), cuts=1).passed
    assert walkfold.audit(frame, lags=1, start="2016-06", cuts=1).passed


@pytest.mark.slow
def test_nine_leaks_in_ten_fail_and_honest_strategies_pass():
    frames = [prices(1000, seed=seed) for seed in range(20)]
    leaks = [walkfold.audit(frame, strategy=leaking(frame, i, i % 2), cuts=1) for i, frame in enumerate(frames)]
    honest = [
        walkfold.audit(frame, strategy=holding(lambda _, closes: np.mean(closes) - closes[-1]), cuts=1)
        for frame in frames
    ]
    assert sum(not report.passed for report in leaks) >= 18
    assert all(report.passed for report in honest)


def test_a_future_price_that_is_read_by_bar_number_is_caught():
    frame = prices(1000)
    future = frame["close"].shift(-30).ffill().to_numpy()

    class ByNumber(bt.Strategy):
        def next(self):
            self.order_target_size(target=100 * np.sign(future[len(self) - 1] - self.data.close[0]))

    assert "on other dates" in walkfold.audit(frame, strategy=ByNumber, cuts=1).verdict[0]


def test_a_model_that_learns_from_a_leaky_file_is_caught():
    frame = prices(1400)
    hints = np.log(frame["close"]).diff().fillna(0) + ar_returns(1400, seed=5, sigma=0.04)
    hints.index = (frame.index - pd.Timestamp(0)).days

    class Learner(walkfold.Predictor, walkfold.Model):
        def fit(self, sample, candidate):
            model = Learner()
            x = hints[sample.days[sample.rows]].to_numpy()
            model.slope = x @ sample.target / (x @ x)
            return model

        def forecast(self, state, day):
            return self.slope * hints.get(day, 0.0)

    assert not walkfold.audit(frame, model=Learner, window=400, refit=50, cuts=1).passed


def test_an_unrelated_input_hides_no_leak():
    frame = prices(1000)
    report = walkfold.audit(
        frame, strategy=leaking(frame, 0, True), inputs={"x": prices(1000, seed=5)["close"]}, cuts=1
    )
    assert "other dates" in report.verdict[0]


@pytest.mark.parametrize("is_in_input", [False, True])
def test_an_honest_edge_passes_beside_an_input_wherever_it_comes_from(is_in_input):
    hint = ar_returns(600, seed=7)
    frame = prices(returns=ar_returns(600) + 0.5 * np.r_[0, hint[:-1]]) if is_in_input else prices(600, [0.4])
    options = {"inputs": {"x": pd.Series(hint, frame.index)}, "features": "x", "delay": 0, "lags": 1}
    assert walkfold.backtest(frame, **options).summary.performance.sharpe > 2
    assert walkfold.audit(frame, cuts=1, **options).passed


@pytest.mark.parametrize(
    "options", [{"cross_lags": 1}, {"features": "close:return:5:rank"}, {"features": "close:volatility:30"}], ids=str
)
def test_a_late_listing_is_no_look_ahead(options):
    report = walkfold.audit({"a": FRAME, "b": prices(300, seed=1)[205:]}, lags=1, window=50, cuts=2, **options)
    assert report.passed, report.verdict
    assert len(report.checks) == 6
