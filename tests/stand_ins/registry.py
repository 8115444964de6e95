"""A stand-in for an image registry on loopback, with a token service and a second server for its blobs."""

import base64
import hashlib
import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.stand_ins.company_network import running

USERNAME, PASSWORD, REFRESH_TOKEN = "ann", "se:cret", "refresh"
BASIC = base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()


class Registry:
    """Repositories under private/ need the login. Set `answer` to replace every response."""

    def __init__(self):
        self.host = self.blob_host = ""
        self.protocol = "http"
        self.scheme = "Bearer"
        self.answer = None
        self.delay_once = 0  # the seconds that the next response takes
        self.last_request_at = 0.0
        self.documents = {}
        self.requests = []  # each a method, a path and its Authorization

    def add(self, name, *, platforms=None, **settings):
        """`platforms` maps OS/ARCHITECTURE to settings, and makes an index. Returns the image's full name."""
        if platforms is None:
            top = self._manifest(settings)
        else:
            entries = [
                self._manifest(its)
                | {"platform": dict(zip(("os", "architecture"), it.split("/"), strict=True))}
                for it, its in platforms.items()
            ]
            top = self.store({"manifests": entries})
        self.documents[name] = self.documents[top["digest"]]
        return f"{self.host}/{name}"

    def downloads(self):
        return [path for method, path, _ in self.requests if method == "GET" and "/manifests/" in path]

    def _manifest(self, settings):
        return self.store({"schemaVersion": 2, "config": self.store({"config": settings, "rootfs": {}})})

    def store(self, document):
        content = json.dumps(document).encode()
        self.documents[digest_of(content)] = content
        return {"digest": digest_of(content), "size": len(content)}

    def respond(self, method, target, authorization, body):
        path = urlsplit(target).path
        self.requests.append((method, path, authorization))
        delay, self.delay_once, self.last_request_at = self.delay_once, 0, time.time()
        time.sleep(delay)
        if self.answer:
            return self.answer
        if path == "/token":
            if authorization not in (None, f"Basic {BASIC}"):
                return 401, {}, b"{}"
            is_known = authorization or parse_qs(body).get("refresh_token") == [REFRESH_TOKEN]
            return 200, {}, json.dumps({"token": "member" if is_known else "guest"}).encode()
        if path.startswith("/stored/"):
            return 200, {}, self.documents[path.removeprefix("/stored/")]
        repository, kind, reference = path.removeprefix("/v2/").rsplit("/", 2)
        accepted = ["Bearer member", f"Basic {BASIC}", *["Bearer guest"] * ("private/" not in repository)]
        if authorization not in accepted:
            return (
                401,
                {
                    "WWW-Authenticate": f'{self.scheme} realm="{self.protocol}://{self.host}/token",service="s"'
                },
                b"",
            )
        if kind == "blobs":
            return 307, {"Location": f"{self.protocol}://{self.blob_host}/stored/{reference}"}, b""
        content = self.documents.get(reference) or self.documents.get(f"{repository}:{reference}")
        if not content:
            return 404, {}, b""
        media_type = json.loads(content).get("mediaType", "application/json")
        return 200, {"Docker-Content-Digest": digest_of(content), "Content-Type": media_type}, content


def digest_of(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status, headers, content = self.server.registry.respond(
            self.command, self.path, self.headers["Authorization"], body
        )
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = _serve  # noqa: N815

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


def server_for(registry):
    server = _Server(("127.0.0.1", 0), _Handler)
    server.registry = registry
    return server


@contextmanager
def running_registry():
    registry = Registry()
    with running(server_for(registry)) as main, running(server_for(registry)) as blobs:
        registry.host, registry.blob_host = (f"127.0.0.1:{it.server_port}" for it in (main, blobs))
        yield registry
