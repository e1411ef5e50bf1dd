"""backtrader itself, imported without the warnings that its source raises on Python 3.12 and later."""

import warnings

with warnings.catch_warnings():
    warnings.simplefilter("ignore", SyntaxWarning)
    warnings.simplefilter("ignore", DeprecationWarning)
    import backtrader as bt

__all__ = ["bt"]
