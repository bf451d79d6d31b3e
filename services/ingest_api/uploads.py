"""Users' own files. A row comes before its file and outlasts it, so a crash leaves no file unaccounted for."""

from collections.abc import Iterable
from datetime import timedelta
from enum import StrEnum

import sqlalchemy as sa

from services.ingest_api.ids import ID, new_id
from services.ingest_api.problems import Problem
from wholecut.db.columns import now
from wholecut.db.tables.orders import orders, uploads
from wholecut.saga.parts import Parts

UNCLAIMED_FOR = timedelta(days=1)


class State(StrEnum):
    RECEIVING = "receiving"
    STORED = "stored"
    ERASING = "erasing"


def prefix(upload_id: str) -> str:
    return f"uploads/{upload_id}/"


def key(upload_id: str) -> str:
    return prefix(upload_id) + "file"


def receive(parts: Parts, owner: str, chunks: Iterable[bytes]) -> tuple[str, int]:
    """Store a stream and return its id and size. It expires unless an order takes it."""
    upload_id = new_id()
    row = {"id": upload_id, "owner": owner, "created_at": now(), "expires_at": now() + UNCLAIMED_FOR}
    with parts.database.transaction() as transaction:
        transaction.execute(sa.insert(uploads), row | {"state": State.RECEIVING})
    try:
        return upload_id, parts.storage.write(key(upload_id), chunks)
    except BaseException:
        discard(parts, upload_id)
        raise


def mark_stored(transaction: sa.Connection, upload_id: str, size: int) -> None:
    receiving = (uploads.c.id == upload_id) & (uploads.c.state == State.RECEIVING)
    transaction.execute(sa.update(uploads).where(receiving).values(state=State.STORED, size=size, expires_at=None))


def take(transaction: sa.Connection, owner: str, upload_ids: list[str]) -> None:
    """Check that a new order may use these, and hold off their erasure until it commits."""
    for upload_id in upload_ids:
        usable = sa.select(uploads.c.id).filter_by(id=upload_id, owner=owner, state=State.STORED)
        if not (ID.fullmatch(upload_id) and transaction.scalar(usable.with_for_update(read=True))):
            raise Problem(422, "unknown_upload", f"You have no finished upload with the id {upload_id[:64]!r}.")


def discard(parts: Parts, upload_id: str) -> None:
    """Erase an upload, unless an order that is not being deleted uses it."""
    this = uploads.c.id == upload_id
    uses_it = (orders.c.upload_id == upload_id) | (orders.c.watermark_upload_id == upload_id)
    with parts.database.transaction() as transaction:
        transaction.execute(sa.select(uploads.c.id).where(this).with_for_update())
        if transaction.scalar(sa.select(sa.exists().where(uses_it, orders.c.status.not_in(["deleting", "deleted"])))):
            return
        transaction.execute(sa.update(uploads).where(this).values(state=State.ERASING, expires_at=now()))
    parts.storage.delete(prefix(upload_id))
    with parts.database.transaction() as transaction:
        transaction.execute(sa.delete(uploads).where(this))


def expired(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(uploads.c.id).where(uploads.c.expires_at <= now())))
