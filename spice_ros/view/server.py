"""The viewer's HTTP server."""

import json
import re
import secrets
import socketserver
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl

from spice_ros.errors import SpiceError
from spice_ros.view.feeds import Feed
from spice_ros.view.state import build_page_state

_Response = tuple[HTTPStatus, bytes, str]  # The status, the body and its content type.

_TEXT = "text/plain; charset=utf-8"
_PAGE_DIRECTORY = Path(__file__).parent / "page"
_STATIC_FILES = {
    "/": (_PAGE_DIRECTORY / "index.html", "text/html; charset=utf-8"),
    "/view.css": (_PAGE_DIRECTORY / "view.css", "text/css; charset=utf-8"),
    "/view.js": (_PAGE_DIRECTORY / "view.js", "text/javascript; charset=utf-8"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LOCAL_HOST = re.compile(r"(?:127\.0\.0\.1|localhost)(?::\d+)?")  # Any port, for SSH tunnels.


class ViewerServer(socketserver.ThreadingTCPServer):
    """Listens on loopback only. Port 0 selects a free port."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, feed: Feed, port: int) -> None:
        self.feed = feed
        self.run_id = secrets.token_hex(4)  # Lets an open page detect a server restart.
        try:
            super().__init__(("127.0.0.1", port), _RequestHandler)
        except (OSError, OverflowError) as error:
            raise SpiceError(f"cannot listen on port {port} ({error}): set --port") from None
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"


class _RequestHandler(BaseHTTPRequestHandler):
    server: ViewerServer
    timeout = 10

    def do_GET(self) -> None:
        status, body, content_type = self._build_response()
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": content_type}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        with suppress(ConnectionError):  # The client disconnected.
            self.end_headers()
            self.wfile.write(body)

    def _build_response(self) -> _Response:
        path, _, arguments = self.path.partition("?")
        # Check the Host header to prevent DNS rebinding.
        if not _LOCAL_HOST.fullmatch(self.headers.get("Host", "")):
            return HTTPStatus.FORBIDDEN, f"open {self.server.url}".encode(), _TEXT
        if path in _STATIC_FILES:
            file, content_type = _STATIC_FILES[path]
            return HTTPStatus.OK, file.read_bytes(), content_type
        if path == "/state":
            return self._build_state_response(dict(parse_qsl(arguments)))
        if path == "/frame.jpg" and (frame := self.server.feed.frame):
            return HTTPStatus.OK, frame, "image/jpeg"
        return HTTPStatus.NOT_FOUND, b"not found", _TEXT

    def _build_state_response(self, arguments: dict[str, str]) -> _Response:
        revision = arguments.get("revision", "")
        if not re.fullmatch(r"[0-9]{0,18}", revision):
            return HTTPStatus.BAD_REQUEST, b"the revision must be a non-negative integer", _TEXT
        try:
            version = f"{self.server.run_id}-{self.server.feed.get_version()}-{revision}"
            if version == arguments.get("known"):
                return HTTPStatus.NO_CONTENT, b"", _TEXT
            state = build_page_state(self.server.feed, int(revision) if revision else None)
        except SpiceError as error:
            return HTTPStatus.SERVICE_UNAVAILABLE, str(error).encode(), _TEXT
        return HTTPStatus.OK, json.dumps({"version": version, **state}).encode(), "application/json"

    def log_message(self, *_: object) -> None:
        """Disable the access log, because the page polls several times a second."""
