"""From orders to fills, cash and positions. `replay` is left out, since it imports Numba."""

from walkfold.execution.blotter import Blotter, Fill
from walkfold.execution.ledger import Execution, Ledger, book_fill, execute, value_of

__all__ = ["Blotter", "Execution", "Fill", "Ledger", "book_fill", "execute", "value_of"]
