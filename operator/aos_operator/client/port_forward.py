"""HTTP to a port on a pod's loopback, through the API server.

The library's own port-forward buffers whatever the other end is not ready for, up to a whole upload.
"""

import http.client
import io
import ssl
from typing import Any

import websocket
from kubernetes.stream.ws_client import websocket_proxycare

from aos_operator.client.operator_pod import OperatorPod
from aos_operator.kube.api_server import CONNECT_LIMIT, ApiServer, failure
from aos_operator.kube.errors import NotFoundError

READ_TIMEOUT_SECONDS = 120
_FRAME = 256 * 1024
# A message's first byte is its channel, and each channel's first message is only the port's number.
_DATA, _ERRORS = 0, 1


class ForwardedConnection(http.client.HTTPConnection):
    def __init__(self, api: ApiServer, pod: OperatorPod, port: int) -> None:
        super().__init__("localhost", port)
        self._api = api
        self._path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/portforward?ports={port}"

    def connect(self) -> None:
        self.sock = _Tunnel(_open(self._api, self._path))


class _Tunnel:
    """As much of a socket as http.client uses. Both directions block, so memory stays flat."""

    def __init__(self, link: websocket.WebSocket) -> None:
        self._link = link
        self._opened: set[int] = set()
        self._unread = memoryview(b"")

    def sendall(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), _FRAME):
                self._link.send_binary(bytes([_DATA]) + data[start : start + _FRAME])
        except websocket.WebSocketException as error:
            raise ConnectionError(str(error)) from error

    def receive(self, most: int) -> memoryview:
        while not self._unread:
            try:
                kind, message = self._link.recv_data()
            except websocket.WebSocketException as error:
                raise ConnectionError(str(error)) from error
            if kind == websocket.ABNF.OPCODE_CLOSE:
                raise ConnectionError("the connection was closed")
            if message and message[0] not in self._opened:
                self._opened.add(message[0])
            elif message[:1] == bytes([_ERRORS]):
                raise ConnectionError(message[1:].decode(errors="replace"))
            else:
                self._unread = memoryview(message)[1:]
        taken, self._unread = self._unread[:most], self._unread[most:]
        return taken

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Incoming(self))

    def close(self) -> None:
        self._link.shutdown()


class _Incoming(io.RawIOBase):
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
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    if not settings.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    link = websocket.WebSocket(sslopt={"context": tls, "server_hostname": settings.tls_server_name})
    options = {"header": api.credentials(), "subprotocols": ["v4.channel.k8s.io"], "timeout": CONNECT_LIMIT}
    try:
        link.connect(url, **websocket_proxycare(options, settings, url, None), suppress_origin=True)
    except websocket.WebSocketBadStatusException as error:
        refusal = failure(error.status_code, error.resp_body or b"")
        if isinstance(refusal, NotFoundError):
            raise ConnectionError("its pod is gone") from error
        raise refusal from error
    except websocket.WebSocketException as error:
        raise ConnectionError(str(error)) from error
    link.settimeout(READ_TIMEOUT_SECONDS)
    return link
