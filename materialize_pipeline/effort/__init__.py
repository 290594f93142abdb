"""Activity and its weight. No I/O."""
