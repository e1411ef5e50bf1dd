"""Other symbols' lagged returns, as predictors."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from walkfold.errors import ConfigError
from walkfold.features import RowSet, Sample, take
from walkfold.predictors.base import Candidate, Predictor, State
from walkfold.utils.arrays import Floats


@dataclass(frozen=True)
class Peers:
    """Some `columns` of a sample's `others`, at `lags` lags. In a state they follow the series' own values."""

    columns: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    lags: int = 0

    @classmethod
    def moving_in(cls, sample: Sample) -> "Peers":
        """Take the symbols that moved in the window. One not yet listed, or long ended, could explain nothing."""
        if sample.others is None:
            raise ConfigError("--cross-lags needs several symbols in one run. Give more, or leave it out.")
        columns = np.flatnonzero(take(sample.others.returns, sample.rows).any(axis=0)).tolist()
        return cls(tuple(columns), tuple(sample.others.names[column] for column in columns))

    @property
    def width(self) -> int:
        return self.lags * len(self.columns)

    @property
    def terms(self) -> list[str]:
        return [f"{name} lag{lag}" for lag in range(1, self.lags + 1) for name in self.names]

    def table(self, sample: Sample, rows: RowSet) -> Floats:
        """Return a line for each term, with a column for each row."""
        if not self.width or sample.others is None:
            return np.empty((0, len(rows)))
        returns = sample.others.returns
        return np.concatenate([take(returns, rows, lag)[:, self.columns].T for lag in range(1, self.lags + 1)])

    def latest(self, sample: Sample) -> State:
        end = len(sample.values)
        return tuple(self.table(sample, range(end, end + 1))[:, 0].tolist()) if self.width else ()

    def advance(self, state: State, value: float, others: Sequence[float]) -> State:
        own = len(state) - self.width
        if not self.width:
            return (value, *state[:-1])
        moves = (others[column] if len(others) else 0.0 for column in self.columns)
        return (value, *state[: own - 1], *moves, *state[own : -len(self.columns)])


class CrossPredictor(Predictor):
    """A regression that tries each of its candidates with each number of `cross_lags`."""

    def __init__(self, candidates: Sequence[Candidate], cross_lags: Sequence[int]) -> None:
        self._own, self._cross_lags = tuple(candidates), cross_lags
        self._peers = Peers()
        self._candidates = self._crossed() if cross_lags else self._own
        self._settled: dict[Peers, Predictor] = {}

    def _crossed(self) -> tuple[Candidate, ...]:
        count = len(self._peers.columns)
        return tuple(
            Candidate({**one.params, "cross_lags": lags}, one.terms + lags * count, max(one.lookback, lags))
            for lags in self._cross_lags
            for one in self._own
        )

    def candidates(self) -> Sequence[Candidate]:
        return self._candidates

    def settle(self, sample: Sample) -> Predictor:
        if not self._cross_lags:
            return self
        peers = Peers.moving_in(sample)
        if peers not in self._settled:
            self._settled[peers] = settled = copy.copy(self)
            settled._peers = peers
            settled._candidates = settled._crossed()
        return self._settled[peers]

    def _peers_of(self, candidate: Candidate) -> Peers:
        return replace(self._peers, lags=candidate.params.get("cross_lags", 0))
