"""Judge the rows of a symbol: what cannot have traded, and what only the user can vouch for."""
