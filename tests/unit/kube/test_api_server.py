"""What the synchronous client sends to an API server."""

import json
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from kubernetes.client import Configuration

from aos_operator.errors import AosError
from aos_operator.kube.api_server import ApiServer


class Echo(BaseHTTPRequestHandler):
    def do_PATCH(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(HTTPStatus.NOT_FOUND if "missing" in self.path else HTTPStatus.OK)
        self.end_headers()
        reply = {"type": self.headers["Content-Type"], "body": body, "message": "no such run"}
        self.wfile.write(json.dumps(reply).encode())


@pytest.fixture
def api() -> Iterator[ApiServer]:
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield ApiServer(Configuration(host=f"http://127.0.0.1:{server.server_port}"))
        server.shutdown()


def test_a_merge_patch_and_an_apply_have_their_own_content_types(api: ApiServer) -> None:
    body = {"spec": {"suspend": None}}
    merged = api.merge_patch("/runs/a", body)
    assert (merged["type"], merged["body"]) == ("application/merge-patch+json", body)
    assert api.call("PATCH", "/runs/a", body)["type"] == "application/apply-patch+yaml"


def test_patching_a_missing_object_raises_an_error_that_users_can_catch(api: ApiServer) -> None:
    with pytest.raises(AosError, match="no such run"):
        api.merge_patch("/runs/missing", {})
