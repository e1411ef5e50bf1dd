"""What each symbol may know of the others at its own close."""

import math
from collections.abc import Sequence
from typing import Any

from walkfold.bars import Bar
from walkfold.panel import Listing
from walkfold.timing import Rhythm, are_dates, wall_times


class Board:
    """The latest closes. A daily bar of a market that closes later is seen only from the next bar on."""

    def __init__(self, listings: Sequence[Listing]) -> None:
        hours = [_closing_hour(one) for one in listings]
        self._sees = [[known == own_known and hour <= own for known, hour in hours] for own_known, own in hours]
        self._latest = [0.0] * len(listings)
        self._earlier = self._latest
        self._seen = [self._latest] * len(listings)

    def post(self, bars: Sequence[Bar | None]) -> None:
        self._earlier = self._latest
        self._latest = [bar[2] if bar else close for bar, close in zip(bars, self._latest, strict=True)]

    def moves(self, symbol: int) -> list[float]:
        """Return the other symbols' log returns since this one last asked; 0 where one had no price yet."""
        choices = zip(self._sees[symbol], self._latest, self._earlier, strict=True)
        before, self._seen[symbol] = self._seen[symbol], [new if sees else old for sees, new, old in choices]
        moves = [math.log(new / old) if old else 0.0 for new, old in zip(self._seen[symbol], before, strict=True)]
        return moves[:symbol] + moves[symbol + 1 :]

    def to_state(self) -> dict[str, Any]:
        return {"sees": self._sees, "latest": self._latest, "seen": list(self._seen)}

    def restore(self, state: dict[str, Any]) -> None:
        self._sees, self._latest, self._seen = state["sees"], state["latest"], list(state["seen"])


def _closing_hour(listing: Listing) -> tuple[bool, float]:
    """Return whether the market's place is known, and about when its daily bar closes, in UTC if so."""
    if listing.times is None or not are_dates(listing.times):
        return False, 0.0
    never_shuts = len(Rhythm.of(wall_times(listing.times[:10])).weekdays) == 7
    return listing.utc_offset is not None, (24 if never_shuts else 16) - (listing.utc_offset or 0.0)
