"""The Flask application."""

import pkgutil
from functools import partial
from importlib import import_module
from importlib.metadata import version
from time import monotonic

import structlog
from flask import Flask, Response, g, request
from flask_openapi import APIBlueprint, OpenAPI

from services.ingest_api import problems, routes
from services.ingest_api.auth import Verifier
from services.ingest_api.context import Api, api
from services.ingest_api.links import Links
from services.ingest_api.problems import Problem
from wholecut.keys import link_secret
from wholecut.saga.parts import Parts

log = structlog.get_logger()

OPS_PREFIX = "/v1/ops/"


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
    open_blueprints = {"openapi", "health"}
    app.before_request(partial(_begin, open_blueprints))
    app.after_request(_finish)
    for found in pkgutil.iter_modules(routes.__path__, f"{routes.__name__}."):
        module = import_module(found.name)
        (app.register_api if isinstance(module.routes, APIBlueprint) else app.register_blueprint)(module.routes)
        if getattr(module, "OPEN", False):
            open_blueprints.add(module.routes.name)
    app.register_error_handler(Exception, problems.respond)
    return app


def _begin(open_blueprints: set[str]) -> None:
    structlog.contextvars.clear_contextvars()
    g.began_at = monotonic()
    for_operators = request.path.startswith(OPS_PREFIX)
    if for_operators or (request.url_rule and request.blueprint not in open_blueprints):
        sent = request.authorization
        g.caller = api().verifier.caller(sent.token if sent and sent.type == "bearer" else None)
        if for_operators and not g.caller.is_operator:
            claim = api().parts.settings.permissions_claim
            raise Problem(403, "forbidden", f"The token's `{claim}` claim must include `ops`.")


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
