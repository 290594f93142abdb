"""Builders, drivers and fixtures' helpers that several test modules share."""
