"""Finishes deletes by erasing their sources, and clears away what has expired."""

import posixpath
from contextlib import suppress

import sqlalchemy as sa

from services.ingest_api import orders, uploads
from services.ingest_api.chores import keep_up
from services.ingest_api.lifecycle import Erased
from services.ingest_api.webhooks import deliveries
from wholecut.db.tables import orders as tables
from wholecut.errors import Unavailable
from wholecut.saga.events import Outputs
from wholecut.saga.parts import Parts

REDIRECTED = ("mp4", "hls")


def run(parts: Parts) -> None:
    keep_up(parts, orders.ERASE_CHANNEL, lambda: erase_due(parts))


def take_down(parts: Parts, outputs: Outputs) -> None:
    """A viewer who was redirected to storage no longer asks the API, so these files cannot wait for the undo."""
    with suppress(Unavailable):  # the undo removes them too
        for key in filter(None, map(outputs.get, REDIRECTED)):
            parts.storage.delete(f"{posixpath.dirname(key)}/")


def erase_due(parts: Parts) -> None:
    with parts.database.reading() as connection:
        deleting = connection.scalars(sa.select(tables.orders.c.id).filter_by(status="deleting")).all()
        due = [order for id_ in deleting if (order := orders.find(connection, id_)) and order.state.undone]
        expired = uploads.expired(connection)
    for order in due:
        for upload_id in filter(None, (order.upload_id, order.watermark_upload_id)):
            uploads.discard(parts, upload_id, only_if=lambda upload: not upload.reusable)
        with parts.database.transaction() as transaction:
            orders.apply(transaction, orders.find(transaction, order.id, lock=True) or order, Erased())
    for upload_id in expired:
        uploads.discard(parts, upload_id, only_if=lambda upload: upload.has_expired)
    deliveries.prune(parts.database)
