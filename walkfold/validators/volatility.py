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

    def observe(self, returns: Floats) -> Floats:
        """Move on by some bars, and return the variance that is expected after each."""
        variances = run_loop(
            _decayed_sums, self.omega + self.alpha * (returns - self.mean) ** 2, self.beta, self.variance
        )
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
        # The variance that is expected after this bar. The first has no return.
        self._bar = 0
        self._variance = 0.0
        self._squares = 0.0

    def over(self, bars: range, first_fit: int | None) -> Floats:
        """Return the yearly volatility that is expected over the bar after each of some."""
        variances = self._move_to(bars[-1])[-len(bars) :]
        self.bars = bars.stop
        if self._bars_per_year:
            return np.sqrt(variances * self._bars_per_year)
        stretches = self._history.frequencies(bars, first_fit)
        counts = np.repeat([frequency.bars_per_year for _, frequency in stretches], [len(one) for one, _ in stretches])
        return np.asarray(np.sqrt(variances * counts))

    def _move_to(self, bar: int) -> Floats:
        """Take in the returns until a bar. Returns the variance as it stood, and then after each."""
        returns = self._history.changes[self._bar + 1 : bar + 1]
        if self.garch:
            variances = self.garch.observe(returns)
        else:
            squares = run_loop(_decayed_sums, returns**2, VOLATILITY_DECAY, self._squares)
            weights = (1 - VOLATILITY_DECAY ** np.arange(self._bar + 1, bar + 1)) / (1 - VOLATILITY_DECAY)
            variances = squares / weights
            self._squares = float(squares[-1]) if len(squares) else self._squares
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
        """A moving average is worked out again from the bars, and so has none."""
        return {"bar": self._bar, **asdict(self.garch)} if self.garch else None

    def restore(self, state: dict[str, Any] | None) -> None:
        if state:
            self.garch = Garch(**{name: value for name, value in state.items() if name != "bar"})
            self._bar = state["bar"]
            self._variance = self.garch.variance


def _decayed_sums(terms: Any, decay: float, total: float) -> Floats:
    totals = np.empty(len(terms))
    for row in range(len(terms)):
        total = decay * total + terms[row]
        totals[row] = total
    return totals
