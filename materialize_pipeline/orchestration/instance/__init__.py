"""All use of Dagster's internals."""
