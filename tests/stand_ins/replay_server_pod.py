"""Runs the scripted replay server in a pod."""

import json
from pathlib import Path

from tests.stand_ins import replay_server, server_pod

_CALL = """
import sys, urllib.request as http
body = sys.stdin.buffer.read() or None
request = http.Request("http://127.0.0.1:8000", body, method="PUT" if body else "GET")
sys.stdout.buffer.write(http.urlopen(request).read())
"""


class ReplayServerPod:
    def __init__(self, kubectl, cpu="0"):
        self._kubectl = kubectl
        files = {"server.py": Path(replay_server.__file__).read_text()}
        origin = server_pod.start(kubectl, files, ["/model/server.py"], "", cpu=cpu)
        self.model = {"name": replay_server.MODEL, "url": f"{origin}/v1"}

    def configure(self, **settings):
        self._call(json.dumps(settings))

    def log(self):
        return self._call("")

    def _call(self, body):
        return json.loads(
            self._kubectl("exec", "-i", server_pod.NAME, "--", "python", "-c", _CALL, stdin=body)
        )
