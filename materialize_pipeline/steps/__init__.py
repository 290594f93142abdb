"""What each asset does, testable without Dagster."""
