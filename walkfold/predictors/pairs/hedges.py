"""Three ways to hedge one symbol with another. Each uses only filtered estimates: those known at the bar.

Both series are measured from the start of the window, so the levels of the prices play no part.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError, FitError, Option
from walkfold.features import RowSet, Sample
from walkfold.predictors.base import Candidate, ListedPredictor, Model, State, States
from walkfold.utils.arrays import Floats

# The grid of the random-walk hedge. Half-lives are those of the spread, in bars.
_HALF_LIVES = (2, 4, 7, 12, 20, 35)
# Steps as a share of the spread's shocks. Larger ones would let the hedge absorb the spread that is to be traded.
_ALPHA_STEPS = (0.01, 0.05, 0.12, 0.25, 0.5)
_BETA_STEPS = (0.02, 0.15, 0.6)
# A series with a smaller standard deviation counts as constant.
_FLAT = 1e-10
# The most bars that a hedge is given to settle before its spread is measured.
_BURN_IN = 20
_NEEDS_TWO = f"{Option('model', 'pairs')} needs two symbols. Use it in run, audit, sweep, paper or PairsStrategy."
_ROLLING_LENGTHS = (250, 120, 60)
# Positions in a hedge's state. What its tracker remembers runs from the last one to the end.
_Z, _HEDGE, _RESIDUAL, _Y, _X, _MEMORY = range(6)


def _levels_of(sample: Sample, unit: float | None) -> tuple[Floats, Floats]:
    """Return y and x from the window's first row on: as log growth or, given y's first price, as plain growth."""
    first = int(sample.rows[0])
    if sample.peer_returns is None:
        raise FitError("a hedge needs a second symbol")
    x = np.r_[0.0, sample.peer_returns.returns[first + 1 :, 0].cumsum()]
    if unit is None:
        return np.r_[0.0, sample.values[first + 1 :].cumsum()], x
    return sample.values[first:] / unit - 1, np.expm1(x)


@dataclass(frozen=True)
class _Hedge(Model):
    """A hedge, whose state starts with the z-score, the hedge ratio, the residual e, and the levels of y and x.

    Attributes
    ----------
    unit : float or None
        y's first price, or None on logs.
    phi, scale : float
        The spread's AR(1) coefficient and size.
    beta : float
        The slope of y on x at the end of the training rows.
    """

    unit: float | None
    phi: float = 0.0
    scale: float = 0.0
    beta: float = 0.0

    @abstractmethod
    def track(self, y: Floats, x: Floats, memory: State | None = None) -> tuple[Floats, State]:
        """Follow more bars. Returns e, its scale and beta, with shape (n_bars, 3), and the memory to carry on from."""

    def fitted(self, y: Floats, x: Floats) -> Self:
        """Measure the spread that this hedge leaves on the training rows, once it has settled."""
        tracked, _ = self.track(y, x)
        residuals, _, betas = tracked.T
        burn_in = min(_BURN_IN, len(y) // 4)
        e = residuals[burn_in:]
        phi = float(e[1:] @ e[:-1]) / max(float(e[:-1] @ e[:-1]), _FLAT**2)
        scale = math.sqrt(e @ e / len(e))
        return replace(self, phi=min(phi, 1.0), scale=scale, beta=float(betas[-1]))

    def spreads(self, y: Floats, x: Floats, tracked: Floats) -> tuple[Floats, Floats]:
        """Return each bar's z-score, which is 0 for a flat spread, and the value of x that hedges 1 of y."""
        e, scale, beta = tracked.T
        z = e / np.where(scale > _FLAT, scale, np.inf)
        if self.unit is None:
            return z, beta
        # On prices beta is a ratio of quantities, so the ratio of values moves with the two prices.
        return z, beta * (1 + x) / (1 + y)

    def _state(self, y: Floats, x: Floats, memory: State | None) -> State:
        tracked, memory = self.track(y, x, memory)
        z, hedge = self.spreads(y[-1:], x[-1:], tracked[-1:])
        residual, _, _ = tracked[-1]
        return (float(z[0]), float(hedge[0]), float(residual), float(y[-1]), float(x[-1]), *memory)

    def state_after(self, sample: Sample, lookback: int) -> State:
        y, x = _levels_of(sample, self.unit)
        return self._state(y, x, memory=None)

    def advance(self, state: State, value: float, peer_returns: Sequence[float], exogenous: State = ()) -> State:
        x_return = peer_returns[0] if len(peer_returns) else 0.0
        if self.unit is None:
            y = state[_Y] + value
            x = state[_X] + x_return
        else:
            y = value / self.unit - 1
            x = (1 + state[_X]) * math.exp(x_return) - 1
        return self._state(np.array([y]), np.array([x]), state[_MEMORY:])

    def forecast(self, state: State, day: float) -> float:
        reversion = (self.phi - 1) * state[_RESIDUAL]
        if self.unit is None:
            return reversion
        return (1 + state[_Y] + reversion) * self.unit

    def _extra_columns(self, states: States) -> dict[str, Floats]:
        return {
            "spread": np.array([state[_Z] for state in states]),
            "hedge": np.array([state[_HEDGE] for state in states]),
        }

    def std(self, state: State) -> float | None:
        shock_std = self.scale * math.sqrt(max(1 - self.phi**2, 0.0))
        if self.unit:
            shock_std *= self.unit
        return shock_std or None

    def coefficients(self) -> Mapping[str, float]:
        coefficients = {"beta": self.beta, "spread_std": self.scale}
        if 0 < self.phi < 1:
            coefficients["half_life"] = math.log(0.5) / math.log(self.phi)
        return coefficients


