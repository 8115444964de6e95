"""The proctor's end of the control link. It never calls the operator."""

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
from aos_operator.protocol.messages import CHUNK, LINE_LIMIT, LINK_ERRORS, frame, receive

_HANDSHAKE_TIMEOUT = 10.0
# Another pod's sandbox could reach this port. TLS keeps it out, and this keeps its attempts cheap.
_MOST_HANDSHAKES = 32
# A release is followed at once by an admission and a start. Sending waits, so as not to delay those.
_BATCH_SECONDS = 0.025
# Outputs in one answer, which keeps it within a line's limit. The rest come with the next.
_MOST_PEEKED = 16

_decoder: msgspec.json.Decoder[m.ToProctor] = msgspec.json.Decoder(m.ToProctor)


def listen(port: int = m.PORT) -> socket.socket:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    listener = socket.create_server(("", port), family=family, dualstack_ipv6=both)
    # asyncio does this only for a socket that names its protocol. Accepted connections inherit it.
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
        self._conversation: asyncio.Task[None] | None = None

    async def serve(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while True:
            with suppress(ConnectionError):
                connection, (peer, *_) = await loop.sock_accept(listener)
                # The sandbox shares this pod's addresses, and the operator never does.
                if peer == connection.getsockname()[0] or peer.removeprefix("::ffff:").startswith("127."):
                    connection.close()
                else:
                    self.accept(connection)
            # A queue of waiting connections would otherwise keep the event loop from the trial.
            await asyncio.sleep(0.001)

    def accept(self, connection: socket.socket) -> None:
        if len(self._handshakes) >= _MOST_HANDSHAKES:
            oldest = next(iter(self._handshakes))
            del self._handshakes[oldest]
            oldest.cancel()
        handshake = asyncio.create_task(self._shake_hands(connection))
        self._handshakes[handshake] = None
        handshake.add_done_callback(lambda task: self._handshakes.pop(task, None))

    async def _shake_hands(self, connection: socket.socket) -> None:
        protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader(LINE_LIMIT), self._converse)
        with suppress(*LINK_ERRORS):
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: protocol, connection, ssl=self._context, ssl_handshake_timeout=_HANDSHAKE_TIMEOUT
            )

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            first = await receive(reader, _decoder)
            if isinstance(first, m.Peek):
                writer.write(frame(self._peeked(first)))
                await reader.read()  # until the asker has it all and hangs up
            else:
                assert isinstance(first, m.Follow)
                await self._be_followed(reader, writer, first)
        except* (ConnectionError, EOFError, asyncio.CancelledError):
            pass
        except* Exception as errors:
            print(f"the link failed: {errors.exceptions[0]!r}", file=sys.stderr)
        finally:
            writer.transport.abort()

    def _peeked(self, peek: m.Peek) -> m.Peeked:
        seen = {(task, source): offset for task, source, offset in peek.seen}
        news = (
            m.NewOutput(task, source, output.total, content)
            for (task, source), output in self._journal.live_outputs.items()
            if source.startswith(peek.role) and (peek.task in (None, task) or not task)
            if (content := output.since(seen.get((task, source), 0)))
        )
        return m.Peeked(list(islice(news, _MOST_PEEKED)))

    async def _be_followed(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, follow: m.Follow
    ) -> None:
        # There is one operator, so a new follower means that the old one is dead.
        if self._conversation:
            self._conversation.cancel()
        self._conversation = asyncio.current_task()
        writer.write(frame(m.Hello(m.PROTOCOL, list(self._assignment.offers), bool(self._assignment.begun))))
        async with asyncio.TaskGroup() as both_ways:
            both_ways.create_task(self._send_journal(writer, follow.cursor))
            await self._receive_assignment(reader)

    async def _send_journal(self, writer: asyncio.StreamWriter, cursor: int) -> None:
        offset = self._journal.offset_after(cursor)
        while True:
            if not (data := self._journal.read_from(offset)):
                await self._journal.grew.wait(m.HEARTBEAT_SECONDS)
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
                self._assignment.take(message)

    async def _receive_blob(self, reader: asyncio.StreamReader, blob: m.Blob) -> None:
        # A task that is already running may be reading an earlier copy.
        partial = self._blobs / "partial"
        with partial.open("wb") as file:
            for start in range(0, blob.size, CHUNK):
                file.write(await reader.readexactly(min(CHUNK, blob.size - start)))
        partial.replace(self._blobs / blob.digest)
