"""Writes both stores to one archive, and restores it."""
