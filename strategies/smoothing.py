"""A predictor of your own: a multiple of the mean of the last few values.

Run it with `walkfold run --model strategies/smoothing.py:Smoothing`, or check it by running this file.
"""

from dataclasses import dataclass

import numpy as np

import walkfold


@dataclass(frozen=True)
class SmoothingModel(walkfold.Model):
    slope: float
    spread: float

    def forecast(self, state, day):
        # The state holds as many of the latest values as the candidate's lookback.
        return self.slope * sum(state) / len(state)

    def std(self, state):
        return self.spread

    def coefficients(self):
        return {"slope": self.slope}


class Smoothing(walkfold.Predictor):
    def __init__(self, spans=(60, 20, 5)):
        self.spans = np.atleast_1d(spans).tolist()

    def candidates(self):
        return [walkfold.Candidate({"span": span}, terms=1, lookback=span) for span in self.spans]

    def fit(self, sample, candidate):
        means = sample.lagged(candidate.lookback).mean(axis=1)
        # Least squares through the origin. If every mean is zero, so is the slope.
        sum_of_squares = means @ means
        slope = float(means @ sample.target / sum_of_squares) if sum_of_squares else 0.0
        residuals = sample.target - slope * means
        return SmoothingModel(slope, float(np.std(residuals)))


if __name__ == "__main__":
    walkfold.check_predictor(Smoothing)
    print("Smoothing keeps the predictor's contract.")
