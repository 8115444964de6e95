"""Serves the viewer on loopback. Its own scripts are public, and everything about a run needs the token."""

import json
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, islice
from pathlib import PurePosixPath
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.errors import AosError
from aos_operator.viewer.assets import INDEX, asset_files
from aos_operator.viewer.site import NoSuchPageError, Query, Site

# With the same port each time, bookmarks stay valid.
DEFAULT_PORT = 8480
_IDLE_SECONDS = 60
# Any port, since `ssh -L` may change it. Another name means that a web site has pointed its own at loopback.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".json": "application/json",
    ".jpg": "image/jpeg",
    **{f".{it}": f"image/{it}" for it in ("png", "gif", "webp")},
}
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Transfer-Encoding": "chunked",
}


class ViewerServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, site: Site, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.site = site
        self.assets = asset_files()
        self.token = secrets.token_urlsafe(24)

    def serve_forever(self, poll_interval: float = 0.5) -> None:
        Thread(target=self.site.preload, daemon=True).start()
        super().serve_forever(poll_interval)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/?token={self.token}#/{self.site.start_page()}"


def listen(site: Site, port: int | None) -> ViewerServer:
    """Without a port, use the default one, or any if that is taken."""
    if port is None:
        with suppress(OSError):
            return ViewerServer(site, DEFAULT_PORT)
    try:
        return ViewerServer(site, port or 0)
    except OSError as error:
        problem = Problem("--port", f"{port} cannot be used ({error.strerror}); give another, or 0 for any")
        raise InvalidInputError([problem]) from error


class _Handler(BaseHTTPRequestHandler):
    server: ViewerServer
    protocol_version = "HTTP/1.1"
    timeout = _IDLE_SECONDS
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # The user left the page.
            super().handle()

    def log_message(self, *_: object) -> None:
        """Log nothing, since a request's line holds the token."""

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        path, given = url.path.removeprefix("/") or INDEX, dict(parse_qsl(url.query))
        has_token = secrets.compare_digest(given.get("token", "").encode(), self.server.token.encode())
        if not _LOOPBACK_HOST.fullmatch(self.headers.get("Host", "")):
            self._refuse(HTTPStatus.FORBIDDEN, "the viewer answers only to localhost")
        elif file := self.server.assets.get(path):
            # A bookmark has no token. The page that comes with the refusal uses the one that it has kept.
            status = HTTPStatus.FORBIDDEN if path == INDEX and not has_token else HTTPStatus.OK
            self._send(status, path, [file.read_bytes()])
        elif not has_token:
            self._refuse(HTTPStatus.FORBIDDEN, "open the address that `aosctl view` printed, with its token")
        else:
            self._send_data(path.removeprefix("data/"), given)

    def _send_data(self, path: str, given: dict[str, str]) -> None:
        skipped = int(found[0]) if (found := re.fullmatch("[0-9]{1,9}", given.get("skipped", ""))) else 0
        try:
            chunks = iter(self.server.site.read(path, Query("outline" not in given, skipped)))
            first = list(islice(chunks, 1))
        except AosError as error:
            is_missing = isinstance(error, NoSuchPageError)
            self._refuse(HTTPStatus.NOT_FOUND if is_missing else HTTPStatus.BAD_GATEWAY, str(error))
            return
        try:
            self._send(HTTPStatus.OK, path, chain(first, chunks))
        except AosError:
            self.close_connection = True  # Without its last chunk, the download shows as failed.

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, "error.json", [json.dumps({"error": message}).encode()])

    def _send(self, status: HTTPStatus, name: str, chunks: Iterable[bytes]) -> None:
        self.send_response(status)
        content_type = _TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")
        for header in {"Content-Type": content_type, **_HEADERS}.items():
            self.send_header(*header)
        self.end_headers()
        for chunk in chain(filter(None, chunks), [b""]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
