"""The relay, through which proctors reach an endpoint that has no key. It runs beside the chart's canary.

A proctor shares its network with a sandbox, so the pod's policy opens the relay and closes the endpoint. The
relay is an HTTP proxy that connects only where a ticket says. The operator signs tickets with a key that the
chart gives to both, and puts them in proctors' containers alone.
"""

import asyncio
import hmac
import resource
import signal
import socket
from collections import defaultdict
from contextlib import closing, suppress
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from aos_operator.outbound.dns import DnsOutageError, looking_up
from aos_operator.outbound.route import socket_options

PORT = 8476
KEY_PATH = Path("/relay/key")
# Begins the reason phrase of the relay's own errors, which tells them from the endpoint's.
ERROR_PREFIX = "the relay: "
DNS_OUTAGE_STATUS = HTTPStatus.GATEWAY_TIMEOUT

MAX_HEAD_SECONDS = 10.0
# Connections from one pod that have not yet shown a ticket. Beyond this the oldest is closed, so a sandbox
# can neither fill the relay nor keep its own proctor out.
MAX_WAITING_PER_POD = 512
_MAX_CONNECT_SECONDS = 8.0
_MAX_HEAD_BYTES = 48 * 1024  # the gateway accepts 32 KiB from an agent
_CHUNK_BYTES = 128 * 1024
# After a pod is told to stop, its Service goes on sending it connections for a moment.
_DEREGISTER_SECONDS = 3.0
_TICKET_HEADER = "proxy-authorization:"


def ticket_for(key: bytes, host: str, port: int) -> str:
    destination = f"{host}/{port}"
    return f"{destination}/{hmac.digest(key, destination.encode(), 'sha256').hex()}"


def destination_of(ticket: str, key: bytes) -> tuple[str, int] | None:
    """Returns the host and the port for which the ticket was signed, or None if it was not."""
    with suppress(ValueError):
        host, port, _ = ticket.split("/")
        if hmac.compare_digest(ticket.encode(), ticket_for(key, host, int(port)).encode()):
            return host, int(port)
    return None


def split_head(head: bytes) -> tuple[str, bytes]:
    """Returns a request's ticket, and its head as the endpoint is to get it, which is empty for CONNECT.

    Raises ValueError if it is not HTTP.
    """
    first, *lines = head.decode("latin-1").split("\r\n")
    method, target, version = first.split(" ")
    shown = [it for it in lines if it.lower().startswith(_TICKET_HEADER)]
    ticket = shown[0].rpartition(" ")[2] if shown else ""
    if method == "CONNECT":
        return ticket, b""
    path = urlsplit(target)._replace(scheme="", netloc="").geturl()
    kept = [f"{method} {path} {version}", *(it for it in lines if it not in shown)]
    return ticket, "\r\n".join(kept).encode("latin-1")


def may_connect_to(address: str) -> bool:
    """Excludes the relay's own pod, and its node's metadata service."""
    found = ip_address(address)
    found = getattr(found, "ipv4_mapped", None) or found
    return not (
        found.is_loopback or found.is_link_local or found.is_unspecified or address == "fd00:ec2::254"
    )


class RelayServer:
    """Carries one request on each connection, so that stopping has only to wait for those that are open."""

    def __init__(self, key_path: Path) -> None:
        self._key_path = key_path
        self._waiting: defaultdict[str, dict[asyncio.StreamWriter, None]] = defaultdict(dict)
        self._handlers: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket, stop: asyncio.Event) -> None:
        """Serves until `stop` is set and the requests in flight have ended."""
        server = await asyncio.start_server(self._accept, sock=listener, limit=_MAX_HEAD_BYTES)
        # asyncio accepts its whole backlog at once, so that must stay well below MAX_WAITING_PER_POD.
        listener.listen(socket.SOMAXCONN)
        await stop.wait()
        server.close()
        await asyncio.gather(*self._handlers, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._handlers.add(handler := asyncio.create_task(self._handle(reader, writer)))
        handler.add_done_callback(self._handlers.discard)

    async def _handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            ticket, head = split_head(await self._read_head(reader, writer))
            # The key is read each time, because the kubelet replaces the file when the Secret changes.
            if not (destination := destination_of(ticket, self._key_path.read_bytes())):
                await _refuse(reader, writer, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, "no valid ticket")
                return
            try:
                endpoint_reader, endpoint_writer = await _connect(*destination)
            except OSError as error:
                status = DNS_OUTAGE_STATUS if isinstance(error, DnsOutageError) else HTTPStatus.BAD_GATEWAY
                await _refuse(reader, writer, status, str(error) or "the endpoint took no connection in time")
                return
            with closing(endpoint_writer):
                if head:
                    endpoint_writer.write(head)
                else:
                    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await _join(reader, writer, endpoint_reader, endpoint_writer)

    async def _read_head(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bytes:
        pod = (writer.get_extra_info("peername") or [""])[0]
        waiting = self._waiting[pod]
        if len(waiting) >= MAX_WAITING_PER_POD:
            del waiting[oldest := next(iter(waiting))]
            oldest.transport.abort()
        waiting[writer] = None
        try:
            async with asyncio.timeout(MAX_HEAD_SECONDS):
                return await reader.readuntil(b"\r\n\r\n")
        finally:
            waiting.pop(writer, None)
            if not self._waiting[pod]:
                del self._waiting[pod]


async def _connect(host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    async with asyncio.timeout(_MAX_CONNECT_SECONDS):
        async with looking_up(host):
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        failure = OSError(f"{host} is a loopback or link-local address")
        for address in filter(may_connect_to, (str(it[4][0]) for it in found)):
            try:
                return await asyncio.open_connection(address, port)
            except OSError as error:
                failure = error
    raise failure


async def _refuse(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, status: HTTPStatus, message: str
) -> None:
    text = (ERROR_PREFIX + message).encode("ascii", errors="replace")
    writer.write(b"HTTP/1.1 %d %s\r\nContent-Length: %d\r\n\r\n%s" % (status, text, len(text), text))
    # Closing with a body unread would reset the connection and lose the answer. Strangers get no such care.
    if status is not HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        writer.write_eof()
        async with asyncio.timeout(MAX_HEAD_SECONDS):
            while await reader.read(_CHUNK_BYTES):
                pass


async def _join(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    endpoint_reader: asyncio.StreamReader,
    endpoint_writer: asyncio.StreamWriter,
) -> None:
    """Copies bytes both ways until the endpoint has ended its answer, or the proctor has gone."""
    for it in (writer, endpoint_writer):
        it.transport.set_write_buffer_limits(0)  # so that no byte is left here when the process ends
        for option in socket_options():
            it.get_extra_info("socket").setsockopt(*option)

    async def copy_request() -> None:
        await _copy(reader, endpoint_writer)
        # A model server stops generating when its connection closes.
        endpoint_writer.transport.abort()

    request = asyncio.create_task(copy_request())
    try:
        await _copy(endpoint_reader, writer)
    finally:
        request.cancel()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await source.read(_CHUNK_BYTES):
            sink.write(chunk)
            await sink.drain()


async def _main() -> None:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, loop.call_later, _DEREGISTER_SECONDS, stop.set)
    is_dual_stack = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual_stack else socket.AF_INET
    listener = socket.create_server(("", PORT), family=family, dualstack_ipv6=is_dual_stack)
    await RelayServer(KEY_PATH).serve(listener, stop)


if __name__ == "__main__":
    asyncio.run(_main())
