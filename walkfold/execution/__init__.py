"""From orders to fills, cash and positions. `replay` is left out, since it imports Numba."""

from walkfold.execution.blotter import Blotter, Fill
from walkfold.execution.ledger import Ledger, book_fill, equity_of, execute

__all__ = ["Blotter", "Fill", "Ledger", "book_fill", "equity_of", "execute"]
