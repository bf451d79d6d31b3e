"""Finishes deletes by erasing their sources, and clears away uploads that no order took."""

from contextlib import closing

import sqlalchemy as sa

from services.ingest_api import orders, uploads
from services.ingest_api.lifecycle import Erased
from wholecut.db.tables import orders as tables
from wholecut.saga.parts import Parts

POLL_S = 30


def run(parts: Parts) -> None:
    with closing(parts.database.listen(orders.ERASE_CHANNEL)) as listener:
        while not parts.lifetime.stopping:
            parts.lifetime.patiently(lambda: erase_due(parts))
            listener.wait(POLL_S)


def erase_due(parts: Parts) -> None:
    with parts.database.reading() as connection:
        deleting = connection.scalars(sa.select(tables.orders.c.id).filter_by(status="deleting")).all()
        due = [order for id_ in deleting if (order := orders.find(connection, id_)) and order.state.undone]
        expired = uploads.expired(connection)
    for order in due:
        for upload_id in filter(None, (order.upload_id, order.watermark_upload_id)):
            uploads.discard(parts, upload_id)
        with parts.database.transaction() as transaction:
            orders.apply(transaction, orders.find(transaction, order.id, lock=True) or order, Erased())
    for upload_id in expired:
        uploads.discard(parts, upload_id)
