"""What the MCP SDK leaves to its host: calls whose caller has gone, and sessions that nobody ends."""

import asyncio
from collections import Counter

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

DROPPED = "aos.dropped"
# A session may be idle for as long as one task takes, so they are limited by number and not by age.
MOST_SESSIONS = 64

_SESSION_HEADER = "mcp-session-id"


class Connections:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._sessions: dict[str, None] = {}  # least recently used first
        self._open_requests: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        # In a session, the SDK lets a call run on after its connection has closed.
        dropped = scope[DROPPED] = asyncio.Event()
        session = Headers(scope=scope).get(_SESSION_HEADER, "")

        async def receive_and_notice() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                dropped.set()
            return message

        async def send_and_notice(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._used(Headers(raw=message["headers"]).get(_SESSION_HEADER))
            await send(message)

        if not session:
            await self._make_room(scope)
        self._open_requests[session] += 1
        try:
            await self._app(scope, receive_and_notice, send_and_notice)
        finally:
            dropped.set()
            self._open_requests -= Counter([session])
            if scope["method"] == "DELETE":
                self._sessions.pop(session, None)

    def _used(self, session: str | None) -> None:
        if session:
            self._sessions.pop(session, None)
            self._sessions[session] = None

    async def _make_room(self, scope: Scope) -> None:
        """Ends the longest-idle session as its own client would have."""
        idle = next((session for session in self._sessions if not self._open_requests[session]), None)
        if idle is None or len(self._sessions) < MOST_SESSIONS:
            return
        del self._sessions[idle]
        headers = [(b"host", b"127.0.0.1:1"), (_SESSION_HEADER.encode(), idle.encode())]

        async def no_body() -> Message:
            return {"type": "http.request"}

        async def ignore(_: Message) -> None:
            pass

        await self._app({**scope, "method": "DELETE", "headers": headers}, no_body, ignore)
