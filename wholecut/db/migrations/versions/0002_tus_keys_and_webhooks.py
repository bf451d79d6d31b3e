"""Resumable uploads, retries, idempotency keys, deadlines and webhooks."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column

revision = "0002"
down_revision = "0001"

Moment = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("uploads", Column("is_link", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("uploads", Column("reusable", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("uploads", Column("tus_metadata", sa.Text))
    op.add_column("uploads", Column("patches", sa.Integer, nullable=False, server_default="0"))
    op.create_index("uploads_by_owner", "uploads", ["owner", "reusable", "id"])

    op.add_column("orders", Column("retry_of", sa.Text))
    op.add_column("orders", Column("idempotency_key", sa.Text))
    op.add_column("orders", Column("fingerprint", sa.Text))
    op.add_column("orders", Column("deadline_at", Moment))
    op.add_column("orders", Column("deadline_left_s", sa.Float))
    op.create_index("orders_by_change", "orders", ["updated_at", "id"])
    op.create_index("orders_by_owner_and_change", "orders", ["owner", "updated_at", "id"])
    _index_where_set("orders_by_original", ["retry_of"])
    _index_where_set("orders_by_deadline", ["deadline_at"])
    _index_where_set("orders_by_idempotency_key", ["owner", "idempotency_key"], unique=True)

    op.create_table(
        "webhook_secrets",
        Column("owner", sa.Text, nullable=False),
        Column("secret", sa.Text, nullable=False),
        Column("previous", sa.Text),
        Column("previous_expires_at", Moment),
        sa.PrimaryKeyConstraint("owner", name="webhook_secrets_pk"),
    )
    op.create_table(
        "webhook_deliveries",
        Column("id", sa.Text, nullable=False),
        Column("order_id", sa.Text, nullable=False),
        Column("owner", sa.Text, nullable=False),
        Column("type", sa.Text, nullable=False),
        Column("url", sa.Text),
        Column("receiver", sa.Text, nullable=False),
        Column("body", sa.Text, nullable=False),
        Column("state", sa.Text, nullable=False),
        Column("attempts", sa.JSON, nullable=False),
        Column("created_at", Moment, nullable=False),
        Column("next_attempt_at", Moment),
        sa.PrimaryKeyConstraint("id", name="webhook_deliveries_pk"),
    )
    op.create_index("webhook_deliveries_by_order", "webhook_deliveries", ["order_id"])
    op.create_index("webhook_deliveries_by_owner", "webhook_deliveries", ["owner", "id"])
    op.create_index("webhook_deliveries_by_next_attempt", "webhook_deliveries", ["next_attempt_at"])


def _index_where_set(name: str, columns: list[str], **options: Any) -> None:
    is_set = sa.text(f"{columns[-1]} IS NOT NULL")
    op.create_index(name, "orders", columns, sqlite_where=is_set, postgresql_where=is_set, **options)