@dataclass(frozen=True)
class _Static(_Hedge):
    """Least squares on the window, frozen until the next refit."""

    alpha: float = 0.0

    @classmethod
    def fit(cls, y: Floats, x: Floats, unit: float | None) -> "_Static":
        beta = 0.0
        if x.std() > _FLAT:
            beta = float(np.mean((x - x.mean()) * y) / x.var())
        alpha = float(y.mean() - beta * x.mean())
        return cls(unit, beta=beta, alpha=alpha).fitted(y, x)

    def track(self, y: Floats, x: Floats, memory: State | None = None) -> tuple[Floats, State]:
        residuals = y - self.alpha - self.beta * x
        return np.column_stack(np.broadcast_arrays(residuals, self.scale, self.beta)), ()


@dataclass(frozen=True)
class _Rolling(_Hedge):
    """Least squares on the latest `length` bars, fitted again at every bar."""

    length: int = 0

    def track(self, y: Floats, x: Floats, memory: State | None = None) -> tuple[Floats, State]:
        from walkfold.predictors.pairs.trackers import rolling

        tracked = np.empty((len(y), 3))
        # The memory is the latest window of y, and then that of x.
        earlier_y, earlier_x = np.array(memory or ()).reshape(2, -1)
        y = np.concatenate([earlier_y, y])
        x = np.concatenate([earlier_x, x])
        rolling(y, x, self.length, tracked)
        return tracked, (*y[-self.length :].tolist(), *x[-self.length :].tolist())


@dataclass(frozen=True)
class _RandomWalk(_Hedge):
    """Alpha and beta walk, and the residual is an AR(1) state. `system` holds its phi and their step variances."""

    system: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @classmethod
    def fit(cls, y: Floats, x: Floats, unit: float | None) -> "_RandomWalk":
        """Take the likeliest system on a grid."""
        from walkfold.predictors.pairs.trackers import kalman, kalman_start

        scratch = np.empty((len(y), 3))

        def log_likelihood(system: tuple[float, float, float]) -> float:
            phi, _, _ = system
            return kalman(y, x, system, kalman_start(phi), scratch)

        grid = [
            (0.5 ** (1 / half_life), alpha_step * alpha_step, beta_step * beta_step)
            for half_life, alpha_step, beta_step in product(_HALF_LIVES, _ALPHA_STEPS, _BETA_STEPS)
        ]
        return cls(unit, system=max(grid, key=log_likelihood)).fitted(y, x)

    def track(self, y: Floats, x: Floats, memory: State | None = None) -> tuple[Floats, State]:
        from walkfold.predictors.pairs.trackers import kalman, kalman_start

        phi, _, _ = self.system
        filter_state = np.array(memory) if memory else kalman_start(phi)
        # The filter overwrites e and beta, and leaves the scale.
        tracked = np.full((len(y), 3), self.scale)
        kalman(y, x, self.system, filter_state, tracked)
        return tracked, tuple(filter_state.tolist())


class Hedges(ListedPredictor):
    """The static, rolling and random-walk hedges. A fold's score is the net loss per bar, so lower is better."""

    sequential = True

    def __init__(self, options: ForecastOptions) -> None:
        offered = [
            Candidate({"hedge": "static"}, terms=2),
            *(Candidate({"hedge": "rolling", "length": length}, terms=2) for length in _ROLLING_LENGTHS),
            Candidate({"hedge": "random-walk"}, terms=4),
        ]
        wanted = options.hedge or ()
        self._candidates = [candidate for candidate in offered if candidate.params["hedge"] in wanted]
        self._on_price = options.on == "price"

    def fit(self, sample: Sample, candidate: Candidate) -> _Hedge:
        if sample.peer_returns is None:
            raise ConfigError(_NEEDS_TWO)
        unit = float(sample.target[0]) if self._on_price else None
        y, x = _levels_of(sample, unit)
        kind = candidate.params["hedge"]
        if kind == "static":
            return _Static.fit(y, x, unit)
        if kind == "rolling":
            return _Rolling(unit, length=candidate.params["length"]).fitted(y, x)
        return _RandomWalk.fit(y, x, unit)

    def fold_error(self, sample: Sample, candidate: Candidate, train: RowSet, test: RowSet) -> float:
        """Have the sample's scorer trade the test rows, close to close."""
        if sample.scorer is None:
            raise ConfigError(_NEEDS_TWO)
        hedge = self.fit(sample.subset(train), candidate)
        train_and_test = sample.subset(range(int(train[0]), int(test[-1]) + 1))
        y, x = _levels_of(train_and_test, hedge.unit)
        tracked, _ = hedge.track(y, x)
        # The first test row is decided at the close before it.
        closes = slice(int(test[0] - train[0]) - 1, None)
        spreads = np.column_stack(hedge.spreads(y, x, tracked))[closes]
        growth = np.column_stack([y, x])[closes]
        log_growth = growth if hedge.unit is None else np.log1p(growth)
        returns = np.expm1(np.diff(log_growth, axis=0))
        return sample.scorer(spreads[:-1], returns)
