"""Training of the local categorizer: data collection and optimization."""
