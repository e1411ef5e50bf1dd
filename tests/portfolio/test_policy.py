from pathlib import Path

import numpy as np
import pytest

import walkfold
from walkfold.predictors.baselines import Mean

from helpers import cerebro_with, close_to, prices


def test_a_refit_depends_on_its_own_window_alone():
    frame = prices(300, [0.3])
    late = {"window": 100, "start": str(frame.index[250].date())}
    whole, short = (walkfold.backtest(data, **late) for data in (frame, frame[130:]))
    assert list(whole.forecasts["forecast"]) == close_to(short.forecasts["forecast"])


class FailsOnSomeWindows(Mean):
    def __init__(self, lengths):
        self.lengths = lengths

    def fit(self, sample, candidate):
        if len(sample) in self.lengths:
            raise np.linalg.LinAlgError("Singular matrix")
        return super().fit(sample, candidate)


def failing(*lengths):
    return walkfold.backtest(
        prices(100),
        model=FailsOnSomeWindows(lengths),
        window=61,
        expanding=True,
        refit=10,
        **{"threshold_bps": 0},
    )


def test_a_failed_refit_keeps_the_previous_model_and_is_counted_by_name():
    result = failing(71)
    forecasts = result.forecasts["forecast"]
    assert list(result.refits["error"]) == ["", "LinAlgError: Singular matrix", "", ""]
    assert forecasts[0] == forecasts[19] != forecasts[20]
    assert (result.summary.refits.total, result.summary.refits.failed) == (4, 1)
    assert "LinAlgError" in result.summary.findings[0]


def test_a_failed_first_refit_stays_flat():
    table = failing(61).forecasts
    assert table["forecast"][:10].isna().all()
    assert (table["weight"][:10] == 0).all()
    assert table["weight"][10] != 0


BROKEN = """
import walkfold

class Broken(walkfold.Predictor):
    def fit(self, sample, candidate):
        raise TypeError("oops")
"""


def test_a_run_in_which_every_refit_fails_is_an_error(cli):
    Path("mine.py").write_text(BROKEN)
    for name in "ab":
        prices(150).to_csv(f"{name}.csv")
    model = ["--model", "mine.py:Broken", "--window", 60]
    for words in (["run"], ["run", "b.csv"], ["audit"], ["sweep", "--grid", "threshold-bps=0,1"]):
        cli(words[0], "a.csv", *words[1:], *model).refused("Every refit failed", "TypeError: oops")
    cli("compare", "a.csv", "--models", "ar,mine.py:Broken").refused("Broken made no forecasts", "oops")
    stepped = cli("paper", "step", "a.csv", "--state", "account", *model)
    assert (stepped.status, "Every refit has failed" in stepped.err) == (1, True)
    with pytest.raises(walkfold.ModelError, match="Every refit failed"):
        cerebro_with(prices(150), walkfold.WalkForwardStrategy, model="mine.py:Broken").run()


def test_a_candidate_that_fails_loses_only_its_own_place():
    class SecondFails(Mean):
        def candidates(self):
            return [walkfold.Candidate({"k": 1}), walkfold.Candidate({"k": 2})]

        def fit(self, sample, candidate):
            return super().fit(sample, candidate) if candidate.params["k"] == 2 else 1 / 0

    result = walkfold.backtest(prices(100), model=SecondFails, window=90)
    assert list(result.curves["status"]) == ["failed", "chosen"]
    assert result.refits["note"][0] == "k=1 failed: ZeroDivisionError: division by zero"


@pytest.mark.parametrize("signal", [lambda outlook, rules: float("nan"), lambda outlook, rules: 1 / 0])
def test_a_broken_signal_names_the_bar(signal):
    with pytest.raises(walkfold.ModelError, match="signal failed on 2015-03-30"):
        walkfold.backtest(prices(100), model="mean", window=60, signal=signal)
