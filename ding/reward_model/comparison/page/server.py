"""Serves the page on loopback, to those who have the token and come from the page itself."""

import secrets
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flask
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from ding.reward_model.comparison.labels import Labels

CHOICES = {"left": 0.0, "right": 1.0, "equal": 0.5, "unsure": None}
_MOST_BYTES = 1024
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Unlogged(WSGIRequestHandler):
    def log(self, *_: Any) -> None:
        """A line for each request would bury the run's own, and show the token."""


def make_page_server(labels: Labels, state: Callable[[], dict[str, Any]], token: str, port: int) -> BaseWSGIServer:
    here = Path(__file__).parent
    app = flask.Flask(__name__, static_folder=here / "static", template_folder=here / "static")
    app.config.update(MAX_CONTENT_LENGTH=_MOST_BYTES, TRUSTED_HOSTS=["127.0.0.1", "localhost"])

    @app.before_request
    def admit() -> None:
        request = flask.request
        if request.headers.get("Origin", own := request.host_url.rstrip("/")) != own:
            flask.abort(403, "Other sites may not use this page.")
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            flask.abort(403, "Open the whole address that the run printed, with its token.")

    @app.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.get("/")
    def page() -> str:
        return flask.render_template("page.html", token=token)

    @app.get("/clip/<int(max=999999999):question>/<int(max=1):side>")
    def clip(question: int, side: int) -> flask.Response:
        return flask.Response(labels.clip(question, side) or flask.abort(404), mimetype="image/webp")

    @app.get("/state")
    def current() -> dict[str, Any]:
        return state()

    @app.post("/answer")
    def answer() -> dict[str, Any]:
        """Each request names its question, so that sending one twice, or from two tabs, changes nothing more."""
        match flask.request.get_json():
            case {"question": int(question), "choice": "undo"} if 0 < question < 2**31:
                labels.undo(question)
                return state()
            case {"question": int(question), "choice": str(choice)} if 0 < question < 2**31 and choice in CHOICES:
                is_saved = labels.answer(question, CHOICES[choice])
                return state() | {"saved": is_saved}
        flask.abort(400)

    # Werkzeug ends the process if it cannot have its port, so the socket is opened here.
    with socket.create_server(("127.0.0.1", port)) as listener:
        return make_server("127.0.0.1", port, app, threaded=True, request_handler=_Unlogged, fd=listener.fileno())
