"""/v1/orders/{id}/lanes"""

from flask import Response
from flask_openapi import APIBlueprint
from pydantic import BaseModel

from services.ingest_api import orders
from services.ingest_api.context import api, caller, reply
from services.ingest_api.problems import Problem
from services.ingest_api.routes.orders import OrderPath
from wholecut.db.columns import now
from wholecut.lanes import Entry, Lane, lanes

routes = APIBlueprint("lanes", __name__, url_prefix="/v1/orders", abp_security=[{"bearer": []}])


class Lanes(BaseModel):
    lanes: list[Lane]


@routes.get("/<order_id>/lanes", responses={200: Lanes})
def get_lanes(path: OrderPath) -> Response:
    """Get an order's timeline as a lane for each service, ready to draw"""
    with api().parts.database.reading() as connection:
        order = orders.find(connection, path.order_id)
        if not (order and caller().may_see(order.owner)):
            raise Problem(404, "order_not_found", "You have no order with this id.")
        timeline = [Entry(**row._asdict()) for row in orders.history(connection, order.id)]
    return reply(Lanes(lanes=lanes(timeline, order.state.status, now())))
