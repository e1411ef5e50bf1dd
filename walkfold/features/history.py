"""A forecaster's own buffer of the past. Nothing else is ever shown to a model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from walkfold.errors import ModelError
from walkfold.features.dataset import Known, Others, Sample, Scorer
from walkfold.feeds.times import DAY
from walkfold.utils.arrays import Floats, Ints, read_only, to_json


class History:
    """One symbol's modelled series, with each value's time and close and the error of its forecast.

    Positions count from the first value ever added, even after old ones have been dropped.

    Parameters
    ----------
    symbol : str
        The name that its samples carry.
    peers : tuple of str
        The other symbols whose returns come with each value.

    Attributes
    ----------
    keep : int or None
        How many of the latest entries must stay, or None for all.
    """

    def __init__(self, symbol: str, peers: tuple[str, ...]) -> None:
        self._symbol, self._peers = symbol, peers
        self._others = np.zeros((1024, len(peers)))
        self._known: Known | None = None
        self.keep: int | None = None
        self._dropped = 0
        self._held = 0
        self._memo: dict[Any, Any] = {}
        self._times: Ints = np.zeros(1024, dtype=np.int64)
        self._days, self._values, self._errors, self._closes = (np.zeros(1024) for _ in range(4))

    @classmethod
    def whole(
        cls,
        symbol: str,
        peers: tuple[str, ...],
        times: Ints,
        values: Floats,
        closes: Floats,
        others: Floats,
        known: Known | None,
    ) -> "History":
        """Hold a whole series, of which `seek` shows the beginning.

        Parameters
        ----------
        symbol, peers
            As for a new one.
        times, values, closes, others : numpy.ndarray
            What `add` would have been given, with an entry for each value.
        known : Known or None
            The features before the first value, and after each.
        """
        history = cls(symbol, peers)
        history._times, history._days, history._values, history._closes = times, times / DAY, values, closes
        history._others, history._known = others, known
        return history

    def seek(self, count: int) -> None:
        """Show only the first values of a `whole` series.

        Parameters
        ----------
        count : int
            How many.
        """
        self._held = count

    def __len__(self) -> int:
        return self._dropped + self._held

    def add(self, time: int, value: float, error: float, close: float, others: Sequence[float]) -> None:
        """Append the entry of a bar that has just closed.

        Parameters
        ----------
        time : int
            Local wall-clock nanoseconds since 1970.
        value : float
            The bar's log return, or its price.
        error : float
            The value less its forecast, or NaN if none was made.
        close : float
            The closing price, from which `mean_return` works.
        others : sequence of float
            A log return for each of the peers.
        """
        if self._held == len(self._times):
            self._make_room()
        at = self._held
        self._times[at], self._days[at], self._closes[at] = time, time / DAY, close
        self._values[at], self._errors[at] = value, error
        if self._peers:
            self._others[at] = others
        self._held = at + 1

    def know(self, names: tuple[str, ...], origins: tuple[str, ...], features: Sequence[float]) -> None:
        """Record what is known at the latest close, after its value has been added.

        Parameters
        ----------
        names, origins : tuple of str
            Those of the features. They must be the same on every bar.
        features : sequence of float
            NaN where one is missing.
        """
        if self._known is None:
            self._known = Known(names, origins, np.full((len(self._times) + 1, len(names)), np.nan))
        if names != self._known.names:
            raise ModelError(f"The features were {', '.join(self._known.names)}, and are now {', '.join(names)}.")
        self._known.table[self._held] = features

    def _make_room(self) -> None:
        """Move to new arrays, so that the windows of earlier fits stay as they were."""
        kept = self._latest(self.keep or self._held)
        self._dropped, self._held = self._dropped + kept.start, kept.stop - kept.start
        self._others = np.pad(self._others[kept], ((0, self._held), (0, 0)))
        self._known = self._known_within(kept, (0, self._held))
        self._times = np.pad(self._times[kept], (0, self._held))
        self._days, self._values, self._errors, self._closes = (
            np.pad(column[kept], (0, self._held)) for column in (self._days, self._values, self._errors, self._closes)
        )

    def _known_within(self, span: slice, padding: tuple[int, int] | None = None) -> Known | None:
        if self._known is None:
            return None
        table = self._known.table[span.start : span.stop + 1]
        return self._known._replace(table=np.pad(table, (padding, (0, 0))) if padding else read_only(table))

    def _latest(self, count: int) -> slice:
        return slice(max(self._held - count, 0), self._held)

    def times(self, count: int) -> Ints:
        """Return the latest times, in local wall-clock nanoseconds, oldest first and read-only.

        Parameters
        ----------
        count : int
            How many are wanted. Fewer come back if fewer are held.
        """
        return read_only(self._times[self._latest(count)])

    def values(self, count: int) -> Floats:
        """Return the latest values, oldest first and read-only.

        Parameters
        ----------
        count : int
            How many are wanted. Fewer come back if fewer are held.
        """
        return read_only(self._values[self._latest(count)])

    def errors(self, count: int) -> Floats:
        """Return the latest values less their forecasts, oldest first and read-only.

        Parameters
        ----------
        count : int
            How many are wanted. Fewer come back if fewer are held.
        """
        return read_only(self._errors[self._latest(count)])

    def latest_known(self) -> tuple[float, ...]:
        """Return the features that are known at the latest close."""
        return () if self._known is None else tuple(self._known.table[self._held].tolist())

    def latest_others(self) -> list[float]:
        return list(self._others[self._held - 1].tolist())

    def mean_return(self, rows: int, levels: bool) -> float:
        """Return the mean log return over the latest rows, from the closes at their ends.

        Parameters
        ----------
        rows : int
            How many rows, which must all be held.
        levels : bool
            Whether the values are prices, so that the rows span one return fewer.
        """
        first = self._held - rows
        growth = math.log(self._closes[self._held - 1] / self._closes[first])
        return growth / (rows - 1) if levels else (growth + float(self._values[first])) / rows

    def sample(self, rows: int, lookback: int, daily: bool, seed: int, scorer: Scorer | None) -> Sample:
        """Return the latest rows, after as many of their lags as there are.

        Parameters
        ----------
        rows : int
            The most rows to learn from.
        lookback : int
            How many values to include before the first row.
        daily : bool
            Whether only the dates of the bars matter.
        seed : int
            The seed for anything random in the fit.
        scorer : callable or None
            For a model that is selected by its profit.
        """
        span = self._latest(rows + lookback)
        size = span.stop - span.start
        days = np.floor(self._days[span]) if daily else self._days[span]
        others = Others(self._peers, read_only(self._others[span])) if self._peers else None
        return Sample(
            read_only(self._values[span]),
            read_only(days),
            range(max(size - rows, 0), size),
            seed=seed,
            offset=len(self) - size,
            memo=self._memo,
            scorer=scorer,
            symbol=self._symbol,
            others=others,
            known=self._known_within(span),
        )

    def to_state(self, needed: int) -> dict[str, Any]:
        """Return the entries that must stay, as JSON values.

        Parameters
        ----------
        needed : int
            How many of the latest are saved whole. Of the earlier ones, only the times matter.
        """
        kept, span = self._latest(self.keep or self._held), self._latest(min(needed, self.keep or needed))
        return {
            "dropped": self._dropped + kept.start,
            "gaps": np.diff(self._times[kept], prepend=0).tolist(),
            "values": self._values[span].tolist(),
            "errors": to_json(self._errors[span].tolist()),
            "closes": self._closes[span].tolist(),
            "others": self._others[span].ravel().tolist(),
            "known": known_to_state(self._known_within(span)),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Replace every entry with the saved ones.

        Parameters
        ----------
        state : dict
            What `to_state` returned.
        """
        self._dropped, self._held, count = state["dropped"], len(state["gaps"]), len(state["values"])
        room = (self._held - count, max(self._held, 1024))
        self._times = np.pad(np.cumsum(state["gaps"], dtype=np.int64), (0, room[1]))
        self._values, self._errors, self._closes = (
            np.pad(np.array(state[name], dtype=np.float64), room) for name in ("values", "errors", "closes")
        )
        self._days = np.pad(np.array([time / DAY for time in self._times[room[0] : self._held].tolist()]), room)
        self._others = np.pad(np.reshape(state["others"], (count, len(self._peers))), (room, (0, 0)))
        known = known_from_state(state["known"])
        self._known = known and known._replace(table=np.pad(known.table, (room, (0, 0))))


def known_to_state(known: Known | None) -> Any:
    """Return features as JSON values.

    Parameters
    ----------
    known : Known or None
        None stays so.
    """
    return known and [known.names, known.origins, to_json(known.table.ravel().tolist())]


def known_from_state(state: Any) -> Known | None:
    """Undo `known_to_state`.

    Parameters
    ----------
    state : list or None
        What that returned.
    """
    if not state:
        return None
    names, origins, values = state
    return Known(tuple(names), tuple(origins), np.array(values, dtype=np.float64).reshape(-1, len(names)))
