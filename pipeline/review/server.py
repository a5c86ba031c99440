"""The server, and what keeps other people and other web pages away from the footage that it shows."""

import logging
import secrets
from typing import Any

import flask
from pydantic import ValidationError
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from streetgrid.pipeline.review.routes import routes
from streetgrid.pipeline.review.workspace import Workspace
from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.transforms.cameras.editing import Conflict
from streetgrid.transforms.plumbing.text import printable

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 1 << 20
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data: blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def listen(workspace: Workspace, port: int = 0) -> tuple[Any, str]:
    """A server on loopback, which answers once it is `run`, and the page's address."""
    token = secrets.token_urlsafe(24)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        limits = {"threads": 8, "max_request_body_size": MAX_REQUEST_BYTES}
        server: Any = create_server(make_app(workspace, token), host=LOOPBACK, port=port, **limits)  # type: ignore[arg-type]
    except OSError as error:
        raise UsageError(f"cannot listen on port {port}: {error.strerror}; choose another --port") from error
    return server, f"http://{LOOPBACK}:{server.effective_port}/{token}/"


def make_app(workspace: Workspace, token: str) -> flask.Flask:
    """The token leads each path. A cookie would also go to every other server on this machine."""
    app = flask.Flask(__name__, static_folder=None)
    # Any other name is a stranger's that has been pointed here. The port may differ, through a tunnel.
    app.config["TRUSTED_HOSTS"] = [LOOPBACK, "localhost"]
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.register_blueprint(routes(workspace), url_prefix=f"/{token}")

    @app.before_request
    def admit() -> None:
        request = flask.request
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            flask.abort(403, "Open the whole address that streetgrid review printed")
        if request.origin not in (None, f"http://{request.host}"):
            flask.abort(403, "Only the page itself may ask")

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(StreetgridError)
    @app.errorhandler(ValidationError)
    def explain(error: Exception) -> flask.Response:
        if isinstance(error, HTTPException):
            message, status = error.description, error.code
        elif isinstance(error, ValidationError):
            message, status = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}", 400
        else:
            message, status = printable(str(error)), 409 if isinstance(error, Conflict) else 422
        return flask.Response(message, status, mimetype="text/plain")

    return app
