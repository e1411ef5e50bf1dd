"""From orders to fills, cash and positions."""

from walkfold.execution.books import Books, Fill

__all__ = ["Books", "Fill"]
