"""All Postgres SQL but the cache's and Dagster's: the schema, locks, checkpoints and the token budget."""
