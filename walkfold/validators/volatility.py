"""GARCH(1,1), fitted by arch at each refit and carried forward bar by bar."""

import warnings
from dataclasses import dataclass

from walkfold.utils.arrays import Floats

_FEWEST_RETURNS = 10


@dataclass(slots=True)
class Garch:
    """The next log return has the variance omega + alpha (r - mean)² + beta x the variance of the latest, r.

    Attributes
    ----------
    mean, omega, alpha, beta : float
        The parameters, for log returns as fractions.
    variance : float
        That of the next return.
    """

    mean: float = 0.0
    omega: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0
    variance: float = 0.0

    @property
    def coefficients(self) -> dict[str, float]:
        """The parameters, under the names that coefficients.csv gives them."""
        return {f"garch_{name}": getattr(self, name) for name in ("mean", "omega", "alpha", "beta")}

    def observe(self, change: float) -> None:
        """Move on by one bar.

        Parameters
        ----------
        change : float
            Its log return.
        """
        self.variance = self.omega + self.alpha * (change - self.mean) ** 2 + self.beta * self.variance

    def fit(self, returns: Floats) -> None:
        """Maximise the Gaussian likelihood, starting the recursion at the sample variance.

        A search that does not converge leaves the earlier parameters, if there are any.

        Parameters
        ----------
        returns : numpy.ndarray
            The window's log returns, up to the latest. If they are too few or never vary, alpha and beta are 0.
        """
        from arch import arch_model

        scale = float(returns.std())
        if len(returns) < _FEWEST_RETURNS or scale < 1e-12:
            self.mean, self.omega, self.alpha, self.beta, self.variance = 0.0, scale**2, 0.0, 0.0, scale**2
            return
        # The optimiser's tolerances suit returns of about unit variance. arch changes the filters of warnings.
        with warnings.catch_warnings():
            fitted = arch_model(returns / scale, rescale=False).fit(disp="off", backcast=1.0, show_warning=False)
        if fitted.convergence_flag and self.omega:
            return
        mean, omega, self.alpha, self.beta = fitted.params.tolist()
        self.mean, self.omega = mean * scale, omega * scale**2
        self.variance = (float(fitted.conditional_volatility[-1]) * scale) ** 2
        self.observe(float(returns[-1]))
