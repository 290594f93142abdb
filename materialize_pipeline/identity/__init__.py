"""People and bots. No I/O."""
