"""Mixes that people decide: overrides and rules."""
