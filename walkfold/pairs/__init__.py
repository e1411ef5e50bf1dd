"""Two symbols: random-walk regression for research, and hedges of the spread for trading."""

from walkfold.pairs.hedges import spread_of
from walkfold.pairs.selection import Hedges
from walkfold.pairs.stance import Levels, Spread, Stance

__all__ = ["Hedges", "Levels", "Spread", "Stance", "spread_of"]
