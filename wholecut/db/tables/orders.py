"""The ingest API's orders and uploads."""

import sqlalchemy as sa
from sqlalchemy import Column, Index, Table

from wholecut.db.columns import Moment
from wholecut.db.tables import metadata

uploads = Table(
    "uploads",
    metadata,
    Column("id", sa.Text, primary_key=True),
    Column("owner", sa.Text, nullable=False),
    Column("state", sa.Text, nullable=False),
    Column("size", sa.BigInteger),
    Column("created_at", Moment, nullable=False),
    Column("expires_at", Moment),
    Index("uploads_by_expiry", "expires_at"),
)

orders = Table(
    "orders",
    metadata,
    Column("id", sa.Text, primary_key=True),
    Column("owner", sa.Text, nullable=False),
    Column("status", sa.Text, nullable=False),
    Column("version", sa.Integer, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("upload_id", sa.Text, nullable=False),
    Column("watermark_upload_id", sa.Text),
    Column("options", sa.JSON, nullable=False),
    Column("state", sa.JSON, nullable=False),
    Index("orders_by_owner", "owner", "id"),
    Index("orders_by_owner_and_status", "owner", "status", "id"),
    Index("orders_by_status", "status", "id"),
    Index("orders_by_upload", "upload_id"),
    Index("orders_by_watermark_upload", "watermark_upload_id"),
)

timeline = Table(
    "timeline",
    metadata,
    Column("order_id", sa.Text, primary_key=True),
    Column("event_id", sa.Text, primary_key=True),
    Column("type", sa.Text, nullable=False),
    Column("service", sa.Text, nullable=False),
    Column("time", Moment, nullable=False),
    Column("detail", sa.JSON, nullable=False),
)
