"""An HTTP connection to a port on a pod's loopback interface, through the API server's port-forward.

The kubernetes library's port-forward has no backpressure: it would buffer a whole upload in memory.
"""

import http.client
import io
from typing import Any

import websocket
from kubernetes.stream.ws_client import websocket_proxycare

from aos_operator.client.operator_pod import OperatorPod
from aos_operator.kube.api_server import CONNECT_TIMEOUT_SECONDS, ApiServer, error_from_response
from aos_operator.kube.errors import NotFoundError

READ_TIMEOUT_SECONDS = 120
_FRAME_BYTES = 256 * 1024
# The first byte of a WebSocket message is its channel. A channel's first message holds only the port number.
_DATA, _ERRORS = 0, 1


class ForwardedConnection(http.client.HTTPConnection):
    def __init__(self, api: ApiServer, pod: OperatorPod, port: int) -> None:
        super().__init__("localhost", port)
        self._api = api
        self._path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/portforward?ports={port}"

    def connect(self) -> None:
        self.sock = _Tunnel(_open(self._api, self._path))


class _Tunnel:
    """The part of the socket interface that http.client needs, over a WebSocket. Reads and writes block."""

    def __init__(self, connection: websocket.WebSocket) -> None:
        self._connection = connection
        self._open_channels: set[int] = set()
        self._unread = memoryview(b"")

    def sendall(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), _FRAME_BYTES):
                self._connection.send_binary(bytes([_DATA]) + data[start : start + _FRAME_BYTES])
        except websocket.WebSocketException as error:
            raise ConnectionError(str(error)) from error

    def receive(self, max_bytes: int) -> memoryview:
        while not self._unread:
            try:
                kind, message = self._connection.recv_data()
            except websocket.WebSocketException as error:
                raise ConnectionError(str(error)) from error
            if kind == websocket.ABNF.OPCODE_CLOSE:
                raise ConnectionError("the connection was closed")
            if message and message[0] not in self._open_channels:
                self._open_channels.add(message[0])
            elif message[:1] == bytes([_ERRORS]):
                raise ConnectionError(message[1:].decode(errors="replace"))
            else:
                self._unread = memoryview(message)[1:]
        taken, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
        return taken

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(_TunnelReader(self))

    def close(self) -> None:
        self._connection.shutdown()


class _TunnelReader(io.RawIOBase):
    def __init__(self, tunnel: _Tunnel) -> None:
        self._tunnel = tunnel

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._tunnel.receive(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _open(api: ApiServer, path: str) -> websocket.WebSocket:
    settings, url = api.configuration, "ws" + api.url.removeprefix("http") + path
    header = [f"{name}: {value}" for name, value in api.auth_headers()]
    tls = {"context": api.tls_context(), "server_hostname": settings.tls_server_name}
    connection = websocket.WebSocket(sslopt=tls)
    options = {
        "header": header,
        "subprotocols": ["v4.channel.k8s.io"],
        "timeout": CONNECT_TIMEOUT_SECONDS,
    }
    try:
        connection.connect(url, **websocket_proxycare(options, settings, url, None), suppress_origin=True)
    except websocket.WebSocketBadStatusException as error:
        cause = error_from_response(error.status_code, error.resp_body or b"")
        if isinstance(cause, NotFoundError):
            raise ConnectionError("its pod is gone") from error
        raise cause from error
    except websocket.WebSocketException as error:
        raise ConnectionError(str(error)) from error
    connection.settimeout(READ_TIMEOUT_SECONDS)
    return connection
