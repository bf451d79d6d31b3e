"""Aborts orders whose deadlines have passed."""

from datetime import datetime

import sqlalchemy as sa

from services.ingest_api import deadline, orders
from services.ingest_api.chores import keep_up
from wholecut.db.columns import now
from wholecut.db.tables import orders as tables
from wholecut.saga.events import OrderAborted
from wholecut.saga.parts import Parts

_DEADLINE = tables.orders.c.deadline_at
_SOONEST = sa.select(tables.orders.c.id, _DEADLINE).where(_DEADLINE.is_not(None)).order_by(_DEADLINE).limit(1)


def run(parts: Parts) -> None:
    keep_up(parts, deadline.CHANNEL, lambda: abort_overdue(parts))


def abort_overdue(parts: Parts) -> datetime | None:
    """Returns the next deadline."""
    while True:
        with parts.database.reading() as connection:
            order_id, due = connection.execute(_SOONEST).first() or (None, None)
        if not (order_id and due and due <= now()):
            return due
        with parts.database.transaction() as transaction:
            order = orders.find(transaction, order_id, lock=True)
            if order and order.deadline.at == due:  # it has not ended or stalled meanwhile
                orders.apply(transaction, order, OrderAborted(order_id=order_id, reason="deadline_exceeded"))
