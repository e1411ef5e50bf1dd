"""Parse a file or a DataFrame into the times and numbers of each symbol. `feeds.checking` validates them."""
