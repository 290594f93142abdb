"""Selections, periods, summaries, explanations and status."""
