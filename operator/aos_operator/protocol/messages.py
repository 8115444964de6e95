"""Messages as lines of JSON over mutual TLS."""

import asyncio
import ssl
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from aos_operator.agents.launch import Launch
from aos_operator.grading.scorecard import JudgeSettings
from aos_operator.stream.events import ArtifactsKept, Event
from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.spend import Limits
from aos_operator.stream.terms import Size
from aos_operator.suites.task import Environment, File, Task

PROTOCOL = 2
PORT = 8470
HEARTBEAT_SECONDS = 5.0

# The proctor's environment.
IDENTITY_VARIABLE = "AOS_LINK_IDENTITY"
PEER_VARIABLE = "AOS_LINK_PEER"
NODE_VARIABLE = "AOS_NODE"
STORAGE_VARIABLE = "AOS_STORAGE_BYTES"  # the limit of the proctor's ephemeral storage
PROXY_CHECK_VARIABLE = "AOS_PROXY_CHECK"  # a HOST:PORT that the proxy must refuse without credentials
KEY_VARIABLE = "AOS_ENDPOINT_KEY"
GIVEN_PREFIX = "AOS_GIVEN_"  # of the variables from grading.envFrom


class Message(Struct, frozen=True, tag=True):
    pass


class Follow(Message, frozen=True):
    cursor: int  # how many of the pod's events the operator has


class Blob(Message, frozen=True):
    """A file's content follows this message."""

    digest: str
    size: int


class Offer(Message, frozen=True):
    """A task, sent after the blobs of its files."""

    definition: Task
    due: float = 0.0
    launches: tuple[Launch, ...] = ()  # for an agent's pod, one for each step
    kept: tuple[ArtifactsKept, ...] = ()  # for a grader's pod, one for each step that ran
    expected: Size | None = None

    @property
    def task(self) -> str:
        return self.definition.id

    @property
    def files(self) -> list[File]:
        uploads = (upload for launch in self.launches for upload in launch.uploads)
        return [*self.definition.files(), *(file for upload in uploads for file in upload.files)]


class Seal(Message, frozen=True):
    last_due: float


class AgentSetup(Struct, frozen=True):
    env: dict[str, str]
    briefing: str  # the prompt, up to a task's instruction
    script: str | None = None
    version_command: str = ""
    version: str | None = None  # what that must print


class Manager(Struct, frozen=True):
    launch: Launch
    environment: Environment
    user: str | None


class GradingSettings(Struct, frozen=True):
    reward_key: str | None = None
    env: dict[str, str] = {}
    judge: JudgeSettings | None = None


class TokenPrices(Struct, frozen=True):
    """Dollars per million."""

    input: float
    cached: float
    cache_write: float
    output: float
    tool_call: float | None = None  # dollars for one call of a tool that the provider runs


class ModelSettings(Struct, frozen=True):
    name: str
    api: str
    url: str  # to which a route such as chat/completions is added
    key_header: str
    prices: TokenPrices | None
    probe_routes: tuple[str, ...]  # the endpoint is well if one of them answers
    probe_first: bool = False  # before the clock starts
    has_internet: bool = False  # the pod's tasks may reach every public address
    allows_provider_tools: bool = False


class Allowance(Message, frozen=True):
    """What the pod may spend. It comes before Begin, and again whenever it changes."""

    requests: int | None = None  # in flight at once, for each agent
    task: Limits = Limits()  # for each agent
    trial: Limits = Limits()  # on the pod's total: budget.perTrial less what the trial's other pods spent
    run: Limits = Limits()  # on the pod's total: what it has spent, plus its slice of the rest of budget.usd
    is_run_used_up: bool = False  # no further slice will follow
    is_trial_used_up: bool = False  # another pod has reached the trial's budget


class Begin(Message, frozen=True):
    policy: PolicySettings
    size: Size  # what the sandbox's tasks may use
    forfeit: bool  # stop at the first sample over size.memory_bytes
    time_limit: float
    agent: AgentSetup
    manager: Manager | None = None
    model: ModelSettings | None = None
    grading: GradingSettings = GradingSettings()
    owns_task: bool = False  # the sandbox is its one task's own, so that task is set up before the clock
    awaits_start: bool = False  # after set-up it waits for Start, in place of starting a clock of its own


class Start(Message, frozen=True):
    clock: float  # the trial's clock now


class BeginGrading(Message, frozen=True):
    """In place of Begin, for a pod that runs no agent."""

    clock: float
    grading: GradingSettings


class Hello(Message, frozen=True):
    protocol: int
    offered: list[str]
    begun: bool


class Heartbeat(Message, frozen=True):
    pass


class Peek(Message, frozen=True):
    """In place of Follow, on a connection of its own: asks for the output of commands that are running."""

    role: str  # agent or grader
    task: str | None  # None for any. An agent that manages the stream belongs to every task.
    seen: list[tuple[str, str, int]]  # by task and source, how many bytes the asker has


class NewOutput(Struct, frozen=True):
    task: str
    source: str
    offset: int  # of the end of `content`
    content: bytes


class Peeked(Message, frozen=True):
    outputs: list[NewOutput] = []


ToProctor = Peek | Follow | Blob | Offer | Seal | Allowance | Begin | Start | BeginGrading


class Journalled(Message, frozen=True):
    """After an OutputKept, an ArtifactsKept or a Turn come the `size` bytes that were kept."""

    event: Event


ToOperator = Hello | Heartbeat | Journalled


# Room for an offer with its instruction and the list of its files.
LINE_LIMIT = 16 * 2**20
CHUNK = 256 * 1024

# Everything that a dropped, refused or impersonated connection raises.
LINK_ERRORS = (OSError, EOFError, TimeoutError)

T = TypeVar("T")


def frame(message: Message) -> bytes:
    return msgspec.json.encode(message) + b"\n"


async def receive(reader: asyncio.StreamReader, decoder: msgspec.json.Decoder[T]) -> T:
    return decoder.decode(await reader.readuntil(b"\n"))


def tls_context(*, server: bool, identity: Path, peer_certificate: str) -> ssl.SSLContext:
    """Each end trusts exactly one certificate, so there is no name or authority to check."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(identity)
    context.load_verify_locations(cadata=peer_certificate)
    return context
