"""From a file or a frame to the times and numbers of each symbol, not yet judged."""
