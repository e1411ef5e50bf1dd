"""Charts. They need no screen, leave pyplot alone, and import matplotlib only when drawn."""
