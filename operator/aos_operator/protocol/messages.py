"""The messages between the operator and a proctor, sent as lines of JSON over mutual TLS.

The operator connects and sends Follow. The proctor replies with Hello, then streams its journal. Meanwhile
the operator sends the assignment: blobs, offers, the allowance and Begin.

Class and field names are the wire format, so renaming one needs a new PROTOCOL.
"""

import asyncio
import ssl
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from aos_operator.agents.launch import Launch
from aos_operator.grading.scorecard import JudgeSettings
from aos_operator.protocol.policy import Program
from aos_operator.scripted.script import Script
from aos_operator.stream.events import ArtifactsKept, Event
from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.spend import Limits
from aos_operator.stream.terms import MANAGER, SANDBOX, PristineGrading, Size
from aos_operator.suites.task import Environment, File, ImageConfig, McpTransport, Task

PROTOCOL = 4
PORT = 8470
HEARTBEAT_SECONDS = 5.0

# Environment variables of the proctor's container.
IDENTITY_VARIABLE = "AOS_LINK_IDENTITY"
PEER_VARIABLE = "AOS_LINK_PEER"
STORAGE_VARIABLE = "AOS_STORAGE_BYTES"  # the limit of the proctor's ephemeral storage
PROXY_CHECK_VARIABLE = "AOS_PROXY_CHECK"  # a HOST:PORT that the proxy must deny without credentials
KEY_VARIABLE = "AOS_ENDPOINT_KEY"
GRADING_ENV_PREFIX = "AOS_GIVEN_"  # of the variables from grading.envFrom

# Large enough for an offer with its instruction and the list of its files.
MAX_LINE_BYTES = 16 * 2**20
CHUNK_BYTES = 256 * 1024

# Everything that a dropped, refused or impersonated connection raises.
LINK_ERRORS = (OSError, EOFError, TimeoutError)

T = TypeVar("T")


class Message(Struct, frozen=True, tag=True):
    pass


class Follow(Message, frozen=True):
    """The operator's first message: asks for the journal from `cursor` on."""

    cursor: int  # how many of the pod's events the operator has


class Blob(Message, frozen=True):
    """Announces a file. Its `size` bytes follow this message."""

    digest: str
    size: int


class Offer(Message, frozen=True):
    """Assigns a task to the pod. It is sent after the blobs of the task's files."""

    definition: Task
    due: float = 0.0  # the release time, on the trial's clock
    launches: tuple[Launch, ...] = ()  # in an agent's pod: how to start the agent on each step
    kept: tuple[ArtifactsKept, ...] = ()  # in a grader's pod: the artifacts of each step that ran
    solutions: tuple[Launch, ...] = ()  # each step's reference solution, if the scripted model is to run it

    @property
    def task(self) -> str:
        return self.definition.id

    @property
    def solution_folder(self) -> str:
        return self.solutions[0].uploads[0].folder if self.solutions else ""

    @property
    def files(self) -> list[File]:
        uploads = (upload for launch in self.launches + self.solutions for upload in launch.uploads)
        return [*self.definition.files(), *(file for upload in uploads for file in upload.files)]


class Announce(Message, frozen=True):
    """Describes a task that may arrive later, so that its container can be set up before the clock starts."""

    offer: Offer


class Seal(Message, frozen=True):
    """Says that no more tasks will be offered."""

    last_due: float


class AcpCheck(Struct, frozen=True):
    """How to try the handshake of an agent that speaks the Agent Client Protocol, before the clock starts."""

    launch: Launch
    env: dict[str, str] = {}  # stands in for the variables that an agent gets on the clock
    mcp_needs: dict[McpTransport, str] = {}  # of the whole run: what needs each transport, and the fix


class AgentSetup(Struct, frozen=True):
    env: dict[str, str]
    briefing: str  # the start of the prompt, to which a task's instruction is appended
    script: str | None = None  # agent.setup
    version_command: str = ""
    version: str | None = None  # the version that version_command must print
    is_mounted: bool = False  # its bundle is an image volume, which a runtime may leave empty or noexec
    acp_check: AcpCheck | None = None


class Manager(Struct, frozen=True):
    """How to start the one agent that manages a stream under policy Agent."""

    launch: Launch
    environment: Environment
    user: str | None
    briefing: str  # its whole prompt


class WorkspaceLayout(Struct, frozen=True):
    """The containers in which one agent at a time works, or all of them on a Container machine."""

    container: str
    task: str | None = None  # None if it is every task's; MANAGER for the manager's own
    image: ImageConfig | None = None  # None if it is unknown, in which case the runtime ran the entrypoint
    services: dict[str, str] = {}  # each service's container, by the service's name
    fillers: dict[str, str] = {}  # likewise, the containers from whose images volumes are filled


class GradingSettings(Struct, frozen=True):
    reward_key: str | None = None
    env: dict[str, str] = {}
    judge: JudgeSettings | None = None
    pristine: PristineGrading = PristineGrading.WHEN_NEEDED
    # The agent's kind and its model's name, for a grader that reads a trajectory.
    agent: str = ""
    model: str | None = None


class TokenPrices(Struct, frozen=True):
    """Prices in dollars per million tokens."""

    input: float
    cached: float
    cache_write: float
    output: float
    tool_call: float | None = None  # dollars for one call of a tool that the provider runs


