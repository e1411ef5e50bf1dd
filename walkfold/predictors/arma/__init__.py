"""The numerical half of ARIMA, compiled with Numba. Only ARIMA runs import it."""

from walkfold.predictors.arma.process import Arma, estimate

__all__ = ["Arma", "estimate"]
