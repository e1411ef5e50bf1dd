"""Two symbols: hedges of their spread for trading, and random-walk regression for research."""
