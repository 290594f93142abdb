"""The stores that need no external server: a private Postgres, and a lease on the chDB engine."""
