"""One session with an agent: the handshake, its prompts, and the answers to what the agent asks."""

from collections.abc import Sequence
from enum import Enum, auto

from msgspec import Raw, Struct, field

from aos_operator.agents.launch import AcpSession
from aos_operator.proctor.acp.log import SessionLog
from aos_operator.proctor.acp.rpc import MAX_LINE_BYTES, Peer, RpcError, decode
from aos_operator.proctor.sandbox.command import Command
from aos_operator.suites.task import McpServer, McpTransport

VERSION = 1
END_TURN = "end_turn"
_AUTHENTICATION_REQUIRED = -32000
_SERVER_TYPES = {McpTransport.HTTP: "http", McpTransport.SSE: "sse"}
# Allowing for always may write a rule into the task's files, or outlast the task.
_PERMISSIONS_BY_PREFERENCE = ("allow_once", "allow_always")


class Steering(Enum):
    """What became of a message that was sent in mid-turn."""

    INJECTED = auto()  # it joined the turn
    DECLINED = auto()
    UNCLEAR = auto()  # the agent may be working on it, in a turn whose end it will not report


# Steering is an extension, which the adapters of Claude Code and Codex offer.
_STEERING = {"injected": Steering.INJECTED, "promptRequired": Steering.DECLINED, "failed": Steering.DECLINED}


class _Named(Struct):
    id: str = ""


class _AgentInfo(Struct):
    version: str = ""


class _McpCapabilities(Struct):
    http: bool | None = False
    sse: bool | None = False


class _Capabilities(Struct, rename="camel"):
    mcp_capabilities: _McpCapabilities | None = None


class Greeting(Struct, rename="camel"):
    """The agent's answer to `initialize`."""

    protocol_version: int
    agent_info: _AgentInfo | None = None
    agent_capabilities: _Capabilities | None = None
    auth_methods: list[_Named] | None = None
    meta: dict[str, object] | None = field(default=None, name="_meta")

    @property
    def version(self) -> str:
        return self.agent_info.version if self.agent_info else ""

    @property
    def offers_steering(self) -> bool:
        offer = (self.meta or {}).get("steering")
        return isinstance(offer, dict) and offer.get("supported") is True

    def speaks(self, transport: McpTransport) -> bool:
        offered = self.agent_capabilities and self.agent_capabilities.mcp_capabilities
        return transport is McpTransport.STDIO or bool(getattr(offered, _SERVER_TYPES[transport], False))


class _Modes(Struct, rename="camel"):
    available_modes: list[_Named] = []


class _NewSession(Struct, rename="camel"):
    session_id: str
    modes: _Modes | None = None


class _TurnEnd(Struct, rename="camel"):
    stop_reason: str


class _Steered(Struct):
    outcome: str


class _Empty(Struct):
    pass


class _Option(Struct, rename="camel"):
    option_id: str
    kind: str = ""


class _PermissionRequest(Struct):
    options: Raw


class Session:
    """Its requests raise RpcError, and are answered only while `peer.serve` runs."""

    greeting: Greeting

    def __init__(self, command: Command, settings: AcpSession) -> None:
        assert command.pipes is not None
        self._settings = settings
        self._id = ""
        self.log = SessionLog(command.output)
        self.peer = Peer(command.pipes, self)
        self.awaited = "initialize"  # the latest request
        self.messages_heard = 0  # the agent's notices and requests

    async def open(self, folder: str, servers: Sequence[McpServer]) -> None:
        # With no capabilities on offer, the agent uses its own tools for files and commands.
        hello = {"protocolVersion": VERSION, "clientCapabilities": {}}
        self.greeting = await self.peer.ask("initialize", hello, Greeting)
        if (version := self.greeting.protocol_version) != VERSION:
            raise RpcError("initialize", f"version {version} of the protocol, and only {VERSION} is spoken")
        if method := self._settings.auth_method:
            self.awaited = "authenticate"
            await self.peer.ask(self.awaited, {"methodId": method}, _Empty)
        session = await self._create(folder, servers)
        self._id = session.session_id
        if mode := self._settings.mode:
            self.awaited = "session/set_mode"
            offered = [it.id for it in session.modes.available_modes] if session.modes else []
            if offered and mode not in offered:
                raise RpcError("session/new", f"the modes {', '.join(offered)}, and not {mode}")
            await self.peer.ask(self.awaited, {"sessionId": self._id, "modeId": mode}, _Empty)

    async def _create(self, folder: str, servers: Sequence[McpServer]) -> _NewSession:
        self.awaited = "session/new"
        try:
            params = {"cwd": folder, "mcpServers": [_describe_server(it) for it in servers]}
            return await self.peer.ask(self.awaited, params, _NewSession)
        except RpcError as error:
            if error.code != _AUTHENTICATION_REQUIRED:
                raise
            methods = ", ".join(it.id for it in self.greeting.auth_methods or ()) or "none"
            advice = (
                f"a demand to log in (its methods: {methods}); make it use AOS_MODEL_URL and AOS_MODEL_KEY"
            )
            raise RpcError(self.awaited, advice) from error

    async def prompt(self, text: str) -> str:
        """Send a user's message, and return the stop reason when the agent's turn ends."""
        self.awaited = "session/prompt"
        reason = (await self.peer.ask(self.awaited, self._message(text), _TurnEnd)).stop_reason
        self.log.note("stop", reason)
        return reason

    async def steer(self, text: str) -> Steering:
        """Send a user's message into the turn that is running."""
        params = self._message(text) | {"_meta": {"steering": {"idleBehavior": "promptRequired"}}}
        try:
            answer = await self.peer.ask("_session/steering", params, _Steered)
        except RpcError as error:
            self.log.note("steering", str(error))
            return Steering.DECLINED if error.code else Steering.UNCLEAR
        return _STEERING.get(answer.outcome, Steering.UNCLEAR)

    def cancel(self) -> None:
        self.peer.tell("session/cancel", {"sessionId": self._id})

    def _message(self, text: str) -> dict[str, object]:
        return {"sessionId": self._id, "prompt": [{"type": "text", "text": text}]}

    def answer(self, method: str, params: Raw) -> object | None:
        self.messages_heard += 1
        if method != "session/request_permission":
            return None
        request = decode(params, _PermissionRequest, MAX_LINE_BYTES)
        options = (decode(request.options, list[_Option]) if request else None) or []
        allowing = (it for kind in _PERMISSIONS_BY_PREFERENCE for it in options if it.kind == kind)
        if (option := next(allowing, None)) is None:
            return {"outcome": {"outcome": "cancelled"}}
        return {"outcome": {"outcome": "selected", "optionId": option.option_id}}

    def notice(self, method: str, params: Raw) -> None:
        self.messages_heard += 1
        if method == "session/update":
            self.log.update(params)

    def stray(self, line: bytes) -> None:
        self.log.stray(line)


def _describe_server(server: McpServer) -> dict[str, object]:
    if server.transport is McpTransport.STDIO:
        return {"name": server.name, "command": server.command, "args": server.args, "env": []}
    return {"type": _SERVER_TYPES[server.transport], "name": server.name, "url": server.url, "headers": []}
