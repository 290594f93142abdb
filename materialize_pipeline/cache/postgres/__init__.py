"""The Postgres store. SQLAlchemy only defines its tables; psycopg executes all statements."""
