"""/v1/orders"""

import sqlalchemy as sa
import structlog
from flask import Response, request
from flask_openapi import APIBlueprint
from pydantic import BaseModel, Field

from services.ingest_api import intake, orders
from services.ingest_api.context import absolute_url, api, caller, reply
from services.ingest_api.ids import ID
from services.ingest_api.lifecycle import Status
from services.ingest_api.orders import Order
from services.ingest_api.problems import Problem
from services.ingest_api.views import OrderPage, OrderView, Timeline, TimelineEntry, view
from wholecut.saga.events import OrderAborted

routes = APIBlueprint("orders", __name__, url_prefix="/v1/orders", abp_security=[{"bearer": []}])


class OrderPath(BaseModel):
    order_id: str


class Listing(BaseModel):
    status: Status | None = None
    cursor: str | None = Field(None, pattern=f"^{ID.pattern}$")
    limit: int = Field(50, ge=1, le=200)


@routes.post("", responses={202: OrderView})
def create_order() -> Response:
    """Place an order"""
    return _accepted(intake.accept(api().parts, caller().owner, request))


@routes.get("", responses={200: OrderPage})
def list_orders(query: Listing) -> Response:
    """List orders, newest first"""
    owner = None if caller().is_operator else caller().owner
    with api().parts.database.reading() as connection:
        found = orders.page(connection, owner=owner, status=query.status, before=query.cursor, limit=query.limit + 1)
    shown = [view(order) for order in found[: query.limit]]
    return reply(OrderPage(orders=shown, next_cursor=shown[-1].id if len(found) > query.limit else None))


@routes.get("/<order_id>", responses={200: OrderView})
def get_order(path: OrderPath) -> Response:
    """Get an order"""
    with api().parts.database.reading() as connection:
        return reply(view(_visible(connection, path)))


@routes.get("/<order_id>/events", responses={200: Timeline})
def get_timeline(path: OrderPath) -> Response:
    """Get an order's timeline"""
    with api().parts.database.reading() as connection:
        rows = orders.history(connection, _visible(connection, path).id)
    return reply(Timeline(events=[TimelineEntry(id=row.event_id, **row._asdict()) for row in rows]))


@routes.post("/<order_id>/cancel", responses={202: OrderView})
def cancel_order(path: OrderPath) -> Response:
    """Stop an order and roll it back"""
    with api().parts.database.transaction() as transaction:
        order = _visible(transaction, path, lock=True)
        if order.state.status == "published":
            raise Problem(409, "already_published", "The order is published. Delete it to take it down.")
        order = orders.apply(transaction, order, OrderAborted(order_id=order.id, reason="cancelled"))
    return reply(view(order), 202)


@routes.post("/<order_id>/retry", responses={202: OrderView})
def retry_order(path: OrderPath) -> Response:
    """Place a new order with the same source and options"""
    with api().parts.database.transaction() as transaction:
        retried = orders.retry(transaction, _visible(transaction, path))
    return _accepted(retried)


@routes.delete("/<order_id>", responses={202: OrderView})
def delete_order(path: OrderPath) -> Response:
    """Take an order down and erase its files"""
    with api().parts.database.transaction() as transaction:
        order = _visible(transaction, path, lock=True)
        order = orders.apply(transaction, order, OrderAborted(order_id=order.id, reason="deleted"))
    return reply(view(order), 202)


def _visible(connection: sa.Connection, path: OrderPath, *, lock: bool = False) -> Order:
    order = orders.find(connection, path.order_id, lock=lock)
    if not (order and caller().may_see(order.owner)):
        raise Problem(404, "order_not_found", "You have no order with this id.")
    structlog.contextvars.bind_contextvars(order_id=order.id)
    return order


def _accepted(order: Order) -> Response:
    structlog.contextvars.bind_contextvars(order_id=order.id)
    return reply(view(order), 202, {"Location": absolute_url(f"/v1/orders/{order.id}")})
