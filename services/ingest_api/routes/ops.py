"""/v1/ops: bulk actions, bulk retry and the backlog."""

from collections.abc import Callable

import sqlalchemy as sa
from flask import Response
from flask_openapi import APIBlueprint
from pydantic import BaseModel

from services.ingest_api.context import api, caller, reply
from services.ingest_api.desk import actions, outcomes, views
from services.ingest_api.desk.backlog import backlogs
from services.ingest_api.desk.selections import OrderSelection, select_orders
from services.ingest_api.paging import Paging

routes = APIBlueprint("ops", __name__, url_prefix="/v1/ops", abp_security=[{"bearer": []}])


class ActionPath(BaseModel):
    action_id: str


class ItemListing(Paging):
    outcome: outcomes.Outcome | None = None


@routes.get("/backlog", responses={200: views.Backlogs})
def get_backlog() -> Response:
    """Count what each subscription has in hand"""
    with api().parts.database.reading() as connection:
        return reply(views.Backlogs(subscriptions=backlogs(connection)))


@routes.post("/orders/retry", responses={201: views.ActionView})
def preview_retry(body: OrderSelection) -> Response:
    """Preview a bulk retry of rolled-back orders. Nothing happens until the action is confirmed"""
    with api().parts.database.reading() as connection:
        selected = select_orders(connection, body)
    with api().parts.database.transaction() as transaction:
        return reply(views.action_view(transaction, actions.preview(transaction, "retry", body, selected)), 201)


@routes.get("/actions", responses={200: views.ActionPage})
def list_actions(query: Paging) -> Response:
    """List who did what, newest first"""
    with api().parts.database.reading() as connection:
        rows, cursor = query.cut(actions.history(connection, query.cursor, query.limit + 1), lambda action: action.id)
        return reply(views.ActionPage(actions=[views.action_view(connection, row) for row in rows], next_cursor=cursor))


@routes.get("/actions/<action_id>", responses={200: views.ActionView})
def get_action(path: ActionPath) -> Response:
    """Get an action and what has come of it"""
    with api().parts.database.reading() as connection:
        return reply(views.action_view(connection, actions.get(connection, path.action_id)))


@routes.get("/actions/<action_id>/items", responses={200: views.ItemPage})
def list_items(path: ActionPath, query: ItemListing) -> Response:
    """List the letters or orders that an action covers"""
    with api().parts.database.reading() as connection:
        action = actions.get(connection, path.action_id)
        found = outcomes.page(connection, action, query.outcome, query.cursor, query.limit + 1)
    rows, cursor = query.cut(found, lambda item: item.target_id)
    return reply(views.ItemPage(items=[views.Item(**row._asdict()) for row in rows], next_cursor=cursor))


@routes.post("/actions/<action_id>/confirm", responses={202: views.ActionView})
def confirm_action(path: ActionPath) -> Response:
    """Carry out a previewed action, on the previewed set alone"""
    return _decide(actions.confirm, path)


@routes.post("/actions/<action_id>/stop", responses={202: views.ActionView})
def stop_action(path: ActionPath) -> Response:
    """Stop an action, leaving alone what it has not reached"""
    return _decide(actions.stop, path)


def _decide(decision: Callable[[sa.Connection, str, str], None], path: ActionPath) -> Response:
    with api().parts.database.transaction() as transaction:
        decision(transaction, path.action_id, caller().owner)
    with api().parts.database.reading() as connection:
        return reply(views.action_view(connection, actions.get(connection, path.action_id)), 202)
