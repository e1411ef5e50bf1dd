import numpy as np
import pytest
from scipy import stats
from statsmodels.tsa.statespace.mlemodel import MLEModel

import walkfold
from walkfold.predictors.pairs.posterior import Priors, Regression, posterior
from walkfold.predictors.pairs.trackers import VAGUE, kalman, kalman_start

from helpers import pair, prices


def simulate(random, sigmas, bins, per_bin=1):
    x = 5 + 2 * random.standard_normal(bins * per_bin)
    paths = [10, 1] + random.standard_normal((bins, 2)).cumsum(axis=0) * sigmas[:2]
    alpha, beta = paths.repeat(per_bin, axis=0).T
    return alpha + beta * x + sigmas[2] * random.standard_normal(len(x)), x, paths


def state_space(y, x, sigmas, per_bin):
    model = MLEModel(y, k_states=2, initialization="diffuse")
    steps = np.arange(len(y)) % per_bin == per_bin - 1
    model["design"] = np.array([[np.ones(len(x)), x]])
    model["transition"] = model["selection"] = np.eye(2)
    model["state_cov"] = np.diag(sigmas[:2] ** 2)[:, :, None] * steps
    model["obs_cov"] = [[sigmas[2] ** 2]]
    return model.ssm.smooth()


@pytest.mark.parametrize(("per_bin", "noise"), [(1, 0.5), (1, 0), (2, 0.5), (7, 0.5)])
def test_likelihood_and_smoother_match_statsmodels(per_bin, noise):
    sigmas = np.array([0.3, 0.05, noise])
    random = np.random.default_rng(0)
    y, x, _ = simulate(random, sigmas, 30, per_bin)
    # The last bin is one bar short.
    y, x = y[:-1], x[:-1]
    regression = Regression.of(y, x, per_bin)
    reference = state_space(y, x, sigmas, per_bin)
    assert regression.log_likelihood(sigmas[None])[0] == pytest.approx(reference.llf, abs=1e-7)
    assert regression.smooth(sigmas[None])[0] == pytest.approx(reference.smoothed_state.T[::per_bin], abs=1e-7)
    draws = regression.smooth(np.tile(sigmas, (8000, 1)), random)
    assert draws.var(axis=0) == pytest.approx(np.diagonal(reference.smoothed_state_cov)[::per_bin], rel=0.08)


def test_the_trading_filter_matches_statsmodels():
    y, x = (np.log(frame["close"].to_numpy() / 50) for frame in pair(300).values())
    model = MLEModel(y, k_states=3)
    model.initialize_known(np.zeros(3), np.diag([VAGUE, VAGUE, 1 / (1 - 0.81)]))
    model["design"] = np.array([[np.ones(300), x, np.ones(300)]])
    model["transition"] = np.diag([1, 1, 0.9])
    model["selection"] = np.eye(3)
    model["state_cov"] = np.diag([0.01, 0.2, 1])
    tracked = np.zeros((300, 3))
    kalman(y, x, (0.9, 0.01, 0.2), kalman_start(0.9), tracked)
    assert tracked[:, [2, 0]] == pytest.approx(model.ssm.filter().filtered_state[1:].T, abs=1e-7)


@pytest.mark.parametrize("top", [5.0, 0.4])
def test_the_integration_matches_a_plain_grid(top):
    y, x, _ = simulate(np.random.default_rng(1), np.array([0.1, 0.05, 0.5]), 40)
    data = Regression.of(y, x)
    axes = [(np.arange(60) + 0.5) / 60 * reach for reach in (0.9, 0.3, min(top, 1.2))]
    sigmas = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    logs = data.log_likelihood(sigmas) - sigmas[:, 0] / 0.1 - sigmas[:, 1] / 0.05
    result = posterior(data, Priors(0.1, 0.05, top))
    expected = np.average(sigmas, axis=0, weights=np.exp(logs - logs.max()))
    assert np.abs((result.sigmas - expected) / result.sigma_stds).max() < 0.03


@pytest.mark.parametrize(("bins", "per_bin"), [(40, 1), (10, 10)])
def test_simulating_from_the_prior_gives_uniform_ranks(bins, per_bin):
    random = np.random.default_rng(5)
    ranks = []
    for seed in range(80):
        sigmas = np.array([random.exponential(0.3), random.exponential(0.05), random.uniform(0, 1)])
        y, x, paths = simulate(random, sigmas, bins, per_bin)
        result = posterior(Regression.of(y, x, per_bin), Priors(0.3, 0.05, 1), seed)
        ranks.append([*(result.draws < sigmas).mean(axis=0), *(result.paths[:, 5] < paths[5]).mean(axis=0)])
    assert min(stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)) > 0.005


def test_diagnose_reproduces_the_published_regression_of_gld_on_gfi(shared, cli):
    words = ["diagnose", shared / "reference/gld_gfi.csv", "--symbols", "GLD,GFI", "--json", "--no-report"]
    result = cli(*words, "--bin", 50, "--until", "2014-06-11").json["pairs"]
    figures = [
        (result["sigma_alpha"], 0.021, 0.022),
        (result["sigma_beta"], 0.441, 0.048),
        (result["sigma_noise"], 3.927, 0.085),
        *zip(np.take(result["alpha"], [0, 21]), (105.13, 105.14), (1.53, 1.53), strict=True),
        *zip(np.take(result["beta"], [0, 10, 21]), (0.320, 3.937, 4.881), (0.132, 0.106, 0.416), strict=True),
    ]
    assert all(abs(value - mean) < std / 10 for value, mean, std in figures)
    assert list(result["std"].values()) == pytest.approx([0.022, 0.048, 0.085], abs=0.001)
    whole = walkfold.diagnose(shared / "reference/gld_gfi.csv", symbols="GLD,GFI")
    assert whole.static[0] == pytest.approx([119.755003, 1.830748], abs=1e-6)
    assert whole.cointegration == pytest.approx(0.487, abs=0.001)
    likelihood = Regression.of(*whole.series.to_numpy().T).log_likelihood(np.array([[1.0651, 0.0550, 0]]))
    assert likelihood == pytest.approx(-1871.0182, abs=0.001)


@pytest.mark.parametrize("on", ["log-price", "returns"])
def test_diagnose_follows_a_drifting_beta(on):
    relation = walkfold.diagnose(pair(), on=on, bin=50 if on == "returns" else 1)
    beta = relation.coefficients["beta"]
    assert np.abs(beta - np.linspace(0.8, 1.2, len(beta))).mean() < (0.07 if on == "returns" else 0.25)
    y, x = relation.series[-120:].to_numpy().T
    assert relation.rolling.iloc[-1][["beta", "alpha"]].to_numpy(dtype=float) == pytest.approx(np.polyfit(x, y, 1))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"A": prices(), "B": prices() * 2}, {}, "exactly in line"),
        (pair(100), {"bin": 100}, "two bins"),
        (pair(100), {"period": 5}, "only to one symbol"),
        (prices(), {"bin": 5}, "only to two symbols"),
        (dict.fromkeys("ABC", prices()), {}, "Pick one, or a pair"),
    ],
)
def test_what_cannot_be_regressed_is_refused(data, options, message):
    with pytest.raises(walkfold.WalkfoldError, match=message):
        walkfold.diagnose(data, **options)
