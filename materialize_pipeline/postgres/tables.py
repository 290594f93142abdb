"""The tables of the `materialize` schema, as the latest revision in migrations/ leaves them. A test compares the two.

The cache and Dagster each have a schema of their own.
"""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSON

metadata = sa.MetaData(schema="materialize")

schema_version = sa.Table("schema_version", metadata, sa.Column("version", sa.Integer, primary_key=True))
"""Its maximum is the number of the current revision. Every release refuses a version above its own."""

checkpoints = sa.Table(
    "checkpoints",
    metadata,
    sa.Column("partition_key", sa.Text, primary_key=True),
    sa.Column("model_version", sa.Text, primary_key=True),
    sa.Column("forced_run_id", sa.Text, primary_key=True),  # Empty unless the run is forced.
    sa.Column("input_hash", sa.Text, nullable=False),
    sa.Column("status", sa.Text, sa.CheckConstraint("status IN ('running', 'completed', 'failed')"), nullable=False),
    sa.Column("worker", sa.Integer, nullable=False),  # The key of the worker's `LockKind.WORKER` lock.
    sa.Column("failures", sa.Integer, nullable=False, server_default="0"),
    sa.Column("reason", sa.Text, nullable=False, server_default=""),
    sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
    sa.Index("checkpoints_running", "input_hash", postgresql_where=sa.text("status = 'running'")),
)

user_settings = sa.Table(
    "choices",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),
)
"""A replica of the registered sources and the overrides in ClickHouse, which a sync cannot restore."""

llm_usage = sa.Table(
    "llm_usage",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("requests", sa.BigInteger, nullable=False),
    sa.Column("input_tokens", sa.BigInteger, nullable=False),
    sa.Column("output_tokens", sa.BigInteger, nullable=False),
    sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
)

llm_reservations = sa.Table(
    "llm_reservations",
    metadata,
    sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False, index=True),
    sa.Column("holder", sa.Integer),  # The key of a `LockKind.HOLDER` lock, held while the request is in flight.
    sa.Column("most", sa.BigInteger, nullable=False),  # Worst-case tokens, counted while the request is in flight.
    sa.Column("likely", sa.BigInteger, nullable=False),  # Estimated tokens, counted if the response is lost.
    sa.Column("day", sa.Date),  # The row of `llm_daily_usage` that it counts against. Null unless unattended.
)

llm_daily_usage = sa.Table(
    "llm_daily_usage",
    metadata,
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("tokens", sa.BigInteger, nullable=False),
    sa.Column("exhausted_limit", sa.BigInteger),  # The `daily_max_tokens` under which a request was refused.
    sa.Column("exhausted_run_id", sa.Text),  # The latest run whose `max_tokens` refused a request.
)
"""The tokens of all unattended runs, by UTC day."""

llm_batches = sa.Table(
    "llm_batches",
    metadata,
    sa.Column("file_id", sa.Text, primary_key=True),  # Stored before the batch is created, to find it after a crash.
    sa.Column("model_version", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("reservation", sa.BigInteger),
    sa.Column("input_hashes", sa.ARRAY(sa.Text), nullable=False),
    sa.Column("requests", sa.LargeBinary, nullable=False),  # The encoded requests, needed to parse the responses.
    sa.Column("batch_id", sa.Text),
    sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
)

answers = sa.Table(
    "answers",
    metadata,
    sa.Column("input_hash", sa.Text, primary_key=True),
    sa.Column("model_version", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False, index=True),
    sa.Column("answer", JSON, nullable=False),  # A `StoredAnswer`.
)
"""A replica of the LLM's answers in ClickHouse."""

source_manifests = sa.Table(
    "source_manifests",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),  # Above `syncs.manifest_version` if ClickHouse has lost rows.
    sa.Column("digests", sa.LargeBinary, nullable=False),  # Item digests by id, as MessagePack in Zstandard.
)
