"""The posterior of random-walk regression against PyMC's NUTS, where that is installed."""

import time
from importlib.util import find_spec

import numpy as np

import walkfold
from walkfold.predictors.pairs.posterior import Priors, Regression, posterior

from harness import HEADER, duration, real_file, row, seconds_each

BIN, BARS = 50, 1100


def series():
    if file := real_file("reference/gld_gfi.csv"):
        return "GLD on GFI", *walkfold.diagnose(file, symbols="GLD,GFI", bin=BIN).series[:BARS].to_numpy().T
    random = np.random.default_rng(0)
    x, beta = 12 * np.exp(random.normal(0, 0.02, BARS).cumsum()), random.normal(0, 0.4, BARS // BIN).cumsum()
    return "generated prices", 105 + beta.repeat(BIN) * x + random.normal(0, 4, BARS), x


def nuts(y, x):
    import pymc as pm

    began, bins = time.perf_counter(), np.arange(BARS) // BIN
    with pm.Model():
        walks = [
            pm.GaussianRandomWalk(
                name, sigma=pm.Exponential(f"sigma_{name}", 50), init_dist=pm.Normal.dist(0, 1000), shape=BARS // BIN
            )
            for name in ("alpha", "beta")
        ]
        pm.Normal("y", walks[0][bins] + walks[1][bins] * x, pm.Uniform("noise", 0, 20), observed=y)
        trace = pm.sample(chains=2, cores=2, random_seed=0, progressbar=False)
    return time.perf_counter() - began, int(trace.sample_stats["diverging"].sum())


def measure():
    name, y, x = series()
    ours = seconds_each(lambda _: posterior(Regression.of(y, x, BIN), Priors(0.02, 0.02, 20)), [None])
    work = f"Random-walk regression, {name}, 22 bins, kernel cached"
    if not find_spec("pymc"):
        yield f"{work}: {duration(ours)}. Install pymc to time its sampler too."
        return
    theirs, divergences = nuts(y, x)
    yield HEADER
    yield row(work, f"PyMC, 2 chains of 1,000 + 1,000 draws, {divergences} divergences", theirs, ours)
