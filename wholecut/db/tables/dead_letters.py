"""The ingest API's dead-letter desk."""

import sqlalchemy as sa
from sqlalchemy import Column, Index, Table

from wholecut.db.columns import Moment
from wholecut.db.tables import metadata

dead_letters = Table(
    "dead_letters",
    metadata,
    Column("id", sa.Text, primary_key=True),
    Column("subscription", sa.Text, nullable=False),
    Column("message_id", sa.Text, nullable=False),
    Column("subject", sa.Text, nullable=False),
    Column("order_id", sa.Text),
    Column("body", sa.LargeBinary, nullable=False),
    Column("reason", sa.Text, nullable=False),
    Column("description", sa.Text, nullable=False),
    Column("collected_at", Moment, nullable=False),
    sa.UniqueConstraint("subscription", "message_id"),
    Index("dead_letters_by_order", "order_id"),
)
