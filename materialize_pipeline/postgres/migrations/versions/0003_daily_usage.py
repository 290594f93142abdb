"""Add the daily token usage of unattended runs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("llm_reservations", sa.Column("day", sa.Date), schema="materialize")
    op.create_table(
        "llm_daily_usage",
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("exhausted_limit", sa.BigInteger),
        sa.Column("exhausted_run_id", sa.Text),
        schema="materialize",
    )
