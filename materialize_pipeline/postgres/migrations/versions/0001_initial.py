"""Create the tables of release 0.1.0."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    if sa.inspect(op.get_bind()).has_table("schema_version", schema="materialize"):
        return  # Release 0.1.0 created all of these tables in one transaction, without alembic.
    op.create_table("schema_version", sa.Column("version", sa.Integer, primary_key=True), schema="materialize")
    op.create_table(
        "checkpoints",
        sa.Column("partition_key", sa.Text, primary_key=True),
        sa.Column("model_version", sa.Text, primary_key=True),
        sa.Column("forced_run_id", sa.Text, primary_key=True),
        sa.Column("input_hash", sa.Text, nullable=False),
        sa.Column(
            "status", sa.Text, sa.CheckConstraint("status IN ('running', 'completed', 'failed')"), nullable=False
        ),
        sa.Column("worker", sa.Integer, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False, server_default="0"),
        sa.Column("reason", sa.Text, nullable=False, server_default=""),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
        sa.Index("checkpoints_running", "input_hash", postgresql_where=sa.text("status = 'running'")),
        schema="materialize",
    )
    op.create_table(
        "choices",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        schema="materialize",
    )
    op.create_table(
        "llm_usage",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("requests", sa.BigInteger, nullable=False),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
        schema="materialize",
    )
    op.create_table(
        "llm_reservations",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("run_id", sa.Text, nullable=False, index=True),
        sa.Column("holder", sa.Integer),
        sa.Column("most", sa.BigInteger, nullable=False),
        sa.Column("likely", sa.BigInteger, nullable=False),
        schema="materialize",
    )
    op.create_table(
        "llm_batches",
        sa.Column("file_id", sa.Text, primary_key=True),
        sa.Column("model_version", sa.Text, nullable=False),
        sa.Column("run_id", sa.Text, nullable=False),
        sa.Column("reservation", sa.BigInteger),
        sa.Column("input_hashes", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("requests", sa.LargeBinary, nullable=False),
        sa.Column("batch_id", sa.Text),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
        schema="materialize",
    )
