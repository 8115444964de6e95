"""The TLS server through which the operator sends the assignment and follows the journal.

The proctor never connects to the operator, so a trial continues while the operator is down.
"""

import asyncio
import socket
import ssl
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.protocol import messages as m
from aos_operator.protocol.messages import CHUNK_BYTES, LINK_ERRORS, MAX_LINE_BYTES, frame, receive

_HANDSHAKE_TIMEOUT_SECONDS = 10.0
# Another pod's sandbox could reach this port. TLS keeps it out, and this limit keeps its attempts cheap.
_MAX_HANDSHAKES = 32
# A task's release is followed at once by its admission and start. Sending waits this long, so that it does
# not delay them.
_BATCH_SECONDS = 0.025
# This keeps a reply within the line limit. The other outputs go into the next reply.
_MAX_PEEKED_OUTPUTS = 16

_decoder: msgspec.json.Decoder[m.ToProctor] = msgspec.json.Decoder(m.ToProctor)


def listen(port: int = m.PORT) -> socket.socket:
    is_dual_stack = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual_stack else socket.AF_INET
    listener = socket.create_server(("", port), family=family, dualstack_ipv6=is_dual_stack)
    # asyncio sets this only on a socket created with an explicit protocol. Accepted connections inherit it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setblocking(False)
    return listener


class LinkServer:
    def __init__(
        self, context: ssl.SSLContext, assignment: Assignment, journal: PodJournal, blobs: Path
    ) -> None:
        self._context = context
        self._assignment = assignment
        self._journal = journal
        self._blobs = blobs
        self._handshakes: dict[asyncio.Task[None], None] = {}
        self._follower: asyncio.Task[None] | None = None

    async def serve(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while True:
            with suppress(ConnectionError):
                connection, (peer, *_) = await loop.sock_accept(listener)
                # A connection from one of the pod's own addresses comes from the sandbox, never from the
                # operator.
                if peer == connection.getsockname()[0] or peer.removeprefix("::ffff:").startswith("127."):
                    connection.close()
                else:
                    self.accept(connection)
            # Yield, or a flood of connections would starve the trial of the event loop.
            await asyncio.sleep(0.001)

    def accept(self, connection: socket.socket) -> None:
        if len(self._handshakes) >= _MAX_HANDSHAKES:
            oldest = next(iter(self._handshakes))
            del self._handshakes[oldest]
            oldest.cancel()
        handshake = asyncio.create_task(self._handshake(connection))
        self._handshakes[handshake] = None
        handshake.add_done_callback(lambda task: self._handshakes.pop(task, None))

    async def _handshake(self, connection: socket.socket) -> None:
        protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader(MAX_LINE_BYTES), self._handle_connection)
        with suppress(*LINK_ERRORS):
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: protocol,
                connection,
                ssl=self._context,
                ssl_handshake_timeout=_HANDSHAKE_TIMEOUT_SECONDS,
            )

    async def _handle_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            first = await receive(reader, _decoder)
            if isinstance(first, m.Peek):
                writer.write(frame(self._answer_peek(first)))
                await reader.read()  # until the client has read the reply and disconnected
            else:
                assert isinstance(first, m.Follow)
                await self._serve_follower(reader, writer, first)
        except* (ConnectionError, EOFError, asyncio.CancelledError):
            pass
        except* Exception as errors:
            print(f"the link failed: {errors.exceptions[0]!r}", file=sys.stderr)
        finally:
            writer.transport.abort()

    def _answer_peek(self, peek: m.Peek) -> m.Peeked:
        seen = {(task, source): offset for task, source, offset in peek.seen}
        take_events = (
            m.NewOutput(task, source, output.total, content)
            for (task, source), output in self._journal.live_outputs.items()
            if source.startswith(peek.role) and (peek.task in (None, task) or not task)
            if (content := output.since(seen.get((task, source), 0)))
        )
        return m.Peeked(list(islice(take_events, _MAX_PEEKED_OUTPUTS)))

    async def _serve_follower(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, follow: m.Follow
    ) -> None:
        # Only one operator is active, so a new follower means that the previous connection is dead.
        if self._follower:
            self._follower.cancel()
        self._follower = asyncio.current_task()
        writer.write(frame(m.Hello(m.PROTOCOL, list(self._assignment.offers), bool(self._assignment.begun))))
        async with asyncio.TaskGroup() as group:
            group.create_task(self._send_journal(writer, follow.cursor))
            await self._receive_assignment(reader)

    async def _send_journal(self, writer: asyncio.StreamWriter, cursor: int) -> None:
        offset = self._journal.offset_after(cursor)
        while True:
            if not (data := self._journal.read_from(offset)):
                await self._journal.appended.wait(m.HEARTBEAT_SECONDS)
                await asyncio.sleep(_BATCH_SECONDS)
                data = self._journal.read_from(offset)
            offset += len(data)
            writer.write(data or frame(m.Heartbeat()))
            await writer.drain()

    async def _receive_assignment(self, reader: asyncio.StreamReader) -> None:
        while True:
            message = await receive(reader, _decoder)
            if isinstance(message, m.Blob):
                await self._receive_blob(reader, message)
            elif not isinstance(message, m.Follow | m.Peek):
                self._assignment.apply(message)

    async def _receive_blob(self, reader: asyncio.StreamReader, blob: m.Blob) -> None:
        # Replace the file atomically, because a running task may be reading an earlier copy.
        partial = self._blobs / "partial"
        with partial.open("wb") as file:
            for start in range(0, blob.size, CHUNK_BYTES):
                file.write(await reader.readexactly(min(CHUNK_BYTES, blob.size - start)))
        partial.replace(self._blobs / blob.digest)
