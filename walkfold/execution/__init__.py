"""From orders to fills, cash and positions."""

from walkfold.execution.blotter import Blotter, Fill

__all__ = ["Blotter", "Fill"]
