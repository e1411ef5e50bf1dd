"""Validate one symbol's rows: drop prices that cannot have traded, and find jumps that only the user can confirm."""
