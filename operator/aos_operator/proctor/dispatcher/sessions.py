"""ASGI middleware for two things that the MCP SDK lacks: detecting disconnects, and evicting old sessions."""

import asyncio
from collections import Counter

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

DISCONNECTED_KEY = "aos.dropped"  # in the ASGI scope: an Event that is set when the client disconnects
# A session may be idle for as long as a task takes, so sessions are limited by number, not by age.
MAX_SESSIONS = 64

_SESSION_HEADER = "mcp-session-id"


class SessionMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._sessions: dict[str, None] = {}  # least recently used first
        self._open_requests: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        # Within a session, the SDK lets a tool call keep running after its connection has closed.
        disconnected = scope[DISCONNECTED_KEY] = asyncio.Event()
        session = Headers(scope=scope).get(_SESSION_HEADER, "")

        async def receive_and_track() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                disconnected.set()
            return message

        async def send_and_track(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._mark_used(Headers(raw=message["headers"]).get(_SESSION_HEADER))
            await send(message)

        if not session:
            await self._evict_idle_session(scope)
        self._open_requests[session] += 1
        try:
            await self._app(scope, receive_and_track, send_and_track)
        finally:
            disconnected.set()
            self._open_requests -= Counter([session])
            if scope["method"] == "DELETE":
                self._sessions.pop(session, None)

    def _mark_used(self, session: str | None) -> None:
        if session:
            self._sessions.pop(session, None)
            self._sessions[session] = None

    async def _evict_idle_session(self, scope: Scope) -> None:
        """At the session limit, end the least recently used idle session with the DELETE that a client would
        send.
        """
        idle = next((session for session in self._sessions if not self._open_requests[session]), None)
        if idle is None or len(self._sessions) < MAX_SESSIONS:
            return
        del self._sessions[idle]
        headers = [(b"host", b"127.0.0.1:1"), (_SESSION_HEADER.encode(), idle.encode())]

        async def no_body() -> Message:
            return {"type": "http.request"}

        async def ignore(_: Message) -> None:
            pass

        await self._app({**scope, "method": "DELETE", "headers": headers}, no_body, ignore)
