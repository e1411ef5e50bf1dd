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

_HALF_LIVES = (2, 4, 7, 12, 20, 35)
# Steps as a share of the spread's shocks. Larger ones would let the hedge absorb the spread that is to be traded.
_ALPHA_STEPS = (0.01, 0.05, 0.12, 0.25, 0.5)
_BETA_STEPS = (0.02, 0.15, 0.6)
_FLAT = 1e-10
_NEEDS_TWO = f"{Option('model', 'pairs')} needs two symbols. Use it in run, audit, sweep, paper or PairsStrategy."
_LENGTHS = (250, 120, 60)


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
    """A hedge, whose state starts with z, the hedge, the residual e, and the levels of y and x.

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
        """Follow more bars. Returns a row for each, of e, its scale and beta, and what to remember."""

    def fitted(self, y: Floats, x: Floats) -> Self:
        """Measure the spread that this hedge leaves on the training rows, once it has settled."""
        lines = self.track(y, x)[0]
        e = lines[min(20, len(y) // 4) :, 0]
        phi = float(e[1:] @ e[:-1]) / max(float(e[:-1] @ e[:-1]), _FLAT**2)
        return replace(self, phi=min(phi, 1.0), scale=math.sqrt(e @ e / len(e)), beta=float(lines[-1, 2]))

    def spreads(self, y: Floats, x: Floats, lines: Floats) -> tuple[Floats, Floats]:
        """Return z and the hedge for each row."""
        e, scale, beta = lines.T
        return e / np.where(scale > _FLAT, scale, np.inf), beta if self.unit is None else beta * (1 + x) / (1 + y)

    def _state(self, y: Floats, x: Floats, memory: State | None) -> State:
        lines, memory = self.track(y, x, memory)
        z, hedge = self.spreads(y[-1:], x[-1:], lines[-1:])
        return (*(float(number) for number in (z[0], hedge[0], lines[-1, 0], y[-1], x[-1])), *memory)

    def state_after(self, sample: Sample, lookback: int) -> State:
        return self._state(*_levels_of(sample, self.unit), None)

    def advance(self, state: State, value: float, peer_returns: Sequence[float], exogenous: State = ()) -> State:
        move = peer_returns[0] if len(peer_returns) else 0.0
        y, x = state[3:5]
        y, x = (y + value, x + move) if self.unit is None else (value / self.unit - 1, (1 + x) * math.exp(move) - 1)
        return self._state(np.array([y]), np.array([x]), state[5:])

    def forecast(self, state: State, day: float) -> float:
        pull = (self.phi - 1) * state[2]
        return pull if self.unit is None else (1 + state[3] + pull) * self.unit

    def _further_columns(self, states: States) -> dict[str, Floats]:
        spreads, hedges = np.array([state[:2] for state in states]).T
        return {"spread": spreads, "hedge": hedges}

    def std(self, state: State) -> float | None:
        return self.scale * math.sqrt(max(1 - self.phi**2, 0.0)) * (self.unit or 1.0) or None

    def coefficients(self) -> Mapping[str, float]:
        half_life = {"half_life": math.log(0.5) / math.log(self.phi)} if 0 < self.phi < 1 else {}
        return {"beta": self.beta, "spread_std": self.scale, **half_life}


@dataclass(frozen=True)
class _Static(_Hedge):
    """Least squares on the window, frozen until the next refit."""

    alpha: float = 0.0

    @classmethod
    def fit(cls, y: Floats, x: Floats, unit: float | None) -> "_Static":
        beta = float(np.mean((x - x.mean()) * y) / x.var()) if x.std() > _FLAT else 0.0
        return cls(unit, beta=beta, alpha=float(y.mean() - beta * x.mean())).fitted(y, x)

    def track(self, y: Floats, x: Floats, memory: State | None = None) -> tuple[Floats, State]:
        return np.column_stack(np.broadcast_arrays(y - self.alpha - self.beta * x, self.scale, self.beta)), ()


@dataclass(frozen=True)
class _Rolling(_Hedge):
    """Least squares on the latest `length` bars, fitted again at every bar."""

    length: int = 0

    def track(self, y: Floats, x: Floats, memory: State | None = None) -> tuple[Floats, State]:
        from walkfold.predictors.pairs.trackers import rolling

        lines, (old_y, old_x) = np.empty((len(y), 3)), np.array(memory or ()).reshape(2, -1)
        y, x = np.concatenate([old_y, y]), np.concatenate([old_x, x])
        rolling(y, x, self.length, lines)
        return lines, (*y[-self.length :].tolist(), *x[-self.length :].tolist())


@dataclass(frozen=True)
class _RandomWalk(_Hedge):
    """Alpha and beta walk, and the residual is an AR(1) state. `system` holds its phi and their step variances."""

    system: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @classmethod
    def fit(cls, y: Floats, x: Floats, unit: float | None) -> "_RandomWalk":
        """Take the likeliest system on a grid."""
        from walkfold.predictors.pairs.trackers import kalman, kalman_start

        grid = [(0.5 ** (1 / life), a * a, b * b) for life, a, b in product(_HALF_LIVES, _ALPHA_STEPS, _BETA_STEPS)]
        lines = np.empty((len(y), 3))
        best = max(grid, key=lambda system: kalman(y, x, system, kalman_start(system[0]), lines))
        return cls(unit, system=best).fitted(y, x)

    def track(self, y: Floats, x: Floats, memory: State | None = None) -> tuple[Floats, State]:
        from walkfold.predictors.pairs.trackers import kalman, kalman_start

        lines = np.full((len(y), 3), self.scale)
        moved = np.array(memory) if memory else kalman_start(self.system[0])
        kalman(y, x, self.system, moved, lines)
        return lines, tuple(moved.tolist())


class Hedges(ListedPredictor):
    """The static, rolling and random-walk hedges. A fold's score is the net loss per bar, so lower is better."""

    sequential = True

    def __init__(self, options: ForecastOptions) -> None:
        offered = [
            Candidate({"hedge": "static"}, 2),
            *(Candidate({"hedge": "rolling", "length": length}, 2) for length in _LENGTHS),
            Candidate({"hedge": "random-walk"}, 4),
        ]
        self._candidates = [candidate for candidate in offered if candidate.params["hedge"] in (options.hedge or ())]
        self._on_price = options.on == "price"

    def fit(self, sample: Sample, candidate: Candidate) -> _Hedge:
        if sample.peer_returns is None:
            raise ConfigError(_NEEDS_TWO)
        unit = float(sample.target[0]) if self._on_price else None
        y, x = _levels_of(sample, unit)
        if candidate.params["hedge"] == "rolling":
            return _Rolling(unit, length=candidate.params["length"]).fitted(y, x)
        return (_Static if candidate.params["hedge"] == "static" else _RandomWalk).fit(y, x, unit)

    def fold_error(self, sample: Sample, candidate: Candidate, train: RowSet, test: RowSet) -> float:
        """Have the sample's scorer trade the test rows, close to close."""
        if sample.scorer is None:
            raise ConfigError(_NEEDS_TWO)
        hedge = self.fit(sample.subset(train), candidate)
        y, x = _levels_of(sample.subset(range(int(train[0]), int(test[-1]) + 1)), hedge.unit)
        deciding = slice(int(test[0] - train[0]) - 1, None)
        spreads = np.column_stack(hedge.spreads(y, x, hedge.track(y, x)[0]))[deciding]
        growth = np.column_stack([y, x])[deciding]
        log_growth = growth if hedge.unit is None else np.log1p(growth)
        return sample.scorer(spreads[:-1], np.expm1(np.diff(log_growth, axis=0)))
