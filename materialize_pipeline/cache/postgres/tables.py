"""The cache's schema objects. Imported only when one is missing, because SQLAlchemy is slow to import."""

from collections.abc import Iterator

import sqlalchemy as sa
from sqlalchemy.schema import CreateIndex, CreateTable

metadata = sa.MetaData(schema="materialize_cache")

# Entities are content-addressed, so they are immutable and buckets can share them.
entities = sa.Table(
    "entities",
    metadata,
    sa.Column("digest", sa.Uuid, primary_key=True),
    # Ids are indexed by their digests, because an id can have any length and contain any character.
    sa.Column("id_digest", sa.Uuid, nullable=False),
    sa.Column("source_digest", sa.Uuid),
    sa.Column("last_accessed", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
    # JSON as bytes: jsonb rejects NUL and lone surrogates, reorders keys and normalizes numbers.
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("vector", sa.LargeBinary),
    sa.Index("entities_by_id", "id_digest"),
    sa.Index("entities_by_source", "source_digest", postgresql_where=sa.text("source_digest IS NOT NULL")),
)

# A bucket is one row, so it is replaced or deleted atomically, and no reader sees a partial member list.
buckets = sa.Table(
    "buckets",
    metadata,
    sa.Column("bucket", sa.Text(collation="C"), primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("step", sa.Text(collation="C"), nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("written_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
    # Reads refresh this only for an empty bucket. Otherwise they refresh the entities' access times.
    sa.Column("last_accessed", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
    sa.Column("members", sa.ARRAY(sa.Uuid), nullable=False),
    sa.Index("buckets_by_step", "step"),
    # With fastupdate, each lookup would scan a pending list of up to 4 MB.
    sa.Index("buckets_by_member", "members", postgresql_using="gin", postgresql_with={"fastupdate": "off"}),
)

# Refreshes access times. It is a function because the executor would initialize inline UPDATEs on every read, a tenth
# of the server's work, even if no row needs one. SKIP LOCKED prevents deadlocks between readers.
_CREATE_TOUCH_FUNCTION = """
CREATE FUNCTION materialize_cache.touch(digests uuid[], empty_buckets text[], of_kind text) RETURNS boolean AS $$
BEGIN
    UPDATE materialize_cache.entities SET last_accessed = greatest(last_accessed, now())
    WHERE digest = ANY(ARRAY(
        SELECT digest FROM materialize_cache.entities WHERE digest = ANY(digests) FOR NO KEY UPDATE SKIP LOCKED
    ));
    IF cardinality(empty_buckets) > 0 THEN
        UPDATE materialize_cache.buckets SET last_accessed = greatest(last_accessed, now())
        WHERE kind = of_kind AND bucket = ANY(ARRAY(
            SELECT bucket FROM materialize_cache.buckets WHERE kind = of_kind AND bucket = ANY(empty_buckets)
            FOR NO KEY UPDATE SKIP LOCKED
        ));
    END IF;
    RETURN true;
END $$ LANGUAGE plpgsql
"""


def iter_ddl_statements() -> Iterator[tuple[str, str]]:
    """Yield (name, CREATE statement) for each table, index and function, in dependency order."""
    dialect = sa.make_url("postgresql+psycopg://").get_dialect()()
    for table in metadata.sorted_tables:
        yield table.name, str(CreateTable(table).compile(dialect=dialect))
        for index in table.indexes:
            yield str(index.name), str(CreateIndex(index).compile(dialect=dialect))
    yield "touch", _CREATE_TOUCH_FUNCTION
