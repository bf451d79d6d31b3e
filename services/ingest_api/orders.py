"""Orders' rows: the one commit point of the saga."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa
import structlog

from services.ingest_api import uploads
from services.ingest_api.ids import ID, new_id
from services.ingest_api.lifecycle import Change, OrderState, Status, advance
from services.ingest_api.options import OrderOptions
from services.ingest_api.problems import Problem
from wholecut.db.columns import now
from wholecut.db.database import insert_if_absent, wake
from wholecut.db.tables.orders import orders, timeline
from wholecut.saga import events as e
from wholecut.saga.envelope import emit

log = structlog.get_logger()

ERASE_CHANNEL = "erase"
# What a timeline shows of an event. The rest is storage keys and the order's own options.
TIMELINE_FIELDS = {"attempt", "after", "code", "message", "reason"}


@dataclass(frozen=True)
class Order:
    id: str
    owner: str
    version: int
    created_at: datetime
    updated_at: datetime
    upload_id: str
    watermark_upload_id: str | None
    options: dict[str, Any]
    state: OrderState
    retry_of: str | None = None


def create(
    transaction: sa.Connection, owner: str, options: OrderOptions, upload_id: str, *, retry_of: str | None = None
) -> Order:
    image_id = options.watermark.upload_id if options.watermark else None
    uploads.take(transaction, owner, [upload_id, image_id] if image_id else [upload_id])
    created_at = now()
    stored = options.model_dump(mode="json")
    order = Order(new_id(), owner, 1, created_at, created_at, upload_id, image_id, stored, OrderState(), retry_of)
    transaction.execute(sa.insert(orders), _columns(order))
    brief = e.Brief(
        recipe=options.recipe(), source_key=uploads.key(upload_id), watermark_key=image_id and uploads.key(image_id)
    )
    _announce(transaction, e.OrderCreated(order_id=order.id, brief=brief))
    log.info("order_created", order_id=order.id)
    return order


def retry(transaction: sa.Connection, order: Order) -> Order:
    """A new order with the same source and options. Raises a `Problem` if they are gone."""
    if order.state.status in ("deleting", "deleted"):
        raise Problem(409, "order_deleted", "The order is deleted. Place a new one.")
    options = OrderOptions.model_validate(order.options)
    return create(transaction, order.owner, options, order.upload_id, retry_of=order.id)


def retried_as(connection: sa.Connection, order_id: str) -> str | None:
    """The newest retry of an order. To retry only once, ask while holding the order's lock."""
    retries = connection.scalars(sa.select(orders.c.id).where(orders.c.retry_of == order_id))
    return max(retries, default=None)


def find(connection: sa.Connection, order_id: str, *, lock: bool = False) -> Order | None:
    if not ID.fullmatch(order_id):
        return None
    query = sa.select(orders).where(orders.c.id == order_id)
    row = connection.execute(query.with_for_update() if lock else query).first()
    return _order(row) if row else None


def page(
    connection: sa.Connection, *, owner: str | None, status: Status | None, before: str | None, limit: int
) -> list[Order]:
    """Newest first."""
    query = sa.select(orders).order_by(orders.c.id.desc()).limit(limit)
    if owner:
        query = query.where(orders.c.owner == owner)
    if status:
        query = query.where(orders.c.status == status)
    if before:
        query = query.where(orders.c.id < before)
    return [_order(row) for row in connection.execute(query)]


def apply(transaction: sa.Connection, order: Order, change: Change) -> Order:
    """Move on an order that was found with `lock`, and emit what that calls for."""
    if isinstance(change, e.StepEvent) and not isinstance(change, e.Progressed):
        _add_to_timeline(transaction, change)
    state, emitted = advance(order.id, order.state, change)
    if state == order.state:
        return order
    changed = replace(order, state=state, version=order.version + 1, updated_at=now())
    if state.status == "deleted":
        changed = replace(changed, options={"metadata": order.options["metadata"]})
    transaction.execute(sa.update(orders).where(orders.c.id == order.id), _columns(changed))
    for event in emitted:
        _announce(transaction, event)
    if state.status == "deleting" and state.undone:
        wake(transaction, ERASE_CHANNEL)
    if state.status != order.state.status:
        log.info(f"order_{state.status}", order_id=order.id)
    return changed


def history(connection: sa.Connection, order_id: str) -> list[sa.Row[Any]]:
    return list(connection.execute(sa.select(timeline).where(timeline.c.order_id == order_id).order_by("time")))


def _announce(transaction: sa.Connection, event: e.Event) -> None:
    emit(transaction, event)
    _add_to_timeline(transaction, event)


def _add_to_timeline(transaction: sa.Connection, event: e.Event) -> None:
    insert_if_absent(
        transaction,
        timeline,
        order_id=event.order_id,
        event_id=event.id,
        type=event.name,
        service=event.service,
        time=event.time,
        detail=event.model_dump(mode="json", include=TIMELINE_FIELDS, exclude_none=True),
    )


def _columns(order: Order) -> dict[str, Any]:
    return vars(order) | {"status": order.state.status, "state": order.state.model_dump(mode="json")}


def _order(row: sa.Row[Any]) -> Order:
    fields = {name: getattr(row, name) for name in Order.__dataclass_fields__}
    return replace(Order(**fields), state=OrderState.model_validate(row.state))
