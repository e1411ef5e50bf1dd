"""An allocation of your own: the long-only portfolio with the best trade-off between forecast and variance.

Run it with
`walkfold run feeds/simulated.py:stocks --allocation strategies/mean_variance.py:mean_variance --rebalance monthly`.
"""

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint, minimize
from sklearn.covariance import ledoit_wolf

RISK_AVERSION = 10.0


def mean_variance(view):
    """Maximise the expected return less half the risk aversion times the variance. What is left stays in cash."""
    returns = view.returns[view.forecasts.dropna().index].dropna(axis=1)
    if returns.empty:
        return {}
    expected = view.forecasts[returns.columns].to_numpy()
    covariance, _ = ledoit_wolf(returns)
    # Daily figures are tiny beside the optimiser's tolerance.
    scale = 1 / covariance.diagonal().mean()

    def loss_and_gradient(weights):
        risk = RISK_AVERSION * covariance @ weights
        return scale * weights @ (risk / 2 - expected), scale * (risk - expected)

    count = len(expected)
    budget = LinearConstraint(np.ones(count), ub=1.0)
    best = minimize(
        loss_and_gradient, np.zeros(count), jac=True, bounds=[(0, 1)] * count, constraints=budget, tol=1e-12
    )
    return pd.Series(best.x.round(6), returns.columns)
