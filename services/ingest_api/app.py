"""The Flask application."""

from importlib.metadata import version
from time import monotonic

import structlog
from flask import Flask, Response, g, request
from flask_openapi import OpenAPI

from services.ingest_api import problems
from services.ingest_api.auth import Verifier
from services.ingest_api.context import Api, api
from services.ingest_api.links import Links
from services.ingest_api.routes import health, media, orders
from wholecut.keys import link_secret
from wholecut.saga.parts import Parts

log = structlog.get_logger()

# Any other route needs a token, so a new one is closed until it is named here.
OPEN_BLUEPRINTS = {health.routes.name, media.routes.name, "openapi"}


def create_app(parts: Parts) -> Flask:
    app = OpenAPI(
        __name__,
        info={"title": "Wholecut", "version": version("wholecut")},
        security_schemes={"bearer": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}},
        validation_error_callback=lambda error: problems.respond(problems.invalid("invalid_request", error)),
        validation_error_model=problems.ProblemDocument,
        doc_prefix="",
        static_folder=None,
    )
    app.extensions["wholecut"] = Api(parts, Verifier(parts.settings), Links(link_secret(parts.settings)))
    for module in (orders, media, health):
        app.register_api(module.routes)
    app.before_request(_begin)
    app.after_request(_finish)
    app.register_error_handler(Exception, problems.respond)
    return app


def _begin() -> None:
    structlog.contextvars.clear_contextvars()
    g.began_at = monotonic()
    if request.url_rule and request.blueprint not in OPEN_BLUEPRINTS:
        sent = request.authorization
        g.caller = api().verifier.caller(sent.token if sent and sent.type == "bearer" else None)


def _finish(response: Response) -> Response:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")
    routine = request.method in ("GET", "HEAD") and response.status_code < 400
    # The rule and not the path, which may hold a signed token.
    (log.debug if routine else log.info)(
        "request",
        method=request.method,
        route=request.url_rule and request.url_rule.rule,
        status=response.status_code,
        ms=round((monotonic() - g.began_at) * 1000, 1),
    )
    return response
