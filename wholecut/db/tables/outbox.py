"""Written by every service, read by the relay."""

import sqlalchemy as sa
from sqlalchemy import Column, Index, Table

from wholecut.db.columns import Moment, Serial
from wholecut.db.tables import metadata

UNSENT = sa.text("sent_at IS NULL AND refusal IS NULL")
outbox = Table(
    "outbox",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("message_id", sa.Text, nullable=False),
    Column("subject", sa.Text, nullable=False),
    Column("session_id", sa.Text),
    Column("target", sa.Text),
    Column("body", sa.LargeBinary, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("sent_at", Moment),
    Column("refusal", sa.Text),
    Index("outbox_unsent", "id", sqlite_where=UNSENT, postgresql_where=UNSENT),
    Index("outbox_by_sent_at", "sent_at"),
)