class ModelSettings(Struct, frozen=True):
    name: str
    api: str
    url: str  # the base URL, to which a route such as chat/completions is appended
    key_header: str
    prices: TokenPrices | None
    probe_routes: tuple[str, ...]  # the endpoint is healthy if one of them works
    probe_first: bool = False  # check the endpoint's health before the clock starts
    has_internet: bool = False  # the pod's tasks may reach every public address
    allows_provider_tools: bool = False
    script: Script | None = None  # if set, the proctor serves the scripted model in place of the endpoint


class AgentAllowance(Struct, frozen=True):
    requests: int | None = None  # in flight at once
    limits: Limits = Limits()


class Allowance(Message, frozen=True):
    """What the pod may spend. It is sent before Begin, and again whenever it changes."""

    solver: AgentAllowance = AgentAllowance()  # for each
    manager: AgentAllowance = AgentAllowance()
    trial: Limits = Limits()  # on the pod's total: budget.perTrial less what the trial's other pods spent
    run: Limits = Limits()  # on the pod's total: what it has spent, plus its slice of the rest of run_field
    run_field: str = "budget.usd"  # or budget.campaignUsd, if that leaves the pod less
    is_run_used_up: bool = False  # no further slice will follow
    is_trial_used_up: bool = False  # another pod has reached the trial's budget

    def of(self, task: str) -> AgentAllowance:
        return self.manager if task == MANAGER else self.solver


class PolicyAccess(Struct, frozen=True):
    """Where a Custom policy's pod listens, and what to load into it."""

    host: str
    port: int
    token: str
    program: Program


class ReplaySettings(Struct, frozen=True):
    has_tool_delays: bool
    is_salted: bool  # with MLPerf's salts
    trial_salt: str  # empty in a run's first try
    request_fields: dict[str, Any]  # for a recording that does not have its own
    turn_timeout: float


class Begin(Message, frozen=True):
    """Gives the pod its settings, and tells it to set up and run its tasks."""

    policy: PolicySettings
    size: Size  # what the sandbox's tasks may use
    forfeit: bool  # stop at the first sample over size.memory_bytes
    time_limit: float
    agent: AgentSetup
    manager: Manager | None = None
    model: ModelSettings | None = None
    # To check before the clock starts: only their keys keep the agent out, so they must demand them.
    keyed_endpoints: tuple[ModelSettings, ...] = ()
    grading: GradingSettings = GradingSettings()
    workspaces: tuple[WorkspaceLayout, ...] = (WorkspaceLayout(SANDBOX),)
    hostnames: tuple[str, ...] = ()  # the names of services, which resolve to loopback
    pod_limits: Size | None = None  # on a Pod machine: what all containers together may use
    keeps_sandbox: bool = False  # the user may want to enter the containers afterwards
    awaits_start: bool = False  # after set-up, wait for Start instead of starting the clock
    custom_policy: PolicyAccess | None = None
    replay: ReplaySettings | None = None  # if set, there are no workspaces


class Start(Message, frozen=True):
    """Starts a task's pod in a Quota stream, when the operator admits the task."""

    clock: float  # the trial's clock now


class BeginGrading(Message, frozen=True):
    """Sent instead of Begin to a pod that runs only a grader."""

    clock: float
    grading: GradingSettings
    size: Size
    workspaces: tuple[WorkspaceLayout, ...]
    hostnames: tuple[str, ...] = ()
    pod_limits: None = None


class Hello(Message, frozen=True):
    """The proctor's reply to Follow.

    It says what the proctor has, so that the operator sends only the rest.
    """

    protocol: int
    offered: list[str]
    begun: bool


class Heartbeat(Message, frozen=True):
    """Sent while the journal is idle, so that the operator can detect a dead connection."""


class Peek(Message, frozen=True):
    """Asks for the output of running commands. It is sent instead of Follow, on a separate connection."""

    role: str  # agent or grader
    task: str | None  # None for any. An agent that manages the stream belongs to every task.
    seen: list[tuple[str, str, int]]  # (task, source, the number of bytes that the client already has)


class NewOutput(Struct, frozen=True):
    task: str
    source: str
    offset: int  # of the end of `content`
    content: bytes


class Peeked(Message, frozen=True):
    """The reply to Peek."""

    outputs: list[NewOutput] = []


ToProctor = Peek | Follow | Blob | Offer | Announce | Seal | Allowance | Begin | Start | BeginGrading


class Journalled(Message, frozen=True):
    """One event of the journal.

    An OutputKept, ArtifactsKept or Turn is followed by its `size` stored bytes.
    """

    event: Event


ToOperator = Hello | Heartbeat | Journalled


def frame(message: Message) -> bytes:
    return msgspec.json.encode(message) + b"\n"


async def receive(reader: asyncio.StreamReader, decoder: msgspec.json.Decoder[T]) -> T:
    return decoder.decode(await reader.readuntil(b"\n"))


def tls_context(*, server: bool, identity: Path, peer_certificate: str) -> ssl.SSLContext:
    """Build one end's context. It trusts exactly one certificate, so there is no host name or CA to check."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(identity)
    context.load_verify_locations(cadata=peer_certificate)
    return context
