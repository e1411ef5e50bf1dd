"""Plumbing that knows nothing of prices or models."""
