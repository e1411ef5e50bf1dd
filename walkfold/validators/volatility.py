"""A symbol's expected volatility: a moving average of its squared returns, or GARCH(1,1), which arch fits."""

import math
import warnings
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from walkfold.features import History
from walkfold.utils.arrays import Floats
from walkfold.utils.parallel import run_loop

VOLATILITY_SPAN = 60
VOLATILITY_DECAY = 1 - 2 / (VOLATILITY_SPAN + 1)
_FEWEST_RETURNS = 10


@dataclass(slots=True)
class Garch:
    """GARCH(1,1): after a log return r, the variance becomes ``omega + alpha * (r - mean)**2 + beta * variance``.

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

    def observe(self, returns: Floats) -> Floats:
        """Move on by some bars, and return the variance that is expected after each."""
        new_terms = self.omega + self.alpha * (returns - self.mean) ** 2
        variances = run_loop(_decayed_sums, new_terms, self.beta, self.variance)
        if len(variances):
            self.variance = float(variances[-1])
        return variances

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
            self.mean = self.alpha = self.beta = 0.0
            self.omega = self.variance = scale**2
            return
        # The optimiser's tolerances suit returns of about unit variance. arch changes the filters of warnings.
        with warnings.catch_warnings():
            fitted = arch_model(returns / scale, rescale=False).fit(disp="off", backcast=1.0, show_warning=False)
        has_converged = fitted.convergence_flag == 0
        if not has_converged and self.omega:
            return
        mean, omega, self.alpha, self.beta = fitted.params.tolist()
        self.mean = mean * scale
        self.omega = omega * scale**2
        # arch's last variance is that of the last return, so one more step gives that of the next.
        self.variance = (float(fitted.conditional_volatility[-1]) * scale) ** 2
        self.observe(returns[-1:])


class Volatility:
    """Follows one symbol's variance through its bars, which must be asked for in order.

    Attributes
    ----------
    garch : Garch or None
        Without one, the variance is the mean squared log return, exponentially weighted with a span of 60 bars.
    bars : int
        How many bars have been given their volatility.
    """

    def __init__(self, history: History, by_garch: bool, bars_per_year: float | None) -> None:
        self.garch = Garch() if by_garch else None
        self.bars = 0
        self._history = history
        self._bars_per_year = bars_per_year
        # The last bar taken in, and the variance that is expected after it. Bar 0 has no return.
        self._bar = 0
        self._variance = 0.0
        # The exponentially weighted sum of squared returns.
        self._squares = 0.0

    def over(self, bars: range, first_fit: int | None) -> Floats:
        """Return the yearly volatility that is expected over the bar after each of some."""
        variances = self._move_to(bars[-1])[-len(bars) :]
        self.bars = bars.stop
        if self._bars_per_year:
            return np.sqrt(variances * self._bars_per_year)
        stretches = self._history.frequencies(bars, first_fit)
        lengths = [len(stretch) for stretch, _ in stretches]
        bars_per_year = np.repeat([frequency.bars_per_year for _, frequency in stretches], lengths)
        return np.asarray(np.sqrt(variances * bars_per_year))

    def _move_to(self, bar: int) -> Floats:
        """Take in the returns until a bar. Returns the variance as it stood, and then after each."""
        returns = self._history.changes[self._bar + 1 : bar + 1]
        if self.garch:
            variances = self.garch.observe(returns)
        else:
            squares = run_loop(_decayed_sums, returns**2, VOLATILITY_DECAY, self._squares)
            n_returns = np.arange(self._bar + 1, bar + 1)
            total_weights = (1 - VOLATILITY_DECAY**n_returns) / (1 - VOLATILITY_DECAY)
            variances = squares / total_weights
            if len(squares):
                self._squares = float(squares[-1])
        variances = np.concatenate([[self._variance], variances])
        self._bar = bar
        self._variance = float(variances[-1])
        return variances

    def refit(self, bar: int, rows: int) -> None:
        """Fit the GARCH to the latest returns at a bar's close."""
        assert self.garch is not None
        self._move_to(bar)
        closes = self._history.closes[max(bar - rows, 0) : bar + 1].tolist()
        # The optimiser magnifies a return's last bit, and that of NumPy's logarithm depends on the processor.
        self.garch.fit(np.array([math.log(close / before) for before, close in pairwise(closes)]))
        self._variance = self.garch.variance

    def to_state(self) -> dict[str, Any] | None:
        """Return a GARCH's state. A moving average has none, since it is worked out again from the bars."""
        if self.garch is None:
            return None
        return {"bar": self._bar, **asdict(self.garch)}

    def restore(self, state: dict[str, Any] | None) -> None:
        if state:
            self.garch = Garch(**{name: value for name, value in state.items() if name != "bar"})
            self._bar = state["bar"]
            self._variance = self.garch.variance


def _decayed_sums(terms: Any, decay: float, total: float) -> Floats:
    """Return the running ``total = decay * total + term`` after each term."""
    totals = np.empty(len(terms))
    for row in range(len(terms)):
        total = decay * total + terms[row]
        totals[row] = total
    return totals
